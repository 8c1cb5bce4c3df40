// The flame graph. It grows upwards, so kernels sit on the code that launched them; inverted, it
// hangs from the innermost functions.
import { Slot } from "./api.js";
import { colour, perFrame, prepare, writeName } from "./canvas.js";
import { fill, h, hideTip, showTip } from "./dom.js";
import { percent, place, weight } from "./format.js";
import { codeLink, pageOf } from "./links.js";
import { go, state } from "./state.js";
import { loadTree, matches, switchFor, treeControls, treeInputs, treeRemarks } from "./tree.js";
import { Twins, compareControls, isComparing } from "./twins.js";

/** @typedef {import("./tree.js").Branch} Branch */
/** @typedef {{branch: Branch, depth: number, x: number, width: number}} Box */

const LINE = 18;
const LEAST_WIDTH = 0.7;

/** Modules take the tints in turn, so neighbours seldom share one. @type {Map<unknown, string>} */
const moduleTints = new Map();

/** Code takes its colour from its module. @param {import("./types.js").Code} code */
function colourOf(code) {
	if (state.search) return colour(matches(code) ? "match" : "unmatched");
	const byRole = { kernel: "tint-c", device: "tint-C", marker: "tint-S" }[code.role ?? ""];
	if (byRole) return colour(byRole);
	const tint = moduleTints.get(code.module) ?? `tint-${"afbhed"[moduleTints.size % 6]}`;
	moduleTints.set(code.module, tint);
	return colour(tint);
}

/** @param {Branch} branch */
function focusOn(branch) {
	const positions = [];
	for (let at = branch; at.parent; at = at.parent)
		positions.unshift(at.parent.children.indexOf(at));
	// Most steps go to the heaviest child, and are written as one run.
	return positions.join(".").replace(/\b0(\.0\b){3,}/g, (run) => `0x${(run.length + 1) / 2}`);
}

/** @param {Branch} root */
function focused(root) {
	let branch = root;
	for (const step of state.focus.split(".").filter(Boolean)) {
		const [position, times = 1] = step.split("x").map(Number);
		for (let i = 0; i < times && branch.children[position]; i++) branch = branch.children[position];
	}
	return branch;
}

/** @param {Branch} focus @param {number} width */
function boxesOf(focus, width) {
	const path = [];
	for (let at = /** @type {Branch?} */ (focus); at; at = at.parent) path.unshift(at);
	/** @type {Box[]} */
	const boxes = path.map((branch, depth) => ({ branch, depth, x: 0, width }));
	for (let i = boxes.length - 1; i < boxes.length; i++) {
		let { x } = boxes[i];
		for (const branch of boxes[i].branch.children) {
			const box = {
				branch,
				depth: boxes[i].depth + 1,
				x,
				width: (branch.total / focus.total) * width,
			};
			if (box.width < LEAST_WIDTH) break;
			boxes.push(box);
			x += box.width;
		}
	}
	return boxes;
}

export class FlameView {
	constructor() {
		/** @type {import("./tree.js").Tree?} */
		this.tree = null;
		/** @type {Twins?} */
		this.twins = null;
		/** @type {Box[]} */
		this.boxes = [];
		this.laidOut = "";
		this.redraw = perFrame(() => this.draw());
		this.slot = new Slot("plot");
		this.controls = h("div", "controls");
		this.canvas = h("canvas");
		this.spacer = h("div");
		this.scroller = h("div", "scroller", this.spacer);
		this.element = h("div", "flame", this.controls, this.slot.element);
		this.scroller.onscroll = this.redraw;
		this.scroller.onpointermove = (event) => this.hover(event);
		this.scroller.onpointerleave = hideTip;
		this.scroller.onclick = (event) => {
			const branch = this.boxAt(event)?.branch;
			const page = branch && (event.ctrlKey || event.metaKey) && pageOf(branch.code);
			if (branch) go(page || { focus: focusOn(branch) });
		};
		new ResizeObserver(this.redraw).observe(this.canvas);
	}

