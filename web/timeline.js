// The timeline: its window, its scrolling, and what the pointer and the keys do to them.
import { ask, isSaved } from "./api.js";
import { Scale, colour, perFrame, prepare } from "./canvas.js";
import { Details, describe } from "./details.js";
import { clamp, drag, fill, h, hideTip, showTip } from "./dom.js";
import { duration } from "./format.js";
import { paintArrow, paintSelection, paintTag, paintTicks } from "./paint.js";
import { CriticalPath } from "./path.js";
import { MAX_IDS, MAX_WIDTH, Pictures } from "./pictures.js";
import {
	LINE,
	isOpen,
	labelOf,
	laneOffset,
	layOut,
	lineAt,
	memberAt,
	paintRow,
	partOf,
	shownLanes,
} from "./rows.js";
import { adjust, around, go, pair, parsePair, parseRange, state, toggle } from "./state.js";
import { arrange, pathTo, seriesName } from "./tracks.js";

/** @typedef {import("./types.js").Range} Range */
/** @typedef {import("./rows.js").Row} Row */

const RULER = 22;
const LEAST_WINDOW_NS = 100;
const REACH_PIXELS = 3;

/** @param {import("./tracks.js").Track} track @param {HTMLElement[]} lines */
function processTip({ label, detail, life, title }, lines) {
	return [
		life && h("b", {}, `${label}, ${detail}, ${duration(life.end_ns - life.start_ns)}`),
		...lines,
		title && h("div", "faint", title.slice(0, 600)),
	];
}

export class Timeline {
	/** @param {import("./types.js").Recording} recording */
	constructor(recording) {
		this.recording = recording;
		this.tracks = arrange(recording);
		this.redraw = perFrame(() => this.draw());
		this.pictures = new Pictures(this.redraw);
		this.details = new Details(recording, this.redraw);
		this.path = new CriticalPath(recording.has_path, this.redraw);
		this.layout = layOut(this.tracks, this.pictures);
		/** @type {Range?} a selection that is being dragged out */
		this.dragged = null;
		/** @type {MouseEvent?} */
		this.pointer = null;
		this.isHovering = false;
		this.labelled = "";
		this.revealed = "";

		this.canvas = h("canvas");
		this.labels = h("div", "labels");
		this.status = h("div", "status faint");
		this.spacer = h("div");
		this.scroller = h("div", "scroller", this.spacer);
		this.plot = h(
			"div",
			"plot",
			this.canvas,
			this.scroller,
			this.labels,
			this.status,
			this.path.button,
		);
		this.element = h("div", "timeline", this.plot, this.details.slot.element);
		this.scroller.onscroll = this.redraw;
		this.scroller.onpointerdown = (event) => this.press(event);
		this.scroller.onpointermove = (event) => this.hover(event.buttons ? null : event);
		this.scroller.onpointerleave = () => this.hover(null);
		this.scroller.ondblclick = () => this.fit();
		this.plot.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
		new ResizeObserver(this.redraw).observe(this.plot);
	}

	update() {
		if (this.revealed !== state.event) this.reveal();
		this.details.update();
		this.redraw();
	}

	leave() {
		this.pointer = null;
		this.details.slot.cancel();
	}

	get scale() {
		const { dropped_ns: first, wall_ns: last } = this.recording;
		const whole = /** @type {Range} */ ([first, Math.max(last, first + LEAST_WINDOW_NS)]);
		return new Scale(parseRange(state.zoom) ?? whole, this.canvas.clientWidth);
	}

	/** Unfolds what hides the chosen event, and scrolls to it. */
	reveal() {
		this.revealed = state.event;
		const id = parsePair(state.event)?.[0];
		const path = pathTo(this.tracks, (track) => track.lanes.some((lane) => lane.id === id));
		const closed = path.filter(
			(track) =>
				!isOpen(track, new Set(state.toggled.split(","))) &&
				(track.children.length || track.lanes[0].id !== id),
		);
		if (closed.length)
			adjust({ toggled: closed.reduce((list, track) => toggle(list, track.key), state.toggled) });
		requestAnimationFrame(() => {
			this.draw();
			const y = id === undefined ? null : this.laneY(id);
			if (y !== null && (y < RULER || y + LINE > this.plot.clientHeight))
				this.scroller.scrollTop += y - this.plot.clientHeight / 2;
		});
	}

	/** @param {Row} row */
	rowY(row) {
		return RULER + row.top - (row.isPinned ? 0 : this.scroller.scrollTop);
	}

