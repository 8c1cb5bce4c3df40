// The kernel page: what limits one GPU kernel.
import { Slot, analyse, summarise } from "./api.js";
import { bar, card, facts, h, notice, svg, table } from "./dom.js";
import { count, counted, duration, percent, place, scaled } from "./format.js";
import { entry, link } from "./links.js";
import { state } from "./state.js";
import { figure, findingsList, notesList } from "./summary.js";

/** @typedef {import("./types.js").Kernel} Kernel */

const PLOT = { left: 84, right: 500, top: 22, bottom: 240 };

/** A logarithmic axis over whole powers of ten. @param {number[]} values @param {number} from @param {number} to */
function axis(values, from, to) {
	const low = Math.floor(Math.log10(Math.min(...values)) - 0.2);
	const high = Math.ceil(Math.log10(Math.max(...values)) + 0.2);
	const step = Math.ceil((high - low) / 7);
	return {
		least: 10 ** low,
		most: 10 ** high,
		ticks: Array.from(
			{ length: Math.floor((high - low) / step) + 1 },
			(_, i) => 10 ** (low + i * step),
		),
		at: (/** @type {number} */ value) =>
			from + ((Math.log10(value) - low) / (high - low)) * (to - from),
	};
}

/** @param {import("./types.js").Roofline} roofline */
function rooflinePlot({
	flops_per_byte: intensity,
	flops_per_s: rate,
	peak_flops_per_s: peak,
	peak_bytes_per_s: bandwidth,
	roof_flops_per_s: roof,
	precision,
}) {
	const { left, right, top, bottom } = PLOT,
		ridge = peak / bandwidth;
	const x = axis([intensity, ridge / 10, ridge * 4], left, right);
	const y = axis([rate, x.least * bandwidth * 2, peak], bottom, top);
	/** @param {string} text @param {number} atX @param {number} atY @param {string} anchor */
	const label = (text, atX, atY, anchor, className = "") =>
		svg("text", { x: atX, y: atY, "text-anchor": anchor, class: className }, text);
	const start = Math.max(x.least, y.least / bandwidth);
	const corners = [
		[start, start * bandwidth],
		[ridge, peak],
		[x.most, peak],
	];
	const [pointX, pointY] = [x.at(intensity), y.at(rate)],
		isLeft = pointX < (left + right) / 2;
	return svg(
		"svg",
		{ viewBox: "0 0 520 280", class: "roofline", role: "img", "aria-label": "Roofline" },
		...x.ticks.flatMap((tick) => [
			svg("path", { d: `M${x.at(tick)} ${top}V${bottom}`, class: "grid" }),
			label(String(Number(tick.toPrecision(1))), x.at(tick), bottom + 15, "middle"),
		]),
		...y.ticks.flatMap((tick) => [
			svg("path", { d: `M${left} ${y.at(tick)}H${right}`, class: "grid" }),
			label(scaled(tick, "FLOP/s").replace(/\.0+/, ""), left - 6, y.at(tick) + 4, "end"),
		]),
		svg("polyline", {
			class: "roof",
			points: corners.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" "),
		}),
		label(
			`${precision} peak ${scaled(peak, "FLOP/s")}`,
			right - 4,
			y.at(peak) - 7,
			"end",
			"strong",
		),
		label(
			`memory ${scaled(bandwidth, "B/s")}`,
			x.at(ridge / 2) - 10,
			y.at(peak / 2) - 2,
			"end",
			"strong",
		),
		svg("path", { d: `M${pointX} ${pointY}V${y.at(roof)}`, class: "headroom" }),
		svg("circle", { cx: pointX, cy: pointY, r: 5 }),
		label(
			`${scaled(rate, "FLOP/s")}, ${percent(rate, roof)} of its roof`,
			pointX + (isLeft ? 10 : -10),
			pointY + 14,
			isLeft ? "start" : "end",
			"strong",
		),
		label("operations per byte of device memory", (left + right) / 2, bottom + 34, "middle"),
	);
}

/** @param {[string, number | null | undefined][]} shares */
function shareBars(shares) {
	const rows = shares.flatMap(([name, share]) =>
		typeof share === "number" ? [[name, percent(share), bar(share, "gpu")]] : [],
	);
	return rows.length > 0 && h("div", "shares", table(["", ">", ""], rows));
}