	async update() {
		const loading = this.slot.load([...treeInputs(), state.compare], async (signal) => {
			this.tree = null;
			const tree = await loadTree(signal);
			const twins = isComparing() ? await Twins.load(tree, signal) : null;
			signal.throwIfAborted();
			Object.assign(this, { twins, tree: twins?.shown ?? tree });
			return [this.canvas, this.scroller];
		});
		this.showControls();
		this.redraw();
		if (!(await loading)) return;
		this.laidOut = "";
		this.showControls();
		this.redraw();
	}

	leave() {
		this.slot.cancel();
		this.laidOut = "";
	}

	showControls() {
		const { tree } = this,
			focus = tree && focused(state.inverted ? tree.inverted : tree.root);
		const found = tree && state.search ? tree.timeUnder(matches) : 0;
		fill(
			this.controls,
			...treeControls(),
			switchFor("inverted", "Inverted", "Start from the innermost functions"),
			...compareControls(),
			tree && h("span", "faint", treeRemarks(tree)),
			tree &&
				state.search &&
				h("span", "found", `matches: ${weight(found)}, ${percent(found, tree.root.total)}`),
			focus?.parent && h("span", "focus", codeLink(focus.code), ` ${weight(focus.total)}`),
		);
	}

	/** @param {Box} box */
	yOf(box) {
		const top = state.inverted
			? box.depth * LINE
			: this.spacer.offsetHeight - (box.depth + 1) * LINE;
		return top - this.scroller.scrollTop;
	}

	/** @param {import("./tree.js").Tree} tree */
	layOut(tree) {
		const focus = focused(state.inverted ? tree.inverted : tree.root);
		const { clientWidth: width, clientHeight: height } = this.canvas;
		this.boxes = boxesOf(focus, width);
		const depth = this.boxes.reduce((most, box) => Math.max(most, box.depth), 0);
		this.spacer.style.height = `${Math.max((depth + 2) * LINE, height)}px`;
		// A deep stack's trunk says little, so start where the graph first forks.
		const fork =
			this.boxes.find((box) => box.width < width * 0.9) ?? this.boxes[this.boxes.length - 1];
		const first = this.boxes.find((box) => box.branch === focus && focus.parent) ?? fork;
		this.scroller.scrollTop += this.yOf(first) - (state.inverted ? 4 * LINE : height - 5 * LINE);
	}

	draw() {
		if (!this.tree || !this.canvas.isConnected) return;
		const inputs = JSON.stringify([
			state.focus,
			state.inverted,
			this.canvas.clientWidth,
			this.canvas.clientHeight,
		]);
		if (this.laidOut !== inputs) this.layOut(this.tree);
		this.laidOut = inputs;
		const pen = prepare(this.canvas),
			height = this.canvas.clientHeight;
		const base = this.yOf(this.boxes[0]),
			step = state.inverted ? LINE : -LINE;
		for (const { branch, depth, x, width } of this.boxes) {
			const y = base + depth * step;
			if (y < -LINE || y > height) continue;
			pen.fillStyle =
				this.twins && !state.search ? colour(this.twins.tint(branch)) : colourOf(branch.code);
			pen.fillRect(x, y, width > 2 ? width - 1 : width, LINE - 1);
			pen.fillStyle = colour("on-tint");
			writeName(pen, branch.code.name ?? "", x + 4, y + LINE / 2, width - 7);
		}
	}

	/** @param {MouseEvent} event */
	boxAt(event) {
		const frame = this.canvas.getBoundingClientRect();
		const x = event.clientX - frame.left,
			y = event.clientY - frame.top;
		return this.boxes.find(
			(box) =>
				x >= box.x && x < box.x + box.width && y >= this.yOf(box) && y < this.yOf(box) + LINE,
		);
	}

	/** @param {MouseEvent} event */
	hover(event) {
		const branch = this.boxAt(event)?.branch;
		if (!branch || !this.tree) return hideTip();
		const own = branch.self ? `; self ${weight(branch.self)}` : "";
		return showTip(
			event,
			h("b", {}, branch.code.name?.slice(0, 400)),
			`${weight(branch.total)}, ${percent(branch.total, this.tree.root.total)}${own}`,
			this.twins && h("div", {}, this.twins.describe(branch)),
			h(
				"div",
				"faint",
				[place(branch.code), "click to zoom", pageOf(branch.code) && "Ctrl-click to open"]
					.filter(Boolean)
					.join(" · "),
			),
		);
	}
}
