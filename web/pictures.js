// Keeps the last picture of each row, and asks for new ones: at once and quickly while the view
// moves, then exactly when it rests.
import { ask } from "./api.js";

/** @typedef {import("./types.js").Picture} Picture */
/** @typedef {"lanes" | "stacks" | "activity" | "families"} Part */

const REST_MS = 120;
const KEPT_ROWS = 1000;
export const MAX_WIDTH = 8192;
export const MAX_IDS = 256;

export class Pictures {
	/** @param {() => void} onNews */
	constructor(onNews) {
		this.onNews = onNews;
		/** @type {Map<string, Picture>} */
		this.rows = new Map();
		/** @type {Picture?} */
		this.last = null;
		this.wanted = "";
		this.isAsking = false;
		this.refining = new AbortController();
		this.problem = "";
	}

	/** @param {Part} part @param {number} id */
	of(part, id) {
		return this.rows.get(part + id);
	}

	get isSettled() {
		return !this.isAsking && (this.last?.exact ?? false);
	}

	/** @param {import("./api.js").Query} query */
	want(query) {
		if (this.wanted === JSON.stringify(query)) return;
		this.wanted = JSON.stringify(query);
		this.refining.abort();
		this.refining = new AbortController();
		if (!this.isAsking) this.fetchWanted();
	}

	/** @param {Picture} picture */
	keep(picture) {
		if (this.rows.size > KEPT_ROWS) this.rows.clear();
		for (const part of /** @type {Part[]} */ (["lanes", "stacks", "activity", "families"]))
			for (const id of Object.keys(picture[part])) this.rows.set(part + id, picture);
		this.last = picture;
		this.problem = "";
		this.onNews();
	}

	async fetchWanted() {
		try {
			this.isAsking = true;
			for (let asked = ""; asked !== this.wanted;) {
				asked = this.wanted;
				this.keep(await ask("timeline", JSON.parse(asked)));
			}
			this.isAsking = false;
			if (this.last?.exact) return;
			const { signal } = this.refining;
			await new Promise((resolve) => setTimeout(resolve, REST_MS));
			const exact = await ask("timeline", { ...JSON.parse(this.wanted), exact: 1 }, signal);
			if (!signal.aborted) this.keep(exact);
		} catch (error) {
			if (!(error instanceof Error) || error.name === "AbortError") return;
			this.isAsking = false;
			this.problem = error.message;
			this.onNews();
		}
	}
}
