// The summary's cards for what `record -e` and `record --trace` add.
import { card, table } from "./dom.js";
import { count, duration } from "./format.js";
import { codeLink } from "./links.js";

/** @typedef {import("./types.js").Summary} Summary */

/** @param {number | null} ns */
const time = (ns) => (ns === null ? "" : duration(ns));

/** @param {Summary} summary */
export function tracedCard({ traced }) {
	return (
		traced &&
		card(
			"Traced functions",
			table(
				["<Function", ">Calls", ">Total", ">Mean", ">Shortest", ">Longest", ">Cost of tracing"],
				traced.map((row) => [
					codeLink({ name: row.name }),
					count(row.calls) + (row.unfinished ? ` (${count(row.unfinished)} without return)` : ""),
					...[row.total_ns, row.mean_ns, row.min_ns, row.max_ns].map(time),
					row.overhead_ns ? `about ${duration(row.overhead_ns)}` : "",
				]),
			),
		)
	);
}

/** @param {Summary} summary */
export function eventsCard({ events }) {
	return (
		events &&
		card(
			"Sampled events",
			table(
				["<", ">"],
				events.map(({ name, value, unit, estimated }) => [
					name,
					(estimated ? "~" : "") + (unit === "ns" ? duration(value) : count(value)),
				]),
			),
		)
	);
}
