// Links from one view to another.
import { h } from "./dom.js";
import { place, unscoped, weight } from "./format.js";
import { address, go } from "./state.js";

/** @typedef {import("./types.js").Code} Code */
/** @typedef {import("./state.js").Change} Change */

/** @param {string} text @param {Change} change */
export function link(text, change, className = "") {
	const anchor = h("a", { href: address(change), title: text, className }, text);
	anchor.onclick = (event) => {
		anchor.href = address(change);
		event.stopPropagation();
		if (event.ctrlKey || event.metaKey || event.shiftKey) return;
		event.preventDefault();
		go(change);
	};
	return anchor;
}

/** Where to read more about a function or kernel; null if nowhere. @param {Code} code @returns {Change?} */
export function pageOf(code) {
	if (!code.name || code.role === "marker" || code.role === "device") return null;
	if (code.role === "kernel") return { view: "kernels", kernel: code.name };
	if (code.name.startsWith("[")) return null;
	return {
		view: "source",
		function: code.name,
		id: `${code.id ?? ""}`,
		line: `${code.line ?? ""}`,
	};
}

/** @param {Code} code */
export function codeLink(code, text = code.name ?? "") {
	const change = pageOf(code);
	return change ? link(text, change, "code") : h("span", { className: "code", title: text }, text);
}

/** @param {import("./types.js").Place} where */
export function placeLink(where) {
	const code = { name: where.function, file: where.file, line: where.line };
	return where.function && codeLink(code, `${where.function} ${place(code)}`.trim());
}

/** A line of the list beside a page. @param {string} name @param {number} ns @param {Change} change @param {boolean} isChosen */
export function entry(name, ns, change, isChosen) {
	const anchor = Object.assign(link(unscoped(name), change, "code"), { title: name });
	return h(
		"div",
		isChosen ? "entry chosen" : "entry",
		anchor,
		h("span", "faint", ns === null ? "" : weight(ns)),
	);
}
