// The critical path, drawn over the timeline's rows.
import { ask } from "./api.js";
import { colour } from "./canvas.js";
import { button, clamp } from "./dom.js";
import { MAX_WIDTH } from "./pictures.js";
import { LINE, laneOffset } from "./rows.js";
import { go, state } from "./state.js";

/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("./tracks.js").Track} Track */
/** @typedef {[start: number, end: number, process: number, tid: number, track: number]} Leg */

const THICKNESS = 3;

/** The places that a track shows, as threads and streams. @param {Track} track @returns {string[]} */
function placesOf(track) {
	return track.lanes
		.filter((lane) => lane.kind === "stream" || lane.tid)
		.map((lane) => (lane.kind === "stream" ? `${lane.track}` : `${lane.process}:${lane.tid}`));
}

/** @param {Track} track @returns {string[]} */
function placesUnder(track) {
	return [...placesOf(track), ...track.children.flatMap(placesUnder)];
}

/** The first row of each place, or else the folded row that hides it. @param {Row[]} rows */
function rowsByPlace(rows) {
	/** @type {Map<string, Row>} */
	const found = new Map();
	const add = (/** @type {Row} */ row, /** @type {string[]} */ places) => {
		for (const place of places) if (!found.has(place)) found.set(place, row);
	};
	for (const row of rows) add(row, placesOf(row.track));
	for (const row of rows) if (!row.isOpen) add(row, placesUnder(row.track));
	return found;
}

export class CriticalPath {
	/** @param {boolean} exists @param {() => void} onNews */
	constructor(exists, onNews) {
		this.exists = exists;
		this.onNews = onNews;
		/** @type {Leg[]} */
		this.legs = [];
		this.wanted = "";
		this.isAsking = false;
		this.problem = "";
		this.laidOut = "";
		/** @type {Map<string, Row>} */
		this.rows = new Map();
		this.button = button("Critical path", () => this.toggle(), {
			className: "path-switch",
			hidden: !exists,
			title: "Show the chain of work that decided when the run ended (C)",
		});
	}

	get isShown() {
		return this.exists && state.path !== "";
	}

	toggle() {
		go({ path: state.path ? "" : "1" });
	}

	/** Asks about one window at a time, however fast it moves. @param {import("./api.js").Query} query */
	async want(query) {
		if (this.wanted === JSON.stringify(query)) return;
		this.wanted = JSON.stringify(query);
		if (this.isAsking) return;
		this.isAsking = true;
		for (let asked = ""; asked !== this.wanted; this.onNews()) {
			asked = this.wanted;
			const answer = await ask("path", JSON.parse(asked)).catch((error) => error);
			this.legs = answer.legs ?? [];
			this.problem = answer.message ?? "";
		}
		this.isAsking = false;
	}

	/**
	 * @param {CanvasRenderingContext2D} pen @param {import("./canvas.js").Scale} scale
	 * @param {Row[]} rows @param {(row: Row) => number} topOf
	 */
	draw(pen, scale, rows, topOf) {
		this.button.ariaPressed = String(this.isShown);
		if (!this.isShown || scale.width < 1) return;
		this.want({ from: scale.from, to: scale.to, width: Math.min(scale.width, MAX_WIDTH) });
		const layout = `${state.toggled} ${state.pinned} ${rows.at(-1)?.top}`;
		if (this.laidOut !== layout) this.rows = rowsByPlace(rows);
		this.laidOut = layout;

		pen.fillStyle = colour("critical");
		let lastY = null;
		for (const [start, end, process, tid, track] of this.legs) {
			const row = this.rows.get(track ? `${track}` : `${process}:${tid}`);
			if (!row) {
				lastY = null;
				continue;
			}
			const y = topOf(row) + Math.min(laneOffset(row, 0) + LINE, row.height - THICKNESS);
			const [left, right] = [start, end].map((time) => clamp(scale.x(time), -2, scale.width + 2));
			pen.fillRect(left, y, Math.max(right - left, 1), THICKNESS);
			pen.globalAlpha = 0.5;
			if (lastY !== null) pen.fillRect(left, Math.min(y, lastY), 1, Math.abs(y - lastY));
			pen.globalAlpha = 1;
			lastY = y;
		}
	}
}
