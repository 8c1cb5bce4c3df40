// One function's source beside its instructions, each line with its heat.
import { Slot, analyse, summarise } from "./api.js";
import { h, notice } from "./dom.js";
import { baseName, count, duration, percent, place, weight } from "./format.js";
import { entry } from "./links.js";
import { adjust, state } from "./state.js";

/** @typedef {import("./types.js").Listing} Listing */
/** @typedef {import("./types.js").Cost} Cost */
/** @typedef {import("./types.js").Split} Split */

const MAX_INSTRUCTIONS = 4000;

/** @param {Cost} cost */
function timeOf(cost) {
	return cost.share ?? (cost.self_ns ?? 0) + (cost.callee_ns ?? 0);
}

/** @param {string?} file @param {number?} line */
function keyOf(file, line) {
	return `${line}:${file}`;
}

/** @param {Cost | undefined} cost @param {number} whole @param {number} hottest */
function heatCell(cost, whole, hottest) {
	const time = cost && timeOf(cost) >= whole / 2000 ? timeOf(cost) : 0;
	const cell = h("td", "number heat", time > 0 && percent(time, whole));
	if (!cost || !time) return cell;
	cell.title =
		cost.stalls?.map(({ reason, share }) => `${percent(share)} ${reason}`).join("\n") ??
		[
			`${weight(cost.self_ns ?? 0)} here, ${weight(cost.callee_ns ?? 0)} in calls`,
			...Object.entries(cost.events ?? {}).flatMap(([name, value]) =>
				value ? `${name}: ${count(value)}` : [],
			),
		].join("\n");
	cell.style.background = `color-mix(in srgb, var(--heat) ${12 + 73 * Math.sqrt(time / hottest)}%, var(--panel))`;
	return cell;
}

/** @param {Cost[]} costs */
function heatOf(costs) {
	const whole = costs.reduce((sum, cost) => sum + timeOf(cost), 0);
	const hottest = costs.reduce((most, cost) => Math.max(most, timeOf(cost)), whole / 10);
	return (/** @type {Cost | undefined} */ cost) => heatCell(cost, whole, hottest);
}

/** @param {string} text */
function gap(text) {
	return h("tr", "gap", h("td", { colSpan: 5 }, text));
}

/** @param {string?} file @param {number?} line @param {import("./dom.js").Child[]} cells */
function lineRow(file, line, ...cells) {
	const row = h("tr", {}, ...cells);
	row.dataset.place = keyOf(file, line);
	row.dataset.line = String(line);
	return row;
}

/** A bar of the mean rank's time under a line. @param {Split | undefined} split @param {number} longest */
function splitCell(split, longest) {
	if (!split) return h("td");
	/** @type {[string, string, number][]} */
	const parts = [
		["computing", "running", split.work_ns],
		["in MPI", "calls", split.mpi_ns - split.waited_ns],
		["waiting for another rank", "late", split.waited_ns],
	];
	const pieces = parts.map(([, paint, ns]) => {
		const piece = h("span");
		Object.assign(piece.style, { width: percent(ns, longest), background: `var(--${paint})` });
		return piece;
	});
	const title = parts.flatMap(([name, , ns]) => (ns ? `${duration(ns)} ${name}` : [])).join("\n");
	return h("td", { className: "time-split", title }, h("div", {}, ...pieces));
}

