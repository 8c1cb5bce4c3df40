// The report's page, with charts.
import { Slot, summarise } from "./api.js";
import { blameCards } from "./blame.js";
import { eventsCard, tracedCard } from "./counted.js";
import { bar, card, h, swatch, table } from "./dom.js";
import { count, counted, duration, percent, place, scaled, weight } from "./format.js";
import { jobCards, jobVerdict } from "./job.js";
import { codeLink, link, placeLink } from "./links.js";
import { regionCards } from "./regions.js";
import { around, state } from "./state.js";

/** @typedef {import("./types.js").Summary} Summary */
/** @typedef {import("./types.js").Work} Work */

const ROWS = 12;

const SPLIT_TITLES = {
	critical_path: "Where the time went, along the critical path",
	mean_rank: "Where the mean rank's time went",
	priority: "Where the time went",
};

/** @type {Record<string, string>} */
const SPLIT_COLOURS = {
	gpu_kernels: "gpu",
	copies: "copies",
	cuda_calls: "calls",
	opencl_calls: "calls",
	cpu_compute: "running",
	system: "system",
	not_sampled: "tint-b",
	replays: "tint-b",
	mpi: "tint-A",
	mpi_waiting: "late",
	io: "counter",
	start_up: "idle",
};

/** @param {Summary} summary */
export function splitChart({ split, waiting, wall_ns }) {
	const parts = split.filter((part) => part.time_ns > 0);
	const colourOf = (/** @type {string} */ kind) => SPLIT_COLOURS[kind] ?? "waiting";
	const pieces = parts.map((part) => {
		const piece = h("span", { title: part.title });
		Object.assign(piece.style, {
			flex: `${part.time_ns / wall_ns}`,
			background: `var(--${colourOf(part.kind)})`,
		});
		return piece;
	});
	const row = (/** @type {HTMLElement} */ title, /** @type {number} */ ns) => [
		title,
		percent(ns, wall_ns),
		duration(ns),
	];
	const stalls = (waiting ?? [])
		.filter((part) => part.time_ns > wall_ns / 50)
		.sort((a, b) => b.time_ns - a.time_ns)
		.map((part) => row(h("span", "faint", `\u2003\u2003${part.title}`), part.time_ns));
	return h(
		"div",
		"split",
		h("div", "stacked", ...pieces),
		table(
			["<", ">", ">"],
			parts.flatMap((part) => [
				row(h("span", {}, swatch(colourOf(part.kind)), part.title), part.time_ns),
				...(part.kind === "waiting" ? stalls : []),
			]),
		),
	);
}

/** @param {Summary} summary */
export function functionsTable({ functions, cpu, counts }, isNarrow = false) {
	const whole = counts ? counts.events[counts.event] : cpu.cpu_ns;
	const rows = functions
		.filter((row) => row.self_ns > 0)
		.slice(0, ROWS)
		.map((row) => [
			codeLink({ ...row, line: null }),
			weight(row.self_ns),
			percent(row.self_ns, whole),
			bar(row.self_ns / whole),
			percent(row.total_ns, whole),
			h("span", "faint", place(row)),
		]);
	const titles = [
		"<Function",
		`>${counts?.event ?? "CPU time"}`,
		">Self",
		"",
		">Total",
		"<Where",
	].slice(0, isNarrow ? 3 : 6);
	return table(
		titles,
		rows.map((row) => row.slice(0, titles.length)),
	);
}

/** @param {Work[]} kernels */
export function kernelsTable(kernels, isNarrow = false) {
	const most = kernels[0]?.warp_instructions;
	if (most !== undefined)
		return table(
			["<Kernel", ">PTX warp instructions", ">Launches", ""],
			kernels
				.slice(0, ROWS)
				.map(({ name, warp_instructions: run = 0, count: times }) => [
					codeLink({ name, role: "kernel" }),
					count(run),
					count(times),
					bar(run / most, "gpu"),
				]),
		);
	const rows = kernels
		.slice(0, ROWS)
		.map((row) => [
			codeLink({ name: row.name, role: "kernel" }),
			duration(row.total_ns),
			count(row.count),
			bar(row.total_ns / kernels[0].total_ns, "gpu"),
			duration(row.total_ns / row.count),
			placeLink(row.launched_from),
		]);
	const titles = ["<Kernel", ">GPU time", ">Launches", "", ">Mean", "<Launched from"].slice(
		0,
		isNarrow ? 3 : 6,
	);
	return table(
		titles,
		rows.map((row) => row.slice(0, titles.length)),
	);
}

/** @param {NonNullable<Summary["waits"]>} waits */
function waitsTable(waits) {
	return table(
		["<Waiting in", "<Cause", ">Time", ">Count", "<For", "<Held by"],
		waits
			.slice(0, ROWS)
			.map((wait) => [
				placeLink(wait) ?? "[no stack]",
				wait.cause,
				duration(wait.total_ns),
				count(wait.count),
				wait.object ?? "",
				wait.holder && placeLink(wait.holder),
			]),
	);
}

/** @param {Work[]} copies */
function copiesTable(copies) {
	return table(
		["<Copy", ">GPU time", ">Count", ">Size", ">Rate", "<Queued from"],
		copies
			.slice(0, ROWS)
			.map(({ name, total_ns, count: times, bytes = 0, launched_from }) => [
				name,
				total_ns === null ? "" : duration(total_ns),
				count(times),
				scaled(bytes, "B"),
				total_ns ? scaled((bytes / total_ns) * 1e9, "B/s") : "",
				placeLink(launched_from),
			]),
	);
}

