// The summary's tables of the critical path, and of what an idle GPU waited for.
import { bar, card, h, table } from "./dom.js";
import { duration, percent } from "./format.js";
import { codeLink, link, placeLink } from "./links.js";

/** @typedef {import("./types.js").Blame} Blame */

const ROWS = 8;

/** @param {Blame} row */
function titleOf({ kind, name }) {
	if (kind === "kernel") return codeLink({ name, role: "kernel" }, `${name} [GPU]`);
	const title = { wait: `[waiting: ${name}]`, wake_up: `[waking up: ${name}]` }[kind];
	return h("span", { className: "code", title: name }, title ?? name);
}

/** @param {Blame[]} rows @param {number} whole @param {boolean} namesProcesses */
function blameTable(rows, whole, namesProcesses) {
	return table(
		["<What", ">Time", ">Share", "", "<Where", "<"],
		rows
			.filter((row, i) => i < ROWS && (!i || row.time_ns > whole / 200))
			.map((row) => [
				titleOf(row),
				duration(row.time_ns),
				percent(row.time_ns, whole),
				bar(row.time_ns / whole, "critical"),
				placeLink(row),
				namesProcesses && row.pid
					? h("span", "faint", row.rank === null ? `pid ${row.pid}` : `rank ${row.rank}`)
					: "",
			]),
	);
}

/** @param {import("./types.js").Summary} summary */
export function blameCards({ critical_path: path, gpu_gaps: gaps, wall_ns, process_count }) {
	const idle = (gaps ?? []).reduce((sum, row) => sum + row.time_ns, 0);
	return [
		path?.length
			? card(
					"On the critical path",
					blameTable(path, wall_ns, process_count > 1),
					h("div", "actions", link("Follow it on the timeline", { view: "timeline", path: "1" })),
				)
			: null,
		gaps && idle > wall_ns / 100
			? card(
					`What the GPU waited for (${duration(idle)})`,
					blameTable(gaps, idle, process_count > 1),
				)
			: null,
	];
}
