// What the views that draw on a canvas share.
import { unscoped } from "./format.js";

const FONT = '11px system-ui, "DejaVu Sans", sans-serif';

/** @type {Map<string, string>} */
const colours = new Map();

/** @param {string} name a variable of style.css */
export function colour(name) {
	const value =
		colours.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
	colours.set(name, value);
	return value;
}

export function forgetColours() {
	colours.clear();
}

/** Clears a canvas, and makes its unit the page's pixel. @param {HTMLCanvasElement} canvas */
export function prepare(canvas) {
	const width = Math.round(canvas.clientWidth * devicePixelRatio);
	const height = Math.round(canvas.clientHeight * devicePixelRatio);
	if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
	const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
	pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
	pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
	pen.font = FONT;
	pen.textBaseline = "middle";
	return pen;
}

/**
 * Writes as much of a text as fits.
 * @param {CanvasRenderingContext2D} pen @param {string} text
 * @param {number} x @param {number} y @param {number} room
 */
export function write(pen, text, x, y, room) {
	if (room < 26) return;
	let shown = text.slice(0, room / 3);
	let width = pen.measureText(shown).width;
	for (
		let length = shown.length;
		width > room && length > 1;
		width = pen.measureText(shown).width
	) {
		length = Math.min(length - 1, Math.floor((length * room) / width));
		shown = `${text.slice(0, length)}…`;
	}
	pen.fillText(shown, x, y);
}

/**
 * As write(), but a C++ name that is too long first loses its scopes.
 * @type {typeof write}
 */
export function writeName(pen, name, x, y, room) {
	if (room < 26) return;
	const fits =
		!name.includes("::") || (name.length < room / 3 && pen.measureText(name).width <= room);
	write(pen, fits ? name : unscoped(name), x, y, room);
}

/** Gives a function that has `draw` called once, before the next frame. @param {() => void} draw */
export function perFrame(draw) {
	let frame = 0;
	return () => {
		frame ||= requestAnimationFrame(() => {
			frame = 0;
			draw();
		});
	};
}

/** Maps times to pixels. */
export class Scale {
	/** @param {import("./types.js").Range} range @param {number} width */
	constructor([from, to], width) {
		this.from = from;
		this.to = to;
		this.width = Math.max(width, 1);
		this.nsPerPixel = (to - from) / this.width;
	}

	/** @param {number} ns */
	x(ns) {
		return (ns - this.from) / this.nsPerPixel;
	}

	/** @param {number} x */
	time(x) {
		return this.from + x * this.nsPerPixel;
	}

	/** Round times, at least `apart` pixels from each other. */
	ticks(apart = 110) {
		const least = Math.max(apart * this.nsPerPixel, 1);
		const power = 10 ** Math.floor(Math.log10(least));
		const step =
			[1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= least) ?? least;
		const times = [];
		for (let i = Math.ceil(this.from / step); i * step <= this.to; i++) times.push(i * step);
		return { step, times };
	}
}
