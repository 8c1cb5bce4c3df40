// An MPI job's ranks over time with their messages, and who sends how much to whom.
import { Slot, analyse, isSaved } from "./api.js";
import { Scale, colour, prepare } from "./canvas.js";
import {
	bar,
	button,
	card,
	clamp,
	drag,
	h,
	hideTip,
	notice,
	showTip,
	swatch,
	table,
} from "./dom.js";
import { count, counted, duration, instant, percent, scaled } from "./format.js";
import { go, pair, state } from "./state.js";

/** @typedef {import("./types.js").Ranks} Ranks */

const NAMES = 64;
const RULER = 20;
const MATRIX = 320;

/** By the server's letter. @type {Record<string, [name: string, colour: string]>} */
const PAINTS = {
	p: ["Point-to-point", "calls"],
	c: ["Collective", "counter"],
	w: ["Waiting for another rank", "late"],
	f: ["MPI-IO", "gpu"],
	s: ["Start-up and end", "waiting"],
};

/** "3", or "8-15" where ranks share a row. @param {number} row @param {number} group @param {number} all */
function ranksAt(row, group, all) {
	const last = Math.min((row + 1) * group, all) - 1;
	return last > row * group ? `${row * group}-${last}` : `${last}`;
}

class Lanes {
	/** @param {Ranks} job */
	constructor(job) {
		this.job = job;
		this.rowHeight = clamp(Math.floor(420 / job.rows.length), 2, 44);
		this.canvas = h("canvas", { className: "lanes", ariaLabel: "Ranks over time" });
		this.canvas.style.height = `${RULER + this.rowHeight * job.rows.length}px`;
		this.canvas.onpointermove = (event) => this.point(event);
		this.canvas.onpointerleave = hideTip;
		if (!isSaved) this.canvas.onpointerdown = (event) => this.select(event);
	}

	get scale() {
		return new Scale([this.job.from, this.job.to], this.canvas.clientWidth - NAMES);
	}

	/** The middle of a rank's row. @param {number} rank */
	y(rank) {
		return RULER + (Math.floor(rank / this.job.group) + 0.5) * this.rowHeight;
	}

	/** @param {CanvasRenderingContext2D} pen @param {number} row */
	drawRow(pen, row) {
		const [letters, digits] = this.job.rows[row];
		const step = this.scale.width / letters.length,
			gap = this.rowHeight >= 8 ? Math.ceil(this.rowHeight / 6) : 0;
		const top = RULER + row * this.rowHeight + gap,
			height = this.rowHeight - 2 * gap;
		for (let start = 0, end = 1; start < letters.length; start = end++) {
			while (letters[end] === letters[start] && digits[end] === digits[start]) end++;
			if (digits[start] === " ") continue;
			const left = Math.round(start * step),
				width = Math.round(end * step) - left;
			pen.fillStyle = colour("running");
			pen.fillRect(NAMES + left, top, width, height);
			// A tall row shows the share in MPI as a height, and a thin one as a blend.
			const share = Number(digits[start]) / 9;
			pen.fillStyle = colour(PAINTS[letters[start]][1]);
			pen.globalAlpha = gap ? 1 : share;
			pen.fillRect(NAMES + left, top, width, gap ? height * share : height);
			pen.globalAlpha = 1;
		}
	}

