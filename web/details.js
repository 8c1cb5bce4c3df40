// The panel under the timeline: the chosen event, or else what the selected time holds.
import { Slot, ask, summarise } from "./api.js";
import { button, facts, fill, h, table } from "./dom.js";
import { count, duration, instant, place, quantity, scaled } from "./format.js";
import { codeLink, link } from "./links.js";
import { around, go, pair, parsePair, parseRange, state } from "./state.js";
import { functionsTable, kernelsTable, splitChart } from "./summary.js";

/** @typedef {import("./types.js").Happening} Happening */
/** @typedef {import("./types.js").Link} Link */
/** @typedef {import("./dom.js").Child} Child */

/** @param {Happening} event @param {import("./types.js").Lane} lane */
function titleOf(event, lane) {
	if (event.kind === "counter") return `${lane.name}: ${quantity(event.value ?? 0, lane.unit)}`;
	return (event.kind === "sample" ? event.stack[0]?.name : event.name) ?? event.kind;
}

/**
 * A tooltip. `depth` picks a frame of a sample, from the root; -1 for the innermost few.
 * @param {Happening} event @param {import("./types.js").Lane} lane @param {number} depth
 * @returns {Child[]}
 */
export function describe(event, lane, depth) {
	if (event.kind !== "sample") {
		const size = event.bytes ? `, ${scaled(event.bytes, "B")}` : "";
		return [
			h("b", {}, titleOf(event, lane).slice(0, 300)),
			`${event.kind}, ${duration(event.end_ns - event.start_ns)}${size}`,
		];
	}
	const frames =
		depth < 0 ? event.stack.slice(0, 6) : event.stack.toReversed().slice(depth, depth + 1);
	return frames.map((frame, i) =>
		h(i ? "div" : "b", {}, `${frame.name?.slice(0, 200)} `, h("span", "faint", place(frame))),
	);
}

/** @param {Happening} event @returns {[string, Child][]} */
function attributesOf(event) {
	const all = new Map(event.attributes?.toReversed());
	for (const name of ["block", "grid"]) {
		const keys = ["x", "y", "z"].map((axis) => `${name}_${axis}`);
		if (!keys.every((key) => all.has(key))) continue;
		all.set(name, keys.map((key) => all.get(key)).join(" × "));
		for (const key of keys) all.delete(key);
	}
	return [...all].map(([key, value]) => [
		key.replaceAll("_", " "),
		typeof value === "number" && !/_[pt]id$/.test(key) ? count(value) : `${value}`,
	]);
}

/** @param {Link} other @param {Happening} event @param {import("./types.js").Recording} recording */
function linkRow(other, event, recording) {
	const words = {
		launch: ["launched by", "launched"],
		sync: ["waited for", "awaited by"],
		stream_wait: ["waited for", "held up"],
		event: ["marks the end of", "marked by"],
		message: ["received from", "sent to"],
		collective: ["waited for", "held up"],
		flow: ["follows", "leads to"],
		wake: ["woken by", "woke"],
		start: ["started by", "started"],
	}[other.link] ?? ["after", "before"];
	const zoom = around(
		Math.min(other.start_ns, event.start_ns),
		Math.max(other.end_ns, event.end_ns),
	);
	const inside = Math.min(other.start_ns + 1, other.end_ns);
	const { kind, process, tid } = recording.lanes[other.lane];
	const thread = recording.threads.find((each) => each.process === process && each.tid === tid);
	const name = kind === "waits" ? `${thread?.name ?? "thread"}, tid ${tid}` : other.name;
	return [
		words[other.before ? 0 : 1] + (other.inferred ? " (inferred)" : ""),
		link(name ?? other.kind, { event: pair(other.lane, inside), zoom }, "code"),
	];
}

export class Details {
	/** @param {import("./types.js").Recording} recording @param {() => void} onNews */
	constructor(recording, onNews) {
		this.recording = recording;
		this.onNews = onNews;
		this.slot = new Slot("details");
		/** @type {Happening?} */
		this.event = null;
		/** @type {Link[]} */
		this.links = [];
	}

	update() {
		const chosen = parsePair(state.event);
		this.slot.element.hidden = !chosen && !parseRange(state.time);
		this.slot.load([state.event || state.time], async (signal) => {
			this.event = null;
			this.links = [];
			if (chosen) return this.showEvent({ lane: chosen[0], time: chosen[1] }, signal);
			return this.slot.element.hidden ? [] : this.showSelection();
		});
	}

	async showSelection() {
		const summary = await summarise();
		return [
			h(
				"section",
				{},
				h("h2", {}, `The selected ${duration(summary.wall_ns)}`),
				splitChart(summary),
			),
			summary.functions.length > 0 && h("section", {}, functionsTable(summary, true)),
			summary.kernels.length > 0 && h("section", {}, kernelsTable(summary.kernels, true)),
		];
	}

	/** @param {import("./api.js").Query} query @param {AbortSignal} signal */
	async showEvent(query, signal) {
		/** @type {Happening?} */
		const event = (await ask("event", query, signal)).event;
		if (!event) throw new Error("No event is at that place.");
		this.event = event;
		this.onNews();
		const linked = h("div", "links");
		if (event.name !== undefined) this.showLinks(linked, event, query, signal);

		const length = event.end_ns - event.start_ns,
			title = titleOf(event, this.recording.lanes[event.lane]);
		const frames = event.stack.map((frame) => [
			codeLink(frame),
			h("span", "faint", place(frame) + (frame.inlined ? " (inlined)" : "")),
		]);
		return [
			h(
				"section",
				{},
				h("h2", { title }, title),
				h(
					"div",
					"actions",
					button("Zoom to it", () => go({ zoom: around(event.start_ns, event.end_ns, 0.5) })),
					length > 0 &&
						button("Select its time", () =>
							go({ time: pair(event.start_ns, event.end_ns), event: "" }),
						),
					event.kind === "kernel" &&
						button("Kernel page", () => go({ view: "kernels", kernel: event.name ?? "" })),
					button("Close", () => go({ event: "" })),
				),
				facts([
					["kind", event.kind],
					[event.kind === "sample" ? "CPU time" : "duration", duration(length)],
					["start", instant(event.start_ns)],
					["after its launch", event.launch_ns ? duration(event.start_ns - event.launch_ns) : ""],
					["size", event.bytes ? scaled(event.bytes, "B") : ""],
					[
						"rate",
						event.bytes && event.kind === "copy" && length
							? scaled((event.bytes / length) * 1e9, "B/s")
							: "",
					],
					...attributesOf(event),
				]),
				linked,
			),
			frames.length > 0 &&
				h("section", "stack", table([event.launch_ns ? "<Launched from" : "<Stack", "<"], frames)),
		];
	}

	/** @param {HTMLElement} element @param {Happening} event @param {import("./api.js").Query} query @param {AbortSignal} signal */
	async showLinks(element, event, query, signal) {
		/** @type {{count: number, links: Link[]}?} */
		const found = await ask("links", query, signal).catch(() => null);
		if (!found?.links.length || signal.aborted) return;
		this.links = found.links;
		const more = found.count - found.links.length;
		fill(
			element,
			table(
				["Linked", "<"],
				found.links.map((other) => linkRow(other, event, this.recording)),
			),
			more > 0 && h("p", "faint", `and ${count(more)} more`),
		);
		this.onNews();
	}
}
