// Draws the rows of the timeline. A picture may be of another window than the one now shown: it is
// stretched to fit until the next arrives.
import { colour, writeName } from "./canvas.js";
import { clamp } from "./dom.js";
import { instant } from "./format.js";
import { state } from "./state.js";

/** @typedef {import("./canvas.js").Scale} Scale */
/** @typedef {import("./types.js").Picture} Picture */
/** @typedef {import("./types.js").Pixels} Pixels */
/** @typedef {"running" | "calls" | "gpu"} Series */
/** @typedef {{pen: CanvasRenderingContext2D, scale: Scale, y: number, height: number}} Strip */

const BUSY_STEPS = 40;

/** @param {string} busy @param {number} x */
function busyAt(busy, x) {
	return (busy.charCodeAt(x) - 48) / BUSY_STEPS;
}

/** @param {string} tint */
function tintColour(tint) {
	if (tint === "*") return colour("match");
	return colour(state.search && state.view === "timeline" ? "unmatched" : `tint-${tint}`);
}

/** Where each of a picture's `count` columns starts now. @param {Scale} scale @param {Picture} picture */
function columns(scale, picture, count = picture.width) {
	const left = scale.x(picture.from);
	const width = (scale.x(picture.to) - left) / count;
	return (/** @type {number} */ x) => clamp(left + x * width, -10, scale.width + 10);
}

/** @param {Strip} strip @param {Picture} picture @param {Pixels} row */
export function paintSpans({ pen, scale, y, height }, picture, { busy, tints = "", slices = [] }) {
	const at = columns(scale, picture);
	for (let x = 0, end = 1; x < tints.length; x = end++) {
		while (tints[end] === tints[x] && busy?.[end] === busy?.[x]) end++;
		if (tints[x] === " ") continue;
		// The shortest event still shows, but fainter than a full pixel.
		pen.globalAlpha = busy && tints[x] !== "*" ? 0.5 + 0.5 * busyAt(busy, x) : 1;
		pen.fillStyle = tintColour(tints[x]);
		pen.fillRect(at(x), y, Math.max(at(end) - at(x), 1), height);
	}
	pen.globalAlpha = 1;
	for (const [start, length, name, tint] of slices) {
		const left = Math.max(scale.x(start), -1);
		const width = Math.min(scale.x(start + length), scale.width + 1) - left;
		if (width <= 0) continue;
		pen.fillStyle = tintColour(tint);
		pen.fillRect(left, y, Math.max(width - 1, 1), height);
		pen.fillStyle = colour("on-tint");
		writeName(pen, picture.names[name] ?? "", left + 4, y + height / 2 + 0.5, width - 7);
	}
}

/** The taller, the more of a pixel's time the thread ran. @param {Strip} strip @param {Picture} picture @param {Pixels} row */
export function paintRunning({ pen, scale, y, height }, picture, { busy = "" }) {
	const at = columns(scale, picture);
	pen.fillStyle = colour("running");
	for (let x = 0, end = 1; x < busy.length; x = end++) {
		while (busy[end] === busy[x]) end++;
		const tall = Math.max(busyAt(busy, x) * height, 1);
		if (busy[x] !== " ") pen.fillRect(at(x), y + height - tall, Math.max(at(end) - at(x), 1), tall);
	}
}

/** @param {Strip} strip @param {import("./types.js").Timed} life */
export function paintLife({ pen, scale, y, height }, life) {
	const left = Math.max(scale.x(life.start_ns), -1);
	const right = Math.min(scale.x(life.end_ns), scale.width + 1);
	pen.fillStyle = colour("idle");
	if (right >= left) pen.fillRect(left, y, Math.max(right - left, 1), height);
}