	/** Where a lane is drawn; null if it is folded away. @param {number} id */
	laneY(id) {
		for (const row of this.layout.rows) {
			const position = shownLanes(row).findIndex((lane) => lane.id === id);
			if (position >= 0) return this.rowY(row) + laneOffset(row, position);
		}
		return null;
	}

	/** Pinned rows last, as they cover the others. */
	visibleRows() {
		const { rows, pinnedHeight } = this.layout;
		const from = this.scroller.scrollTop + pinnedHeight;
		const to = this.scroller.scrollTop + this.plot.clientHeight - RULER;
		const scrolled = rows.filter(
			(row) => !row.isPinned && row.top + row.height > from && row.top < to,
		);
		return [...scrolled, ...rows.filter((row) => row.isPinned)];
	}

	/** @param {Row[]} rows @param {Scale} scale */
	request(rows, { from, to, width }) {
		const list = (/** @type {number[]} */ ids) => [...new Set(ids)].slice(0, MAX_IDS).join(",");
		const stacked = rows.filter((row) => row.isOpen && row.track.kind === "thread");
		const charts = (/** @type {string} */ part) =>
			list(
				rows.flatMap(({ track, isOpen }) =>
					isOpen || partOf(track) !== part ? [] : (track.process ?? []),
				),
			);
		this.pictures.want({
			from,
			to,
			width: Math.min(width, MAX_WIDTH),
			search: state.search,
			lanes: list(rows.flatMap(shownLanes).map((lane) => lane.id)),
			stacks: list(stacked.map((row) => row.track.lanes[0].id)),
			activity: charts("activity"),
			families: charts("families"),
		});
	}

	draw() {
		if (!this.element.isConnected) return;
		this.layout = layOut(this.tracks, this.pictures);
		this.spacer.style.height = `${RULER + this.layout.height + LINE}px`;
		const rows = this.visibleRows(),
			{ scale } = this,
			pen = prepare(this.canvas);
		const whole = { pen, scale, y: 0, height: this.canvas.clientHeight };
		const clear = (/** @type {number} */ y, /** @type {number} */ height) => {
			pen.fillStyle = colour("panel");
			pen.fillRect(0, y, scale.width, height);
		};
		this.request(rows, scale);
		paintTicks(whole);
		for (const row of rows) {
			if (row.isPinned) clear(this.rowY(row), row.height);
			paintRow({ pen, scale, y: this.rowY(row), height: row.height }, row, this.pictures);
		}
		this.path.draw(pen, scale, this.layout.rows, (row) => this.rowY(row));
		this.drawArrows(pen, scale);
		clear(0, RULER);
		paintTicks({ ...whole, height: RULER });
		pen.fillStyle = colour("line");
		pen.fillRect(0, RULER - 1, scale.width, 1);
		pen.fillRect(0, RULER - 1 + this.layout.pinnedHeight, scale.width, 1);
		const mark = parseRange(state.mark);
		if (mark) {
			paintSelection(whole, mark, "copies");
			if (scale.x(mark[1]) > 0)
				paintTag(
					pen,
					`finding: ${duration(mark[1] - mark[0])}`,
					Math.max(scale.x(mark[0]), 0),
					10,
					"copies",
					"panel",
				);
		}
		const selected = this.dragged ?? parseRange(state.time);
		if (selected) {
			paintSelection(whole, selected);
			const left = Math.max(scale.x(selected[0]), 0);
			if (scale.x(selected[1]) > 0)
				paintTag(
					pen,
					`${duration(selected[1] - selected[0])} selected`,
					left,
					10,
					"accent",
					"panel",
				);
		}
		this.label(rows, scale);
	}

	/** @param {Row[]} rows @param {Scale} scale */
	label(rows, scale) {
		const { pictures } = this;
		const labelled = JSON.stringify([
			state.pinned,
			state.toggled,
			rows.map((row) => this.rowY(row) + row.height),
		]);
		if (this.labelled !== labelled)
			fill(this.labels, ...rows.map((row) => labelOf(row, this.rowY(row))));
		this.labelled = labelled;
		this.status.textContent =
			pictures.problem ||
			this.path.problem ||
			`${duration(scale.to - scale.from)} in view${pictures.last?.exact === false ? ", refining…" : ""}`;
		this.plot.ariaBusy = String(!pictures.isSettled || this.path.isAsking);
	}

