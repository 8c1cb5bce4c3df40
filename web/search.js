// The search box. Every view marks its matches; the timeline also counts them and steps through.
import { Slot, ask, isSaved } from "./api.js";
import { button, h } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { adjust, around, go, pair, parseRange, state } from "./state.js";

const SEARCHED = ["timeline", "flame", "top-down", "bottom-up"];

export class Search {
	/** @param {import("./types.js").Recording} recording */
	constructor(recording) {
		this.recording = recording;
		/** @type {import("./types.js").Hit?} */
		this.hit = null;
		this.found = new Slot("found-count");
		this.input = h("input", {
			type: "search",
			placeholder: "Search  /",
			ariaLabel: "Search",
			spellcheck: false,
		});
		this.element = h("div", "search", this.found.element, this.input);
		this.input.oninput = () => {
			const search = this.input.value;
			if (this.applies) adjust({ search });
			else go({ search, view: isSaved ? "flame" : "timeline" });
		};
		this.input.onkeydown = (event) => {
			if (event.key === "Enter") this.step(event.shiftKey ? "previous" : "next");
			if (event.key === "Escape") this.input.blur();
		};
	}

	get applies() {
		return SEARCHED.includes(state.view) && !(isSaved && state.view === "timeline");
	}

	get steps() {
		return this.applies && state.view === "timeline" && state.search !== "";
	}

	update() {
		if (this.input.value !== state.search) this.input.value = state.search;
		this.found.load([this.steps && state.search], async (signal) => {
			this.hit = null;
			return this.steps ? this.describe(await ask("find", { search: state.search }, signal)) : [];
		});
	}

	/** @param {import("./types.js").Found} found */
	describe({ spans, spans_ns, samples, samples_ns }) {
		const parts = [
			spans && `${counted(spans, "span")}, ${duration(spans_ns)}`,
			samples && `${counted(samples, "sample")}, ${duration(samples_ns)}`,
		].filter(Boolean);
		if (!parts.length) return ["no match"];
		return [
			h("span", {}, (this.hit ? `${count(this.hit.position)} of ` : "") + parts.join("; ")),
			button("‹", () => this.step("previous"), { ariaLabel: "Previous match" }),
			button("›", () => this.step("next"), { ariaLabel: "Next match" }),
		];
	}

	/** @param {"next" | "previous"} way */
	step(way) {
		if (!this.steps) return;
		this.found.cancel();
		this.found.key = null;
		this.found.load([state.search], async (signal) => {
			const after = this.hit && { time: this.hit.start_ns, lane: this.hit.lane };
			const found = await ask("find", { search: state.search, ...after }, signal);
			this.hit = found[way];
			if (this.hit) this.show(this.hit);
			return this.describe(found);
		});
	}

	/** Moves the window only if the match would be out of sight, or too small to see. @param {import("./types.js").Hit} hit */
	show({ lane, start_ns: start, end_ns: end }) {
		const [from, to] = parseRange(state.zoom) ?? [
			this.recording.dropped_ns,
			this.recording.wall_ns,
		];
		const isPlain = start >= from && end <= to && end - start > (to - from) / 200;
		go({
			event: pair(lane, Math.min(start + 1, end)),
			zoom: isPlain ? state.zoom : around(start, end, 5),
		});
	}
}
