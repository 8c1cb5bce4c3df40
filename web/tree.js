// The call tree, from the callers down or from the innermost functions up.
import { analyse } from "./api.js";
import { button, h } from "./dom.js";
import { weight } from "./format.js";
import { go, state } from "./state.js";

/** @typedef {import("./types.js").Calls} Calls */
/** @typedef {import("./types.js").Code} Code */

export class Branch {
	/** @param {Code} code @param {Branch?} parent */
	constructor(code, parent) {
		this.code = code;
		this.parent = parent;
		this.total = 0;
		this.self = 0;
		/** @type {Branch[]} */
		this.known = [];
		/** @type {[Branch, number][]} of an inverted branch: the calls that it has yet to climb */
		this.pending = [];
	}

	/** Heaviest first. An inverted tree can be far larger, so it grows only where it is looked at. */
	get children() {
		if (!this.pending.length) return this.known;
		/** @type {Map<Code, Branch>} */
		const callers = new Map();
		for (const [call, part] of this.pending.splice(0)) {
			const caller = callers.get(call.code) ?? new Branch(call.code, this);
			callers.set(call.code, caller);
			caller.total += part;
			if (call.parent?.parent) caller.pending.push([call.parent, part]);
		}
		this.known = [...callers.values()].sort((a, b) => b.total - a.total);
		return this.known;
	}
}

/** Whether a call stays inside a module that has no source. @param {Code} caller @param {Code} code */
function isInternal(caller, code) {
	return (
		code.role === "code" &&
		Boolean(code.module) &&
		!code.file &&
		!caller.file &&
		code.module === caller.module
	);
}

export class Tree {
	/** @param {Calls} calls @param {boolean} foldsLibraries */
	constructor(calls, foldsLibraries) {
		this.omitted = calls.omitted_ns;
		this.root = new Branch({ name: "all", role: "marker" }, null);
		/** @type {Branch[]} each after its parent */
		this.branches = [];
		/** @type {Branch[]} */
		const homes = [];
		/** @type {Map<Branch, Map<Code, Branch>>} */
		const byCode = new Map();
		calls.parent.forEach((position, i) => {
			const parent = homes[position] ?? this.root,
				code = calls.functions[calls.function[i]];
			let home = foldsLibraries
				? (isInternal(parent.code, code) && parent) || byCode.get(parent)?.get(code)
				: null;
			if (!home) {
				home = new Branch(code, parent);
				parent.known.push(home);
				this.branches.push(home);
				if (foldsLibraries) byCode.set(parent, (byCode.get(parent) ?? new Map()).set(code, home));
			}
			home.self += calls.self_ns[i];
			homes.push(home);
		});
		for (const branch of [...this.branches.toReversed(), this.root]) {
			branch.total += branch.self;
			branch.known.sort((a, b) => b.total - a.total);
			if (branch.parent) branch.parent.total += branch.total;
		}
		this.inverted = new Branch(this.root.code, null);
		this.inverted.total = this.root.total;
		this.inverted.pending = this.branches
			.filter((each) => each.self > 0)
			.map((each) => [each, each.self]);
	}

	/** The time in and under the functions that pass; recursion counts once. @param {(code: Code) => boolean} test */
	timeUnder(test) {
		const covered = new Set();
		let sum = 0;
		for (const branch of this.branches) {
			const isInside = covered.has(branch.parent);
			if (!isInside && !test(branch.code)) continue;
			covered.add(branch);
			if (!isInside) sum += branch.total;
		}
		return sum;
	}

	/** Each function's time with its callees; recursion counts once. */
	totals() {
		/** @type {Map<Code, number>} */
		const totals = new Map();
		const active = new Set();
		/** @type {(Branch | {leaving: Code})[]} */
		const stack = [this.root];
		for (let next = stack.pop(); next; next = stack.pop()) {
			if (!(next instanceof Branch)) {
				active.delete(next.leaving);
				continue;
			}
			if (!active.has(next.code)) {
				totals.set(next.code, (totals.get(next.code) ?? 0) + next.total);
				active.add(next.code);
				stack.push({ leaving: next.code });
			}
			for (const child of next.known) stack.push(child);
		}
		return totals;
	}
}

/** @param {Code} code */
export function matches(code) {
	return (
		state.search !== "" && (code.name ?? "").toLowerCase().includes(state.search.toLowerCase())
	);
}

/** Those that the recording can tell. @type {Record<string, string>} */
const METRICS = {};

/** Gives the metric to start with. @param {import("./types.js").Recording} recording */
export function offerMetrics({ lanes, counted }) {
	for (const event of counted) METRICS[event] = event;
	if (lanes.some((lane) => lane.kind === "samples"))
		Object.assign(METRICS, { cpu: "CPU time", wall: "Wall time" });
	if (lanes.some((lane) => lane.kind === "stream")) METRICS.gpu = "GPU time";
	return Object.keys(METRICS)[0] ?? "";
}

/** What the tree depends on. */
export function treeInputs() {
	return [state.time, state.metric, state.folded];
}

/** @param {AbortSignal} signal */
export async function loadTree(signal) {
	if (!METRICS[state.metric])
		throw new Error("This recording has no stacks to weigh; see its timeline.");
	const tree = new Tree(
		await analyse("flame", { metric: state.metric }, signal),
		state.folded !== "",
	);
	if (tree.root.total > 0) return tree;
	throw new Error(
		`${state.time ? "The selection" : "This recording"} has no ${METRICS[state.metric]}.`,
	);
}

/** @param {"inverted" | "folded"} key @param {string} text @param {string} title */
export function switchFor(key, text, title) {
	return button(text, () => go({ [key]: state[key] ? "" : "1", focus: "" }), {
		ariaPressed: String(state[key] !== ""),
		title,
	});
}

export function treeControls() {
	const metrics = Object.entries(METRICS).map(([metric, text]) =>
		button(text, () => go({ metric, focus: "" }), { ariaPressed: String(state.metric === metric) }),
	);
	return [
		h("div", "choices", ...metrics),
		switchFor("folded", "Fold libraries", "Hide the calls inside each module that has no source"),
	];
}

/** @param {Tree} tree */
export function treeRemarks(tree) {
	const remarks = [`${weight(tree.root.total)} in all`];
	if (state.metric === "wall") remarks.push("summed over threads; waits have no stack");
	if (tree.omitted)
		remarks.push(`${weight(tree.omitted)} in rare paths lacks callers, shown as […]`);
	return remarks.join("; ");
}