	/** @param {CanvasRenderingContext2D} pen */
	drawArrows(pen) {
		const { scale } = this;
		pen.save();
		pen.beginPath();
		pen.rect(NAMES, RULER, scale.width, this.canvas.clientHeight);
		pen.clip();
		pen.strokeStyle = pen.fillStyle = colour("text");
		pen.globalAlpha = (this.job.arrows?.length ?? 0) > 300 ? 0.45 : 0.9;
		for (const [sender, sent, receiver, received] of this.job.arrows ?? []) {
			const [x0, y0] = [NAMES + scale.x(sent), this.y(sender)];
			const [x1, y1] = [NAMES + scale.x(received), this.y(receiver)];
			const angle = Math.atan2(y1 - y0, x1 - x0);
			pen.beginPath();
			pen.moveTo(x0, y0);
			pen.lineTo(x1, y1);
			pen.stroke();
			pen.beginPath();
			pen.moveTo(x1, y1);
			for (const turn of [-0.4, 0.4])
				pen.lineTo(x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn));
			pen.fill();
		}
		pen.restore();
	}

	draw() {
		const { job, scale } = this,
			pen = prepare(this.canvas);
		const { step, times } = scale.ticks();
		pen.fillStyle = colour("faint");
		for (const time of times) {
			pen.fillRect(NAMES + Math.round(scale.x(time)), 4, 1, RULER - 4);
			pen.fillText(instant(time, step), NAMES + scale.x(time) + 4, 9);
		}
		for (let row = 0; row < job.rows.length; row += Math.ceil(14 / this.rowHeight))
			pen.fillText(`rank ${row * job.group}`, 0, this.y(row * job.group), NAMES - 4);
		job.rows.forEach((_, row) => this.drawRow(pen, row));
		this.drawArrows(pen);
		return pen;
	}

	/** The message whose arrow passes within a few pixels. @param {number} x @param {number} y */
	arrowAt(x, y) {
		const { scale } = this;
		return this.job.arrows?.find(([sender, sent, receiver, received]) => {
			const [x0, y0] = [scale.x(sent), this.y(sender)];
			const [dx, dy] = [scale.x(received) - x0, this.y(receiver) - y0];
			const along = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0, 1);
			return Math.hypot(x0 + along * dx - x, y0 + along * dy - y) < 3;
		});
	}

	/** @param {PointerEvent} event */
	point(event) {
		const { job, scale } = this,
			x = event.offsetX - NAMES,
			row = Math.floor((event.offsetY - RULER) / this.rowHeight);
		const [letters, digits] = job.rows[row] ?? ["", ""];
		const at = Math.floor((x / scale.width) * letters.length);
		if (!digits[at]?.trim()) return hideTip();
		const arrow = this.arrowAt(x, event.offsetY),
			share = Number(digits[at]) / 9;
		if (arrow) {
			const [sender, sent, receiver, received, bytes] = arrow;
			const title = `Rank ${sender} to rank ${receiver}: ${scaled(bytes, "B")}`;
			return showTip(
				event,
				h("b", {}, title),
				h("div", {}, `received after ${duration(received - sent)}`),
			);
		}
		const what = share ? PAINTS[letters[at]][0] : "Outside MPI";
		showTip(
			event,
			h(
				"b",
				{},
				`Rank ${ranksAt(row, job.group, job.count)} at ${instant(scale.time(x), scale.nsPerPixel)}`,
			),
			h("div", {}, share % 1 ? `About ${Math.round(100 * share)}% in MPI, mostly: ${what}` : what),
		);
	}

	/** @param {PointerEvent} start */
	select(start) {
		const { scale } = this,
			left = this.canvas.getBoundingClientRect().left + NAMES;
		const xOf = (/** @type {PointerEvent} */ event) => clamp(event.clientX - left, 0, scale.width);
		let ends = [0, 0];
		drag(
			start,
			(event) => {
				ends = [xOf(start), xOf(event)].sort((a, b) => a - b);
				const pen = this.draw();
				pen.fillStyle = colour("text");
				pen.globalAlpha = 0.2;
				pen.fillRect(NAMES + ends[0], 0, ends[1] - ends[0], this.canvas.clientHeight);
				pen.globalAlpha = 1;
			},
			(moved) => {
				const [from, to] = ends.map((x) => scale.time(x));
				if (moved && to - from >= 2) go({ time: pair(from, to) });
				else this.draw();
			},
		);
	}
}

class Matrix {
	/** @param {Ranks} job */
	constructor({ matrix: { group, cells }, count: all }) {
		this.cells = cells;
		this.side = Math.ceil(all / group);
		this.group = group;
		this.step = (MATRIX - 32) / this.side;
		this.canvas = h("canvas", { className: "matrix", ariaLabel: "Bytes from each rank to each" });
		this.canvas.onpointerleave = hideTip;
		this.canvas.onpointermove = (event) => {
			const [from, to] = [event.offsetY, event.offsetX].map((at) =>
				Math.floor((at - 32) / this.step),
			);
			if (Math.min(from, to) < 0 || Math.max(from, to) >= this.side) return hideTip();
			const [, , messages = 0, bytes = 0] =
				cells.find((cell) => cell[0] === from && cell[1] === to) ?? [];
			showTip(
				event,
				h("b", {}, `Rank ${ranksAt(from, group, all)} to rank ${ranksAt(to, group, all)}`),
				h("div", {}, `${scaled(bytes, "B")} in ${counted(messages, "message")}`),
			);
		};
	}

