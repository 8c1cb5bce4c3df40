// What an MPI job adds to the summary.
import { card, h, table } from "./dom.js";
import { count, duration, percent, scaled } from "./format.js";
import { placeLink } from "./links.js";

/** @typedef {import("./types.js").Job} Job */

const ROWS = 8;

/** @param {number?} value @param {string} unit */
function measure(value, unit) {
	if (value === null) return "";
	if (unit === "share") return percent(value);
	if (unit === "count") return String(Number(value.toPrecision(3)));
	return scaled(value, unit.replace("bytes", "B"));
}

/** @param {Job} job */
export function jobVerdict({ verdict, shares, problems }) {
	/** @type {Record<string, string>} */
	const names = { compute: "compute", mpi: "MPI", io: "I/O", gpu: "GPU" };
	const parts = Object.entries(shares)
		.filter(([, share]) => share >= 0.005)
		.map(([key, share]) => `${names[key]} ${percent(share)}`);
	return h(
		"div",
		"job-verdict",
		...problems.map(({ text }) => h("div", { className: "warning", role: "alert" }, `${text}.`)),
		verdict && h("h1", {}, verdict),
		verdict && h("p", "faint", `After start-up: ${parts.join(", ")}`),
	);
}

/** @param {Job["sections"][0]} section */
function sectionCard({ title, metrics, advice }) {
	const rows = metrics
		.filter((metric, i) => !i || (metric.max ?? metric.value) >= 0.0005)
		.map(({ title: name, value, unit, min, max, max_rank: rank }) => {
			const varies = min !== max;
			return [
				name,
				measure(value, unit),
				varies && measure(min, unit),
				varies && measure(max, unit),
				varies && rank !== null && String(rank),
			];
		});
	return card(
		title,
		rows.length > 0 && table(["", ">Mean", ">Min", ">Max", ">On"], rows),
		h("p", "advice", advice),
	);
}

/** @param {Job} job */
export function jobCards({ sections, waits, calls }) {
	const causes = waits.slice(0, ROWS).filter((wait) => wait.waited_ns >= waits[0].waited_ns / 100);
	return [
		h("div", "sections", ...sections.map(sectionCard)),
		causes.length > 0 &&
			card(
				"Who made others wait",
				table(
					[">Others waited", "For rank", "<In", "<Called from", "Kind", "<Longest wait"],
					causes.map((wait) => [
						duration(wait.waited_ns),
						wait.ranks ?? "many",
						placeLink(wait),
						placeLink(wait.called_from),
						wait.kind.replace("_", " "),
						placeLink(wait.waiting_in),
					]),
				),
			),
		calls.length > 0 &&
			card(
				"MPI calls",
				table(
					["Call", "<From", ">Calls", ">Size", ">Waiting", ">Rank min", ">Mean", ">Max", ">On"],
					calls
						.slice(0, ROWS)
						.map((call) => [
							call.name,
							placeLink(call),
							count(call.calls),
							scaled(call.bytes, "B"),
							call.waited_ns !== null &&
								percent(Math.min(call.waited_ns, call.total_ns), call.total_ns),
							duration(call.rank_min_ns),
							duration(call.rank_mean_ns),
							duration(call.rank_max_ns),
							String(call.max_rank ?? ""),
						]),
				),
			),
	];
}
