// The comparison with another recording: why the two differ, then what changed.
import { Slot, ask } from "./api.js";
import { card, h, table } from "./dom.js";
import { baseName, count, duration, percent, scaled } from "./format.js";
import { codeLink, link } from "./links.js";

/** @typedef {import("./types.js").Comparison} Comparison */
/** @typedef {import("./types.js").Difference} Difference */

const ROWS = 12;

/** @type {[import("./types.js").DifferenceTable, string][]} */
const TABLES = [
	["totals", "In all"],
	["split", "Where the time went"],
	["kernels", "GPU kernels"],
	["kernel_lines", "Kernels' lines, instructions a launch"],
	["copies", "Copies"],
	["mpi_calls", "MPI calls, of the mean rank"],
	["ranges", "Ranges, with those inside them"],
	["functions", "Functions, without their callees"],
	["lines", "Lines"],
	["instruction_kinds", "Kinds of instruction"],
	["waits", "Waits, summed over threads"],
];

/** @param {Difference} row @param {number} value */
function amount({ unit }, value) {
	if (unit === "ns") return duration(value);
	return unit === "bytes" ? scaled(value, "B") : unit === "share" ? percent(value) : count(value);
}

/** A signed change as a share of what was before. @param {number} before @param {number} after */
export function ratio(before, after) {
	if (!before || !after) return after ? "new" : before ? "gone" : "";
	return `${after < before ? "−" : "+"}${percent(Math.abs(after - before), before)}`;
}

/** @param {Difference} row @param {string} key */
function cells(row, key) {
	const where = row.place?.after ?? row.place?.before;
	const isNoise = row.verdict === "noise" || !row.change;
	const name =
		key === "kernels" && row.after
			? codeLink({ name: row.name, role: "kernel" })
			: row.place?.after
				? codeLink({ name: row.name, line: row.place.after.line })
				: (row.title ?? row.name);
	return [
		name,
		amount(row, row.before),
		amount(row, row.after),
		h(
			"b",
			isNoise ? "faint" : row.change > 0 ? "rise" : "fall",
			`${row.change < 0 ? "−" : "+"}${amount(row, Math.abs(row.change))}`,
		),
		ratio(row.before, row.after) +
			(row.margin && row.before && row.after ? ` ± ${percent(row.margin, row.before)}` : ""),
		h("span", "faint", row.verdict === "noise" ? "noise" : ""),
		h(
			"span",
			"faint code",
			where && `${baseName(where.file)}:${where.line ?? ""}  ${where.source ?? ""}`,
		),
	];
}

/** @param {Comparison} comparison */
function tables(comparison) {
	return TABLES.flatMap(([key, title]) => {
		const rows = comparison[key].filter((row) => key === "totals" || row.change).slice(0, ROWS);
		const code =
			key === "kernels" ? comparison.kernel_code.filter((each) => each.changes.length) : [];
		return [
			rows.length > 0 &&
				card(
					title,
					table(
						["<", ">A", ">B", ">Change", ">", "", "<"],
						rows.map((row) => cells(row, key)),
					),
				),
			...code.slice(0, 3).map(({ name, changes }) =>
				card(
					`Kernel ${name}`,
					table(
						["<", ">A", ">B"],
						changes.map(({ subject, before, after }) => [subject, before, after]),
					),
				),
			),
		];
	});
}

/** @param {Comparison} comparison */
function page(comparison) {
	const { before, after, causes, code, notes, verdict } = comparison;
	return [
		card(
			verdict ?? "The two recordings",
			h("p", "faint", `A is ${before.file}. B is ${after.file}, which the other views show.`),
			h("div", "actions", link("See the change in the flame graph", { view: "flame" })),
		),
		card(
			causes.length > 1 ? "Why they differ, likeliest first" : "Why they differ",
			code && h("p", {}, code),
			h("ol", "causes", ...causes.map((cause) => h("li", {}, cause.text))),
		),
		...tables(comparison),
		notes.length > 0 && card("Notes", h("ul", "notes", ...notes.map((note) => h("li", {}, note)))),
	];
}

export class ChangesView {
	slot = new Slot("page summary changes");
	element = this.slot.element;

	update() {
		this.slot.load([], async (signal) => page(await ask("diff", {}, signal)));
	}

	leave() {
		this.slot.cancel();
	}
}
