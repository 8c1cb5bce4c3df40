// The whole run in one strip above every view. Dragging in it selects a time.
import { isSaved } from "./api.js";
import { Scale, colour, perFrame, prepare } from "./canvas.js";
import { clamp, drag, h, swatch } from "./dom.js";
import { paintActivity, paintSelection, paintTicks } from "./paint.js";
import { MAX_WIDTH, Pictures } from "./pictures.js";
import { around, go, pair, parseRange, state } from "./state.js";
import { activityTracks, seriesName } from "./tracks.js";

const TICKS_HEIGHT = 18;

/** @param {import("./types.js").Recording} recording */
export function overview(recording) {
	const tracks = activityTracks(recording);
	const canvas = h("canvas", { title: isSaved ? "Drag to zoom" : "Drag to select a time" });
	const legend = tracks
		.flatMap((track) => track.series ?? [])
		.map((series) => h("span", {}, swatch(series), seriesName(recording, series)));
	const element = h(
		"div",
		"overview",
		h("div", "legend", h("b", {}, recording.dropped_ns ? "Kept part" : "Whole run"), ...legend),
		canvas,
	);
	const first = recording.dropped_ns;
	const scale = () =>
		new Scale([first, Math.max(recording.wall_ns, first + 1)], canvas.clientWidth);
	/** @type {import("./types.js").Range?} */
	let dragged = null;

	const update = perFrame(() => {
		const whole = { pen: prepare(canvas), scale: scale(), y: 0, height: canvas.clientHeight };
		const { pen, height } = whole;
		pictures.want({ lanes: "", activity: 0, width: Math.min(whole.scale.width, MAX_WIDTH) });
		paintTicks(whole);
		const picture = pictures.of("activity", 0),
			each = (height - TICKS_HEIGHT) / tracks.length;
		tracks.forEach(({ series = [] }, i) => {
			const strip = { ...whole, y: TICKS_HEIGHT + i * each + 1, height: each - 2 };
			if (picture) paintActivity(strip, picture, picture.activity[0], series, 0.9);
		});
		const zoom = state.view === "timeline" && parseRange(state.zoom);
		if (zoom) {
			const [left, right] = zoom.map((time) => Math.round(whole.scale.x(time)));
			pen.fillStyle = colour("panel");
			pen.globalAlpha = 0.6;
			pen.fillRect(0, 0, left, height);
			pen.fillRect(right, 0, whole.scale.width, height);
			pen.globalAlpha = 1;
			pen.strokeStyle = colour("text");
			pen.strokeRect(left - 0.5, 0.5, right - left + 1, height - 1);
		}
		const selected = dragged ?? parseRange(state.time);
		if (selected) paintSelection(whole, selected);
	});
	const pictures = new Pictures(update);

	canvas.onpointerdown = (start) => {
		const timeAt = (/** @type {PointerEvent} */ event) =>
			Math.round(
				clamp(
					scale().time(event.clientX - canvas.getBoundingClientRect().left),
					first,
					recording.wall_ns,
				),
			);
		drag(
			start,
			(event) => {
				const times = [timeAt(start), timeAt(event)];
				dragged = [Math.min(...times), Math.max(...times)];
				update();
			},
			() => {
				const zoom = state.view === "timeline" && parseRange(state.zoom);
				if (dragged && dragged[0] < dragged[1]) {
					go({
						zoom: around(...dragged),
						event: "",
						focus: "",
						...(isSaved ? { view: "timeline" } : { time: pair(...dragged) }),
					});
				} else if (zoom) {
					const half = (zoom[1] - zoom[0]) / 2;
					go({ zoom: pair(timeAt(start) - half, timeAt(start) + half) });
				}
				dragged = null;
				update();
			},
		);
	};
	new ResizeObserver(update).observe(canvas);
	return { element, update };
}
