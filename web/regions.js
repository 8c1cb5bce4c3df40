// The summary's cards about OpenMP, OpenACC and NCCL.
import { card, table } from "./dom.js";
import { count, duration, percent, scaled } from "./format.js";
import { placeLink } from "./links.js";

/** @typedef {import("./types.js").Region} Region */

const ROWS = 12;

/** @type {[string, keyof Region, (value: number) => string][]} */
const COLUMNS = [
	["Time", "time_ns", duration],
	["Count", "count", count],
	["Threads", "threads", (threads) => count(Math.round(threads))],
	["Ranks", "ranks", count],
	["Imbalance", "imbalance_ns", duration],
	["Locks", "lock_ns", duration],
	["Overhead", "overhead_ns", duration],
	["On device", "device_ns", duration],
	["Size", "bytes", (bytes) => scaled(bytes, "B")],
];

/** @param {string} title @param {Region[]} all */
function regionsTable(title, all) {
	const rows = all.slice(0, ROWS);
	const columns = COLUMNS.filter(([, key]) => rows.some((row) => row[key]));
	return table(
		[`<${title}`, "<Where", ...columns.map(([name]) => `>${name}`)],
		rows.map((row) => [
			row.name,
			placeLink(row),
			...columns.map(([, key, show]) => (row[key] ? show(Number(row[key])) : "")),
		]),
	);
}

/** @param {import("./types.js").Teams} teams */
function teamsTable(teams) {
	const alive = teams.parallel_ns + teams.serial_ns;
	/** @type {[string, number][]} */
	const parts = [
		["Parallel work", teams.work_ns],
		["Serial", teams.serial_ns],
		["Imbalance", teams.imbalance_ns],
		["Lock waits", teams.lock_ns],
		["Overhead", teams.overhead_ns],
	];
	return table(
		["<", ">", teams.processes > 1 ? `>Over ${teams.processes} processes` : ">"],
		parts.filter(([, ns]) => ns > 0).map(([name, ns]) => [name, percent(ns, alive), duration(ns)]),
	);
}

/** @param {import("./types.js").Summary} summary */
export function regionCards({ openmp, regions = [], nccl_calls: calls = [] }) {
	return [
		openmp && card(`OpenMP, ${Math.round(openmp.threads)} threads`, teamsTable(openmp)),
		regions.length > 0 && card("Regions", regionsTable("Construct", regions)),
		calls.length > 0 && card("NCCL calls", regionsTable("Call", calls)),
	];
}
