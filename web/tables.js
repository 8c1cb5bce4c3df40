// The top-down and bottom-up tables.
import { Slot } from "./api.js";
import { bar, button, fill, h, table } from "./dom.js";
import { count, percent, place, weight } from "./format.js";
import { codeLink } from "./links.js";
import { state } from "./state.js";
import { loadTree, matches, treeControls, treeInputs, treeRemarks } from "./tree.js";

/** @typedef {import("./tree.js").Branch} Branch */
/** @typedef {import("./tree.js").Tree} Tree */

const PAGE = 100;
const MAX_INDENT = 60;

export class TableView {
	/** @param {boolean} isInverted */
	constructor(isInverted) {
		this.isInverted = isInverted;
		this.slot = new Slot("page");
		this.controls = h("div", "controls");
		this.body = h("div", "card calls");
		this.element = h("div", "tables", this.controls, this.slot.element);
		/** @type {Map<Branch, number>} how many children of each open branch are shown */
		this.open = new Map();
		/** @type {Set<Branch>?} while searching, the branches that lead to a match */
		this.wanted = null;
		/** @type {Map<import("./types.js").Code, number>} */
		this.totals = new Map();
		/** @type {Tree?} */
		this.tree = null;
	}

	async update() {
		fill(this.controls, ...treeControls());
		await this.slot.load([treeInputs(), state.search], async (signal) => {
			this.tree = null;
			this.start((this.tree = await loadTree(signal)));
			return [this.body];
		});
		fill(this.controls, ...treeControls(), this.tree && h("span", "faint", treeRemarks(this.tree)));
	}

	leave() {
		this.slot.cancel();
	}

	/** @param {Tree} tree */
	start(tree) {
		const root = this.isInverted ? tree.inverted : tree.root;
		this.open = new Map([[root, PAGE]]);
		this.totals = this.isInverted ? tree.totals() : new Map();
		this.wanted = state.search && !this.isInverted ? new Set() : null;
		const found = this.wanted ? tree.branches.filter((branch) => matches(branch.code)) : [];
		for (const match of found.sort((a, b) => b.total - a.total).slice(0, PAGE)) {
			for (let at = match; at.parent && !this.wanted?.has(at); at = at.parent) {
				this.wanted?.add(at);
				this.open.set(at.parent, PAGE);
			}
		}
		if (!this.isInverted && !this.wanted) this.unfold(root);
		this.show(tree);
	}

	/** Opens a branch, and goes on while one child has most of the time. @param {Branch} branch */
	unfold(branch) {
		for (let at = branch; at.children.length; at = at.children[0]) {
			this.open.set(at, PAGE);
			if (at.children[0].total < at.total * 0.5) break;
		}
	}

	/** @param {Branch} branch */
	childrenOf(branch) {
		const { wanted } = this,
			{ children } = branch;
		if (wanted) {
			const leading = children.filter((child) => wanted.has(child));
			return leading.length || !branch.parent ? leading : children;
		}
		return state.search && !branch.parent
			? children.filter((child) => matches(child.code))
			: children;
	}

	/** @param {Tree} tree @param {Branch} branch @param {number} indent */
	cells(tree, branch, indent) {
		const whole = tree.root.total,
			isOpen = this.open.has(branch);
		const fold = button(
			"",
			() => {
				if (!this.open.delete(branch)) this.unfold(branch);
				this.show(tree);
			},
			{
				className: "name",
				ariaLabel: "Unfold",
				disabled: !branch.children.length,
				ariaExpanded: branch.children.length ? String(isOpen) : null,
			},
		);
		const name = h(
			"span",
			matches(branch.code) ? "branch found" : "branch",
			fold,
			codeLink({ ...branch.code, line: null }),
		);
		name.style.paddingLeft = `${Math.min(indent, MAX_INDENT) * 8}px`;
		const second = !this.isInverted
			? branch.self
			: indent
				? 0
				: (this.totals.get(branch.code) ?? 0);
		return [
			weight(branch.total),
			percent(branch.total, whole),
			bar(branch.total / whole, state.metric === "gpu" ? "gpu" : "running"),
			second ? weight(second) : "",
			name,
			h("span", "faint where", place(branch.code)),
		];
	}

	/** @param {Tree} tree */
	show(tree) {
		/** @type {import("./dom.js").Child[][]} */
		const rows = [];
		/** @param {Branch} branch @param {number} indent */
		const add = (branch, indent) => {
			const children = this.childrenOf(branch),
				shown = this.open.get(branch) ?? 0;
			for (const child of children.slice(0, shown)) {
				rows.push(this.cells(tree, child, indent));
				if (this.open.has(child)) add(child, indent + 1);
			}
			if (children.length <= shown) return;
			rows.push([
				"",
				"",
				"",
				"",
				button(`${count(children.length - shown)} more`, () => {
					this.open.set(branch, shown + 5 * PAGE);
					this.show(tree);
				}),
				"",
			]);
		};
		add(this.isInverted ? tree.inverted : tree.root, 0);
		const titles = this.isInverted
			? [">Self", ">", "", ">Total", "<Function, and under it its callers", ""]
			: [">Total", ">", "", ">Self", "<Function, and under it its callees", ""];
		fill(
			this.body,
			rows.length ? table(titles, rows) : h("p", "faint", "No function matches the search."),
		);
	}
}
