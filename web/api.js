// Asks the server; or, in a saved report, looks among the answers that it holds.
import { fill, h, notice } from "./dom.js";
import { onChange, parseRange, state } from "./state.js";

/** @typedef {Record<string, string | number>} Query */

/** The views weigh code by its "_ns" keys, where a counted recording has "_count". @param {string} text */
function parse(text) {
	if (!text.includes('"self_count"')) return JSON.parse(text);
	return JSON.parse(text, (_, value) => {
		if (value?.self_count !== undefined)
			for (const name of ["self", "total", "callee", "omitted"])
				value[`${name}_ns`] = value[`${name}_count`];
		return value;
	});
}

/** @type {Record<string, unknown>?} */
const saved = parse(document.getElementById("answers")?.textContent ?? "null");

export const isSaved = saved !== null;

/** @param {string} route @param {Query} query @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function ask(route, query = {}, signal = undefined) {
	if (saved) {
		const id = route === "listing" && (query.id ?? saved[`id:${query.name}`]);
		const answer = saved[`${route}:${id || (query.name ?? query.metric ?? "")}`];
		if (answer) return answer;
		throw new Error("A saved report holds only the hottest code; `warpline view` has it all.");
	}
	const pairs = Object.entries(query).map(([key, value]) => [key, String(value)]);
	const response = await fetch(`api/${route}?${new URLSearchParams(pairs)}`, { signal }).catch(
		(error) => {
			throw signal?.aborted ? error : new Error("`warpline view` no longer answers.");
		},
	);
	if (!response.ok) throw new Error(await response.text());
	return parse(await response.text());
}

/** @returns {Query} */
function selection() {
	const range = parseRange(state.time);
	return range ? { from: range[0], to: range[1] } : {};
}

const KEPT_ANSWERS = 8;

/** @type {Map<string, unknown>} */
const kept = new Map();

/** As ask(), for a scan of the selected time. @type {typeof ask} */
export async function analyse(route, query = {}, signal = undefined) {
	const key = JSON.stringify([route, query, state.time]);
	const answer = kept.get(key) ?? (await ask(route, { ...query, ...selection() }, signal));
	kept.delete(key);
	kept.set(key, answer);
	if (kept.size > KEPT_ANSWERS) kept.delete([...kept.keys()][0]);
	return answer;
}

/** @type {{time: string, stop: AbortController, answer: Promise<import("./types.js").Summary>}?} */
let summarising = null;

/**
 * Several views need the summary, so its scan goes on until the selection changes.
 * @returns {Promise<import("./types.js").Summary>}
 */
export function summarise() {
	if (summarising?.time === state.time) return summarising.answer;
	const stop = new AbortController();
	const answer = analyse("summary", {}, stop.signal);
	summarising = { time: state.time, stop, answer };
	answer.catch(() => {
		if (summarising?.stop === stop) summarising = null;
	});
	return answer;
}

onChange(() => {
	if (!summarising || summarising.time === state.time) return;
	summarising.stop.abort();
	summarising = null;
});

/** An element whose content takes time to load. A newer load cancels the last. */
export class Slot {
	/** @param {string} className */
	constructor(className) {
		this.element = h("div", className);
		this.loading = new AbortController();
		/** @type {string?} */
		this.key = null;
	}

	/**
	 * @param {unknown[]} inputs nothing is done while these stay the same
	 * @param {(signal: AbortSignal) => Promise<import("./dom.js").Child[]>} make
	 * @returns {Promise<boolean>} whether new content is in place
	 */
	async load(inputs, make) {
		if (this.key === JSON.stringify(inputs)) return false;
		this.cancel();
		this.key = JSON.stringify(inputs);
		const { signal } = this.loading;
		this.element.ariaBusy = "true";
		const content = await make(signal).catch((error) => [notice(error.message)]);
		if (signal.aborted) return false;
		fill(this.element, ...content);
		this.element.ariaBusy = "false";
		return true;
	}

	cancel() {
		if (this.element.ariaBusy === "true") this.key = null;
		this.loading.abort();
		this.loading = new AbortController();
	}
}