	/** @param {CanvasRenderingContext2D} pen @param {Scale} scale */
	drawArrows(pen, scale) {
		/** @param {number} fromLane @param {number} fromTime @param {number} toLane @param {number} toTime */
		const arrow = (fromLane, fromTime, toLane, toTime) => {
			const y0 = this.laneY(fromLane),
				y1 = this.laneY(toLane);
			const x = (/** @type {number} */ time) => clamp(scale.x(time), -1e4, 1e4);
			if (y0 === null || y1 === null) return;
			paintArrow(
				pen,
				[x(fromTime), y0 + (y1 > y0 ? LINE - 1 : 0)],
				[x(toTime), y1 + (y1 > y0 ? 0 : LINE - 1)],
			);
		};
		const { event, links } = this.details;
		pen.strokeStyle = pen.fillStyle = colour("text");
		pen.globalAlpha = event ? 0.2 : 0.45;
		for (const ends of this.pictures.last?.arrows ?? []) arrow(...ends);
		pen.globalAlpha = 1;
		const y = event && this.laneY(event.lane);
		if (!event || y === null) return;
		pen.lineWidth = 1.5;
		for (const link of links) {
			const [first, second] = link.before ? [link, event] : [event, link];
			pen.setLineDash(link.inferred ? [4, 3] : []);
			arrow(
				first.lane,
				link.link === "launch" ? first.start_ns : first.end_ns,
				second.lane,
				["sync", "wake", "start"].includes(link.link) ? second.end_ns : second.start_ns,
			);
		}
		pen.setLineDash([]);
		const left = Math.max(scale.x(event.start_ns), -5);
		const right = Math.min(scale.x(event.end_ns), scale.width + 5);
		if (right >= left) pen.strokeRect(left - 1, y - 0.5, right - left + 1.5, LINE);
		pen.lineWidth = 1;
	}

	/** Keeps the window over the run. @param {number} from @param {number} length */
	show(from, length) {
		const { dropped_ns: first, wall_ns: last } = this.recording;
		const start = clamp(from, first - length / 10, last - length * 0.9);
		adjust({ zoom: length >= last - first ? "" : pair(start, start + length) });
	}

	/** @param {number} factor below 1 to come closer @param {number} x the pixel that stays */
	zoom(factor, x) {
		const { scale } = this,
			length = Math.max((scale.to - scale.from) * factor, LEAST_WINDOW_NS);
		this.show(scale.time(x) - (x / scale.width) * length, length);
	}

	/** @param {number} pixels */
	pan(pixels) {
		const { scale } = this;
		this.show(scale.time(pixels), scale.to - scale.from);
	}

	/** Zooms to the chosen event, or else to the selection. */
	fit() {
		const { event } = this.details,
			selected = parseRange(state.time);
		go({
			zoom: event ? around(event.start_ns, event.end_ns, 0.5) : selected ? around(...selected) : "",
		});
	}

	/** @param {MouseEvent} event */
	pointOf(event) {
		const box = this.canvas.getBoundingClientRect();
		return { x: event.clientX - box.left, y: event.clientY - box.top };
	}

	/** @param {WheelEvent} event */
	wheel(event) {
		event.preventDefault();
		hideTip();
		const unit = event.deltaMode ? 30 : 1,
			{ x } = this.pointOf(event);
		const across = event.deltaX * unit,
			down = event.deltaY * unit;
		if (x < 0 || event.altKey) this.scroller.scrollTop += down;
		else if (event.shiftKey || Math.abs(across) > Math.abs(down)) this.pan(across || down);
		else this.zoom(Math.exp(down / (event.ctrlKey ? 100 : 400)), x);
	}

	/** Gives whether the key was used. @param {string} key */
	key(key) {
		const { width } = this.scale,
			x = this.pointer ? this.pointOf(this.pointer).x : width / 2;
		const { event } = this.details;
		const action = {
			w: () => this.zoom(0.75, x),
			s: () => this.zoom(1 / 0.75, x),
			a: () => this.pan(-width / 10),
			d: () => this.pan(width / 10),
			arrowleft: () => this.pan(-width / 10),
			arrowright: () => this.pan(width / 10),
			arrowup: () => this.scroller.scrollBy(0, -3 * LINE),
			arrowdown: () => this.scroller.scrollBy(0, 3 * LINE),
			c: () => this.path.toggle(),
			f: () => this.fit(),
			m: () => event && go({ time: pair(event.start_ns, event.end_ns), event: "" }),
			0: () => go({ zoom: "" }),
		}[key];
		action?.();
		return action !== undefined;
	}