/** @param {Strip} strip @param {Picture} picture @param {Pixels} row @param {import("./types.js").Lane} lane */
export function paintCounter({ pen, scale, y, height }, picture, { steps = [] }, lane) {
	const at = columns(scale, picture);
	const bottom = Math.min(lane.total, 0),
		top = Math.max(lane.peak, lane.unit === "%" ? 100 : bottom + 1);
	const level = (/** @type {number} */ value) =>
		y + ((top - value) / (top - bottom)) * (height - 1);
	pen.fillStyle = colour("counter");
	steps.forEach(([x, least, most], i) => {
		if (least === undefined) return;
		const width = at(steps[i + 1]?.[0] ?? picture.width) - at(x);
		pen.globalAlpha = 0.25;
		pen.fillRect(at(x), level(least), width, level(0) - level(least));
		pen.globalAlpha = 1;
		pen.fillRect(at(x), level(most), width, level(least) - level(most) + 1.5);
	});
}

/**
 * Stacks series of threads or streams, and gives the number at the top of the strip. With a
 * `quantile` below 1, bursts are cut off so that they do not flatten the rest.
 * @param {Strip} strip @param {Picture} picture
 * @param {import("./types.js").Activity} activity @param {Series[]} series
 */
export function paintActivity({ pen, scale, y, height }, picture, activity, series, quantile = 1) {
	const at = columns(scale, picture, activity.count);
	const sums = Array.from({ length: activity.count }, (_, x) =>
		series.reduce((sum, name) => sum + (activity[name][x] ?? 0), 0),
	);
	const sorted = sums.filter(Boolean).sort((a, b) => a - b);
	const top = Math.max(
		1,
		Math.ceil((sorted[Math.floor((sorted.length - 1) * quantile)] ?? 0) / 100 - 0.1),
	);
	const level = (/** @type {number} */ sum) => y + height * (1 - Math.min(sum / 100 / top, 1));
	for (const name of series.toReversed()) {
		const values = activity[name];
		pen.fillStyle = colour(name);
		pen.beginPath();
		values.forEach((value, x) => {
			const tall = Math.max(level(sums[x] - value) - level(sums[x]), 1);
			if (value) pen.rect(at(x), Math.min(level(sums[x]), y + height - 1), at(x + 1) - at(x), tall);
			sums[x] -= value;
		});
		pen.fill();
	}
	return top;
}

/** A few words on a ground of their own. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number} y */
export function paintTag(pen, text, x, y, ground = "panel", ink = "faint") {
	pen.fillStyle = colour(ground);
	pen.globalAlpha = ground === "panel" ? 0.85 : 1;
	pen.fillRect(x, y - 7, pen.measureText(text).width + 8, 14);
	pen.globalAlpha = 1;
	pen.fillStyle = colour(ink);
	pen.fillText(text, x + 4, y + 0.5);
}

/** Labels at `y`, and lines down to its height. @param {Strip} strip */
export function paintTicks({ pen, scale, y, height }) {
	const { step, times } = scale.ticks();
	for (const time of times) {
		const x = Math.round(scale.x(time));
		pen.fillStyle = colour("grid");
		pen.fillRect(x, y, 1, height);
		pen.fillStyle = colour("faint");
		pen.fillText(instant(time, step), x + 4, y + 10);
	}
}

/** @param {Strip} strip @param {import("./types.js").Range} range */
export function paintSelection({ pen, scale, y, height }, range, ink = "accent") {
	const [left, right] = range.map((time) => clamp(Math.round(scale.x(time)), -2, scale.width + 2));
	pen.fillStyle = colour(ink);
	pen.globalAlpha = 0.13;
	pen.fillRect(left, y, right - left, height);
	pen.globalAlpha = 1;
	pen.fillRect(left, y, 1, height);
	pen.fillRect(right, y, 1, height);
}

/** @param {CanvasRenderingContext2D} pen @param {number[]} from @param {number[]} to */
export function paintArrow(pen, [x0, y0], [x1, y1]) {
	const down = y1 >= y0 ? 1 : -1,
		bend = (y1 - y0) / 2;
	pen.beginPath();
	pen.moveTo(x0, y0);
	pen.bezierCurveTo(x0, y0 + bend, x1, y1 - bend, x1, y1 - 4 * down);
	pen.stroke();
	pen.beginPath();
	pen.moveTo(x1, y1);
	pen.lineTo(x1 - 3, y1 - 6 * down);
	pen.lineTo(x1 + 3, y1 - 6 * down);
	pen.fill();
}