/** @param {Listing} listing */
function sourceRows({ lines, source, splits, file: ownFile }) {
	const splitAt = new Map(splits?.map((split) => [keyOf(split.file, split.line), split]));
	const longest = Math.max(0, ...(splits ?? []).map((split) => split.work_ns + split.mpi_ns));
	const costs = new Map(lines.map((cost) => [keyOf(cost.file, cost.line), cost]));
	const known = new Set(source.map(([file, line]) => keyOf(file, line)));
	const textless = lines.filter(({ file, line }) => line && !known.has(keyOf(file, line)));
	const all = [
		...source.map(([file, line, text]) => ({ file, line, text })),
		...textless.map(({ file, line }) => ({ file: file ?? "", line: line ?? 0, text: null })),
	].sort(
		(a, b) =>
			Number(b.file === ownFile) - Number(a.file === ownFile) ||
			a.file.localeCompare(b.file) ||
			a.line - b.line,
	);
	const heat = heatOf(lines),
		hasGpu = lines.some((cost) => cost.gpu_ns);
	return all.flatMap(({ file, line, text }, i) => {
		const cost = costs.get(keyOf(file, line)),
			last = all[i - 1];
		const row = lineRow(
			file,
			line,
			heat(cost),
			splits && splitCell(splitAt.get(keyOf(file, line)), longest),
			hasGpu && h("td", "number gpu", cost?.gpu_ns ? `GPU ${duration(cost.gpu_ns)}` : ""),
			h("td", "number faint", String(line)),
			text === null
				? h("td", "text faint", "(the recording lacks this text)")
				: h("td", "text", text),
		);
		return last?.file !== file
			? [gap(file), row]
			: last.line + 1 < line && text !== null
				? [gap("⋯"), row]
				: [row];
	});
}

/** @param {import("./types.js").Instruction} instruction */
function remarkOn({ probable_cause: probable, waits_for: awaited, share, stalls }) {
	if (probable) return `  ← probably waits for ${probable.toString(16)}`;
	if (!stalls?.length || (share ?? 0) < 0.02) return "";
	const cause =
		typeof awaited === "number" && stalls[0].reason.endsWith("scoreboard")
			? `, for ${awaited.toString(16)}`
			: "";
	return `  ← ${stalls[0].reason.replaceAll("_", " ")}${cause}`;
}

/** @param {Listing} listing */
function footnote({ kernel, samples, lines, missing = [], skid, event, splits }) {
	if (splits)
		return "Shares are of each pane's CPU time, calls included. Bars are the mean rank's time: blue computing, orange in MPI, red waiting for another rank.";
	if (event)
		return `Shares are of each pane's ${event}, calls included. Point at one for its counts.`;
	if (!kernel) return `Shares are of each pane's time, calls included. ${skid}`;
	const basis = samples
		? "Shares are of stall samples, over the whole run."
		: lines.length
			? "Shares are of instructions run, not of time."
			: "";
	const gaps = missing.map(
		({ subject, remedy }) => `Not measured: ${subject}${remedy ? ` (${remedy})` : ""}.`,
	);
	return [basis, ...gaps].join(" ");
}

/** @param {Listing} listing */
function instructionRows({ instructions, loops = [] }) {
	const heat = heatOf(instructions);
	const hottest = instructions.reduce(
		(best, each, i) => (timeOf(each) > timeOf(instructions[best]) ? i : best),
		0,
	);
	const first = Math.max(0, hottest - MAX_INSTRUCTIONS / 2);
	const shown = instructions.slice(first, first + MAX_INSTRUCTIONS);
	const rows = shown.flatMap((each) => {
		const depth = loops.filter(
			(loop) => loop.first_address <= each.address && each.address <= loop.last_address,
		).length;
		const row = lineRow(
			each.file,
			each.line,
			heat(each),
			h("td", "number faint", each.address.toString(16)),
			h(
				"td",
				{ className: "loops", title: depth ? "In a loop" : "" },
				"│".repeat(Math.min(depth, 4)),
			),
			h(
				"td",
				"text",
				h("b", {}, (each.mnemonic ?? "").padEnd(7)),
				` ${each.operands ?? ""}`,
				h("span", "faint", remarkOn(each)),
			),
			h("td", "faint", each.line ? place({ file: each.file, line: each.line }) : ""),
		);
		row.classList.toggle("hottest", each === instructions[hottest]);
		return each.follows_gap ? [gap("⋯"), row] : [row];
	});
	if (shown.length < instructions.length)
		rows.push(gap("Only the part around the hottest instruction is shown."));
	return rows;
}

/** @param {string} name @param {HTMLElement[]} rows @param {string} ifEmpty */
function pane(name, rows, ifEmpty) {
	return h(
		"div",
		`pane ${name}`,
		rows.length ? h("table", {}, h("tbody", {}, ...rows)) : notice(ifEmpty),
	);
}

