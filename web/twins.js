// The differential flame graph: finds each call's twin in the other recording's tree.
import { ask } from "./api.js";
import { ratio } from "./changes.js";
import { button, h, swatch } from "./dom.js";
import { weight } from "./format.js";
import { go, state } from "./state.js";
import { groupBy } from "./tracks.js";
import { Tree } from "./tree.js";

/** @typedef {import("./tree.js").Branch} Branch */

/** The other recording's name; empty unless `view --against` gave one. */
export const against = { file: "" };

/** A selected time has no counterpart in another run. */
export function isComparing() {
	return against.file !== "" && state.compare !== "off" && state.time === "";
}

/** Without what a compiler adds to a clone's name. @param {Branch} branch */
function keyOf({ code }) {
	return (code.name ?? "").replace(
		/(?!^)( \[clone |\.(constprop|isra|part|cold|lto_priv|llvm|__uniq|specialized)\b).*/,
		"",
	);
}

/** @param {Branch[]} branches */
function sum(branches) {
	return branches.reduce((total, branch) => total + branch.total, 0);
}

/**
 * Code without a symbol is named after its address, which another build changes. What finds no
 * twin is matched as a whole, so that its callees still can be.
 * @param {Map<string, Branch[]>[]} sides
 */
function poolUnnamed(...sides) {
	const lone = sides.map((side, i) =>
		[...side.keys()].filter((key) => /\+0x[\da-f]+$/.test(key) && !sides[1 - i].has(key)),
	);
	sides.forEach((side, i) => {
		side.set(
			"+0x",
			lone[i].flatMap((key) => side.get(key) ?? []),
		);
		for (const key of lone[i]) side.delete(key);
	});
}

export class Twins {
	/** @param {Tree} shown @param {Tree} other */
	constructor(shown, other) {
		this.shown = shown;
		this.showsBefore = state.compare === "before";
		/** @type {Map<Branch, {own: Branch[], other: Branch[]}>} all calls along a branch's path of names */
		this.known = new Map([
			[shown.root, { own: [shown.root], other: [other.root] }],
			[shown.inverted, { own: [shown.inverted], other: [other.inverted] }],
		]);
	}

	/** @param {Tree} after @param {AbortSignal} signal */
	static async load(after, signal) {
		const calls = await ask("flame", { metric: state.metric, against: 1 }, signal);
		// Links lead into the recording that is shown, where these ids mean other functions.
		for (const code of calls.functions) delete code.id;
		const before = new Tree(calls, state.folded !== "");
		if (!before.root.total) throw new Error(`${against.file} has none of this to compare with.`);
		return state.compare === "before" ? new Twins(before, after) : new Twins(after, before);
	}

	/** @param {Branch} branch */
	pathsOf(branch) {
		const unknown = [];
		for (let at = branch; !this.known.has(at) && at.parent; at = at.parent) unknown.unshift(at);
		for (const each of unknown) {
			const { own = [], other = [] } = (each.parent && this.known.get(each.parent)) ?? {};
			const [mine, theirs] = [own, other].map((parents) =>
				groupBy(
					parents.flatMap((parent) => parent.children),
					keyOf,
				),
			);
			poolUnnamed(mine, theirs);
			for (const [key, siblings] of mine)
				for (const sibling of siblings)
					this.known.set(sibling, { own: siblings, other: theirs.get(key) ?? [] });
		}
		return this.known.get(branch) ?? { own: [], other: [] };
	}

	/** With its callees: before, then after. @param {Branch} branch */
	amounts(branch) {
		const { own, other } = this.pathsOf(branch);
		return this.showsBefore ? [sum(own), sum(other)] : [sum(other), sum(own)];
	}

	/** A variable of style.css: deeper for a greater change. @param {Branch} branch */
	tint(branch) {
		const [before, after] = this.amounts(branch);
		const change = Math.abs(after - before) / Math.max(before, after, 1);
		const step = [0.05, 0.2, 0.5].filter((least) => change >= least).length;
		return step ? `${after > before ? "rise" : "fall"}-${step}` : "level";
	}

	/** @param {Branch} branch */
	describe(branch) {
		const [before, after] = this.amounts(branch);
		return `A ${weight(before)} → B ${weight(after)}, ${ratio(before, after)}`;
	}
}

export function compareControls() {
	if (!against.file) return [];
	if (state.time) return [h("span", "faint", "drop the selection to compare")];
	const choices = [
		["", "B against A", "Widths are this recording's"],
		["before", "A against B", `Widths are those of ${against.file}, so code that is gone shows`],
		["off", "B alone", "Colour by module"],
	].map(([compare, text, title]) =>
		button(text, () => go({ compare, focus: "" }), {
			title,
			ariaPressed: String(state.compare === compare),
		}),
	);
	return [
		h("div", "choices", ...choices),
		isComparing() &&
			h("span", "faint", swatch("rise-3"), "more in B\u2003", swatch("fall-3"), "less in B"),
	];
}