	/** @param {PointerEvent} start */
	press(start) {
		const { scale } = this,
			{ x, y } = this.pointOf(start),
			{ scrollTop } = this.scroller;
		if (start.button || x >= scale.width) return;
		const selects = !isSaved && (start.shiftKey || y < RULER);
		hideTip();
		drag(
			start,
			(event) => {
				const now = this.pointOf(event);
				if (selects) {
					const times = [x, now.x].map((at) =>
						Math.round(clamp(scale.time(at), 0, this.recording.wall_ns)),
					);
					this.dragged = [Math.min(...times), Math.max(...times)];
					this.redraw();
				} else {
					this.scroller.scrollTop = scrollTop + y - now.y;
					this.show(scale.time(x - now.x), scale.to - scale.from);
				}
			},
			(moved) => {
				const range = this.dragged;
				this.dragged = null;
				if (range) go({ time: range[0] < range[1] ? pair(...range) : "", event: "", focus: "" });
				else if (!moved && y < RULER) go({ time: "" });
				else if (!moved && !isSaved) this.choose(start);
			},
		);
	}

	/** @param {MouseEvent} pointer */
	hit(pointer) {
		const { x, y } = this.pointOf(pointer),
			time = Math.round(this.scale.time(x));
		const row =
			y < RULER
				? undefined
				: this.visibleRows().findLast(
						(each) => y >= this.rowY(each) && y < this.rowY(each) + each.height,
					);
		const lanes = row ? shownLanes(row) : [],
			line = row ? lineAt(row, y - this.rowY(row)) : 0;
		return { row, line, time, lane: lanes.at(clamp(line, 0, lanes.length - 1)) };
	}

	/** @param {number} lane @param {number} time @returns {Promise<import("./types.js").Happening?>} */
	async eventAt(lane, time) {
		const reach = Math.ceil(REACH_PIXELS * this.scale.nsPerPixel);
		return (await ask("event", { lane, time, reach }).catch(() => ({ event: null }))).event;
	}

	/** @param {MouseEvent} pointer */
	async choose(pointer) {
		const { row, line, lane, time } = this.hit(pointer);
		const member = row && memberAt(row, line, time);
		if (row && member?.life) {
			const closed = [row.track, member].filter(
				(track) => !isOpen(track, new Set(state.toggled.split(","))),
			);
			const toggled = closed.reduce((list, track) => toggle(list, track.key), state.toggled);
			go({ toggled, zoom: around(member.life.start_ns, member.life.end_ns) });
			this.draw();
			this.scroller.scrollTop =
				(this.layout.rows.find((each) => each.track === member)?.top ?? 0) -
				this.layout.pinnedHeight;
			return;
		}
		const event = lane && (await this.eventAt(lane.id, time));
		// Events that touch share their bounds, so the address names a time inside.
		const inside = event && Math.min(event.start_ns + 1, event.end_ns);
		go({ event: event ? pair(event.lane, inside ?? 0) : "" });
	}

	/** @param {MouseEvent} pointer @returns {Promise<import("./dom.js").Child[]>} */
	async tipFor(pointer) {
		const { row, line, lane, time } = this.hit(pointer);
		if (!row) return [];
		if (lane && isSaved) {
			const picture = this.pictures.of("lanes", lane.id),
				pixels = picture?.lanes[lane.id];
			const slice = (pixels?.function ?? pixels)?.slices?.find(
				([start, length]) => time >= start && time < start + length,
			);
			return slice ? [h("b", {}, picture?.names[slice[2]]), duration(slice[1])] : [];
		}
		if (lane) {
			const event = await this.eventAt(lane.id, time);
			return event ? describe(event, lane, row.isOpen ? line : -1) : [];
		}
		const member = memberAt(row, line, time);
		if (member) return processTip(member, []);
		const id = row.track.process ?? -1,
			picture = this.pictures.of(partOf(row.track), id);
		if (!picture || row.isOpen) return [row.track.title];
		const activity = picture[partOf(row.track)][id];
		const x = Math.floor(((time - picture.from) / (picture.to - picture.from)) * activity.count);
		const lines = (row.track.series ?? [])
			.filter((series) => activity[series][x])
			.map((series) =>
				h(
					"div",
					{},
					`${(activity[series][x] / 100).toFixed(2)} ${seriesName(this.recording, series)}`,
				),
			);
		return processTip(row.track, lines);
	}

	/** Asks about one place at a time, however fast the pointer moves. @param {MouseEvent?} pointer */
	async hover(pointer) {
		this.pointer = pointer;
		if (!pointer) hideTip();
		if (this.isHovering) return;
		this.isHovering = true;
		for (let shown = null; this.pointer && shown !== this.pointer;) {
			shown = this.pointer;
			const tip = await this.tipFor(shown);
			if (this.pointer && tip.some(Boolean)) showTip(shown, ...tip);
			else hideTip();
		}
		this.isHovering = false;
	}
}