/** @param {Listing} listing */
function page(listing) {
	const figures = [
		place(listing),
		baseName(listing.file && !listing.python ? listing.module : ""),
		!listing.kernel && `self ${weight(listing.self_ns)} · total ${weight(listing.total_ns)}`,
		listing.gpu_ns > 0 &&
			`${listing.kernel ? "GPU time" : "GPU work under it"} ${duration(listing.gpu_ns)}`,
		listing.body &&
			listing.body !== listing.function &&
			`instructions of ${listing.body}, which inlines it`,
	];
	return [
		h(
			"div",
			"controls",
			h("h2", { className: "code", title: listing.function }, listing.function),
			h("span", "faint", figures.filter(Boolean).join(" · ")),
		),
		h(
			"div",
			"panes",
			pane(
				"lines",
				sourceRows(listing),
				listing.file
					? "The recording lacks its source."
					: `This code has no line information; build it with ${listing.kernel ? "-lineinfo" : "-g"}.`,
			),
			!listing.python &&
				pane(
					"instructions",
					instructionRows(listing),
					"The recording has none of its instructions.",
				),
		),
		h("p", "footnote faint", footnote(listing)),
	];
}

export class SourceView {
	constructor() {
		this.list = new Slot("list");
		this.slot = new Slot("listing");
		this.element = h("div", "source beside", this.list.element, this.slot.element);
		this.slot.element.onclick = ({ target }) => {
			const row = target instanceof Element ? target.closest("tr") : null;
			if (!row?.dataset.place) return;
			if (row.closest(".lines")) adjust({ line: row.dataset.line });
			this.mark(row.dataset.place, row.closest(".pane"));
		};
	}

	async hottest() {
		const { functions } = await summarise();
		return functions.filter((row) => row.self_ns > 0 && !row.name?.startsWith("["));
	}

	/** Unless one is chosen, a hot function that has source. */
	async chosen() {
		const hottest = state.function ? [] : (await this.hottest()).slice(0, 5);
		return state.function || (hottest.find((row) => row.file) ?? hottest[0])?.name;
	}

	async update() {
		this.list.load([state.time, state.function, state.id], async () => {
			const hottest = await this.hottest(),
				chosen = await this.chosen();
			return [
				h("h2", {}, "Hottest code"),
				...hottest.map(({ name, id, self_ns }) =>
					entry(
						name ?? "",
						self_ns,
						{ function: name ?? "", id: `${id}`, line: "" },
						state.id ? `${id}` === state.id : name === chosen,
					),
				),
			];
		});
		let first = "";
		const isNew = await this.slot.load([state.time, state.function, state.id], async (signal) => {
			const name = await this.chosen();
			if (!name) return [notice("No code was sampled.")];
			/** @type {Listing} */
			const listing = await analyse(
				"listing",
				state.id === "gpu" ? { name, gpu: 1 } : state.id ? { name, id: state.id } : { name },
				signal,
			);
			const line =
				listing.lines.find((cost) => String(cost.line) === state.line) ??
				(state.line ? { file: listing.file, line: Number(state.line) } : listing.lines[0]);
			first = line ? keyOf(line.file, line.line) : "";
			return page(listing);
		});
		if (isNew) this.mark(first, null);
	}

	leave() {
		this.list.cancel();
		this.slot.cancel();
		this.slot.key = null;
	}

	/** Marks a line and its instructions, and scrolls all panes but one to them. @param {string} key @param {Element?} still */
	mark(key, still) {
		for (const each of this.slot.element.querySelectorAll(".pane")) {
			const rows = [...each.querySelectorAll("tr")];
			const chosen = rows.filter((row) =>
				row.classList.toggle("chosen", row.dataset.place === key && row.dataset.line !== "null"),
			);
			const hottest = rows.find((row) => row.classList.contains("hottest"));
			const target =
				hottest && (chosen.includes(hottest) || (!chosen.length && !still)) ? hottest : chosen[0];
			if (target && each !== still) each.scrollTop = target.offsetTop - each.clientHeight / 3;
		}
	}
}