/** @param {import("./types.js").Finding[]} findings */
export function findingsList(findings, id = "") {
	return h(
		"ol",
		"findings",
		...findings.map((finding) => {
			const { start_ns: start, end_ns: end, gain_ns: gain } = finding;
			const code = { name: finding.function, file: finding.file, line: finding.line };
			const source = { function: code.name ?? "", id, line: `${code.line ?? ""}` };
			const time = typeof start === "number" &&
				typeof end === "number" && {
					...source,
					view: "timeline",
					zoom: around(start, end),
					mark: `${start}..${end}`,
				};
			const first = time || (code.name && { ...source, view: "source" });
			return h(
				"li",
				{},
				h(
					"div",
					"gain",
					gain ? h("b", {}, `−${duration(gain)}`) : "",
					gain ? h("span", "faint", finding.gain_is_bound ? "at most" : "estimated") : "",
				),
				h(
					"div",
					{},
					h("h3", {}, first ? link(finding.title, first) : finding.title),
					h("p", {}, finding.advice),
					h(
						"div",
						"actions",
						time && link("On the timeline", time),
						code.name &&
							link(`In the source: ${place(code) || code.name}`, { ...source, view: "source" }),
					),
				),
			);
		}),
	);
}

/** @param {import("./types.js").Note[]} notes */
export function notesList(notes) {
	return h(
		"ul",
		"notes",
		...notes.map(({ subject, reason, remedy }) =>
			h(
				"li",
				{},
				h("b", {}, subject),
				reason || remedy ? ": " : "",
				h("span", "faint", [reason, remedy].filter(Boolean).join("; ")),
			),
		),
	);
}

/** @param {string} value @param {string} name */
export function figure(value, name) {
	return h("div", "figure", h("b", {}, value), h("span", "faint", name));
}

/** @param {import("./types.js").Job} job */
function jobFigures(job) {
	/** @type {[number | null, string][]} */
	const efficiencies = [
		[job.parallel_efficiency, "parallel efficiency"],
		[job.load_balance, "load balance"],
		[job.communication_efficiency, "communication efficiency"],
	];
	return [
		figure(counted(job.ranks, "rank"), `on ${counted(job.nodes, "node")}`),
		...efficiencies.map(([value, name]) => (value ? figure(percent(value), name) : null)),
	];
}

/** @param {Summary} summary */
function page(summary) {
	const { cpu, counts, kernels, copies, findings, losses, mpi, runs } = summary;
	const missing = summary.notes.filter((note) => note.kind !== "method");
	const methods = summary.notes.filter((note) => note.kind === "method");
	return [
		mpi && jobVerdict(mpi),
		h(
			"div",
			"figures",
			counts || summary.emulated
				? figure(
						!counts ? "Emulated" : counts.simulator ? "Simulated" : "Counted",
						"no time was measured",
					)
				: figure(
						duration(summary.wall_ns),
						summary.wall_ns < summary.run_ns ? "selected" : "wall time",
					),
			runs?.margin_ns
				? figure(
						`${duration(runs.mean_ns)} ± ${duration(runs.margin_ns)}`,
						`over ${runs.count} runs; all else is of run ${runs.shown}`,
					)
				: null,
			cpu.cpu_ns > 0 && figure(duration(cpu.cpu_ns), `CPU time, ${counted(cpu.samples, "sample")}`),
			...(mpi ? jobFigures(mpi) : []),
			!mpi &&
				figure(
					counted(summary.process_count, "process", "processes"),
					counted(summary.thread_count, "thread"),
				),
			summary.gpus.length > 0 &&
				figure(counted(summary.gpus.length, "GPU"), [...new Set(summary.gpus)].join(", ")),
			summary.signal ? figure(`Signal ${summary.signal}`, "ended the command") : null,
			summary.exit_code ? figure(`Status ${summary.exit_code}`, "the command failed") : null,
		),
		summary.wall_ns > 0 &&
			h(
				"div",
				"columns",
				card(SPLIT_TITLES[summary.split_basis], splitChart(summary)),
				card(
					"What to fix first",
					findings.length ? findingsList(findings) : h("p", "faint", "Nothing significant."),
				),
			),
		summary.emulated && findings.length > 0 && card("What to fix first", findingsList(findings)),
		...blameCards(summary),
		...(mpi ? jobCards(mpi) : []),
		counts &&
			card(
				"Counts",
				table(
					["<", ">"],
					Object.entries(counts.events).map(([name, value]) => [name, count(value)]),
				),
			),
		...regionCards(summary),
		summary.python_lines &&
			card(
				"Hottest Python lines, with their libraries",
				functionsTable({ ...summary, functions: summary.python_lines }),
			),
		(cpu.cpu_ns > 0 || Boolean(counts)) && card("Hottest code", functionsTable(summary)),
		tracedCard(summary),
		eventsCard(summary),
		kernels.length > 0 && card("GPU kernels", kernelsTable(kernels)),
		copies.length > 0 && card("Copies", copiesTable(copies)),
		summary.waits?.some((wait) => wait.total_ns > summary.wall_ns / 20) &&
			card("Longest waits, summed over threads", waitsTable(summary.waits)),
		losses.length > 0 &&
			card(
				"Lost",
				notesList(
					losses.map((loss) => ({
						subject: `${count(loss.count)} ${loss.what}`,
						reason: loss.reason,
						remedy: null,
					})),
				),
			),
		missing.length > 0 && card("Not measured", notesList(missing)),
		methods.length > 0 && card("How it was measured", notesList(methods)),
	];
}

export class SummaryView {
	slot = new Slot("page summary");
	element = this.slot.element;

	update() {
		this.slot.load([state.time], async () => page(await summarise()));
	}

	leave() {
		this.slot.cancel();
	}
}