	draw() {
		const { step } = this,
			pen = prepare(this.canvas);
		const most = this.cells.reduce((bytes, cell) => Math.max(bytes, cell[3]), 1);
		pen.fillStyle = colour("band");
		pen.fillRect(32, 32, MATRIX - 32, MATRIX - 32);
		pen.fillStyle = colour("accent");
		const size = step > 8 ? step - 1 : step;
		for (const [from, to, , bytes] of this.cells) {
			pen.globalAlpha = 0.15 + 0.85 * Math.sqrt(bytes / most);
			pen.fillRect(32 + to * step, 32 + from * step, size, size);
		}
		pen.globalAlpha = 1;
		pen.fillStyle = colour("faint");
		for (let i = 0; i < this.side; i += Math.ceil(36 / step)) {
			pen.textAlign = "center";
			pen.fillText(String(i * this.group), 32 + (i + 0.5) * step, 22);
			pen.textAlign = "right";
			pen.fillText(String(i * this.group), 28, 32 + (i + 0.5) * step);
		}
	}
}

/** @param {Ranks} job */
function legend({ arrows, from, to }) {
	const middle = (from + to) / 2,
		reach = 2 * (to - from);
	return h(
		"div",
		"paints",
		...[["Outside MPI", "running"], ...Object.values(PAINTS)].map(([name, paint]) =>
			h("span", {}, swatch(paint), name),
		),
		h(
			"span",
			"faint arrows",
			arrows ? counted(arrows.length, "message arrow") : "Too many messages for arrows",
			!isSaved && " · drag to select a time",
		),
		Boolean(state.time) &&
			button("Zoom out", () => go({ time: pair(Math.max(middle - reach, 0), middle + reach) })),
	);
}

/** @param {Ranks} job */
function ranksTable({ ranks }) {
	const most = Math.max(...ranks.map((rank) => rank.useful_ns ?? 0));
	const time = (/** @type {number?} */ ns) => ns !== null && duration(ns);
	return table(
		[
			">Rank",
			"<Host",
			">Useful",
			"",
			">In MPI",
			">Waited",
			">Made wait",
			">Sent",
			">Memory",
			"CPUs",
			"State",
		],
		ranks.map((rank) => [
			String(rank.rank),
			rank.host,
			time(rank.useful_ns),
			bar((rank.useful_ns ?? 0) / most),
			time(rank.mpi_ns),
			time(rank.waited_ns),
			time(rank.caused_ns),
			rank.sent_bytes !== null && scaled(rank.sent_bytes, "B"),
			rank.peak_bytes !== null && scaled(rank.peak_bytes, "B"),
			rank.cpus,
			rank.state.replace("_", " "),
		]),
	);
}

/** @param {Ranks} job */
function sizesTable({ sizes }) {
	const all = sizes.reduce((sum, size) => sum + size.messages, 0);
	return table(
		[">Bytes from", ">To", ">Messages", "", ">Share", ">In all"],
		sizes.map((size) => [
			count(size.min_bytes),
			count(size.max_bytes),
			count(size.messages),
			bar(size.messages / all, "calls"),
			percent(size.messages, all),
			scaled(size.bytes, "B"),
		]),
	);
}

export class RanksView {
	slot = new Slot("page ranks");
	element = this.slot.element;
	/** @type {{draw(): unknown}[]} */
	pictures = [];

	constructor() {
		new ResizeObserver(() => this.draw()).observe(this.element);
	}

	draw() {
		for (const picture of this.pictures) picture.draw();
	}

	/** @param {AbortSignal} signal */
	async page(signal) {
		const width = clamp(this.element.clientWidth - 2 * NAMES, 100, 4096);
		/** @type {Ranks} */
		const job = await analyse("ranks", { width }, signal);
		const lanes = job.rows.length > 0 && new Lanes(job),
			matrix = job.matrix.cells.length > 0 && new Matrix(job);
		this.pictures = [lanes, matrix].flatMap((picture) => picture || []);
		return [
			lanes
				? card("Ranks over time", legend(job), lanes.canvas)
				: notice("A summary has no single calls to draw."),
			matrix &&
				h(
					"div",
					"columns",
					card("Bytes sent, from each row to each column", matrix.canvas),
					card("Message sizes", sizesTable(job)),
				),
			card(
				job.ranks.length < job.count ? `${job.ranks.length} of ${count(job.count)} ranks` : "Ranks",
				ranksTable(job),
			),
		];
	}

	async update() {
		await this.slot.load([state.time], (signal) => this.page(signal));
		this.draw();
	}

	leave() {
		this.slot.cancel();
	}
}