/** @param {Kernel} kernel */
function page(kernel) {
	const { launch, occupancy, throughput, roofline, stalls, lines, findings, missing } = kernel;
	const used = shareBars([
		["Compute", throughput?.compute],
		["Memory", throughput?.memory],
		["Device memory", throughput?.dram],
		["L2 cache", throughput?.l2],
		["L1 cache", throughput?.l1],
	]);
	const hits = shareBars([
		["L1 hits", throughput?.l1_hits],
		["L2 hits", throughput?.l2_hits],
	]);
	const canPlot =
		roofline &&
		[
			roofline.flops_per_byte,
			roofline.flops_per_s,
			roofline.peak_flops_per_s,
			roofline.peak_bytes_per_s,
		].every((value) => value > 0);
	const isEmulated = kernel.instruction_set === "PTX";
	const sourceOf = (/** @type {number?} */ line) => ({
		view: "source",
		function: kernel.name,
		id: "gpu",
		line: `${line ?? ""}`,
	});
	return [
		h("h1", { className: "code", title: kernel.name }, kernel.name),
		h(
			"div",
			"actions",
			link(`Source and instructions ${place(kernel)}`, sourceOf(null)),
			link("On the timeline", { view: "timeline", search: kernel.name }),
		),
		h(
			"div",
			"figures",
			isEmulated && figure(count(kernel.launches), "emulated launches; counts are of PTX"),
			!isEmulated &&
				figure(
					duration(kernel.total_ns),
					counted(kernel.timed_launches, "launch", "launches") +
						(kernel.launches > kernel.timed_launches
							? `, and ${count(kernel.launches - kernel.timed_launches)} replayed`
							: ""),
				),
			!isEmulated &&
				figure(
					duration(kernel.mean_ns),
					`mean; ${duration(kernel.min_ns)} to ${duration(kernel.max_ns)}`,
				),
			kernel.limit?.kind && figure(kernel.limit.kind.replace("_", " "), "limits it"),
		),
		kernel.limit?.text && h("p", "verdict", kernel.limit.text),
		state.time &&
			lines.length > 0 &&
			h("p", "verdict faint", "Stalls and counts have no time, so they are of the whole run."),
		findings.length > 0 &&
			card(
				"What to fix first",
				findingsList(
					findings.map((finding) => ({ ...finding, function: finding.line ? kernel.name : null })),
					"gpu",
				),
			),
		h(
			"div",
			"grid",
			canPlot && card("Roofline", rooflinePlot(roofline)),
			stalls.length > 0 &&
				card(
					"Why its warps waited",
					h(
						"div",
						"shares stalls",
						table(
							["", ">", ""],
							stalls
								.slice(0, 8)
								.map(({ reason, text, share }) => [
									h("span", {}, reason.replaceAll("_", " "), h("small", "faint", text)),
									percent(share),
									bar(share, "calls"),
								]),
						),
					),
				),
			(used || hits) && card("Share of the peak, and hit rates", used, hits),
			launch &&
				card(
					"Launch",
					facts([
						["grid", launch.grid.join(" × ")],
						["block", launch.block.join(" × ")],
						["registers", launch.registers ? count(launch.registers) : ""],
						["shared memory", scaled(launch.shared_bytes, "B")],
						["local memory", launch.local_bytes ? scaled(launch.local_bytes, "B") : "not reported"],
						["other shapes", launch.shapes > 1 && count(launch.shapes - 1)],
						["occupancy bound by", occupancy?.bound_by?.replace("_", " ")],
						["GPU", kernel.gpu],
					]),
					shareBars([
						["Occupancy possible", occupancy?.theoretical],
						["Occupancy achieved", occupancy?.achieved],
					]),
				),
			lines.length > 0 &&
				card(
					kernel.samples ? "Hottest lines" : "Lines that ran most instructions",
					h(
						"div",
						"shares",
						table(
							["", ">", ""],
							lines.map((line) => [
								link(place(line) || "no line", sourceOf(line.line), "code"),
								percent(line.share),
								bar(line.share, "gpu"),
							]),
						),
					),
				),
		),
		missing.length > 0 && card("Not measured", notesList(missing)),
	];
}

export class KernelsView {
	list = new Slot("list");
	slot = new Slot("page kernel");
	element = h("div", "beside", this.list.element, this.slot.element);

	update() {
		this.list.load([state.time, state.kernel], async () => [
			h("h2", {}, "Kernels, by time"),
			...(await summarise()).kernels.map(({ name, total_ns }, i) =>
				entry(name, total_ns, { kernel: name }, state.kernel ? name === state.kernel : !i),
			),
		]);
		this.slot.load([state.time, state.kernel], async (signal) => {
			const name = state.kernel || (await summarise()).kernels[0]?.name;
			return name
				? page(await analyse("kernel", { name }, signal))
				: [notice("No kernel ran in this time.")];
		});
	}

	leave() {
		this.list.cancel();
		this.slot.cancel();
	}
}
