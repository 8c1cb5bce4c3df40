// Builds elements. Text only ever becomes text nodes, so no name in a recording can be markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} [properties] or just the classes
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
	const element = document.createElement(tag);
	Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
	fill(element, ...children);
	return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
	element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
	const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
	for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
	fill(element, ...children);
	return element;
}

/** @param {string} text @param {() => void} action @param {Record<string, unknown>} [properties] */
export function button(text, action, properties = {}) {
	return h("button", { type: "button", onclick: action, ...properties }, text);
}

/** @param {number} share 0 to 1 @param {string} [colour] a variable of style.css */
export function bar(share, colour = "running") {
	const inside = h("span");
	inside.style.width = `${clamp(share || 0, 0, 1) * 100}%`;
	inside.style.background = `var(--${colour})`;
	return h("span", "bar", inside);
}

/** @param {string} colour a variable of style.css */
export function swatch(colour) {
	const element = h("span", "swatch");
	element.style.background = `var(--${colour})`;
	return element;
}

/** @param {string} title @param {Child[]} children */
export function card(title, ...children) {
	return h("section", "card", h("h2", {}, title), ...children);
}

/**
 * @param {string[]} titles one that starts with ">" heads numbers, and with "<" text that may be cut
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
	const classes = titles.map((title) => ({ ">": "number", "<": "cut" })[title[0]] ?? "");
	const heads = titles.map((title, i) => h("th", classes[i], title.replace(/^[<>]/, "")));
	const body = rows.map((row) => h("tr", {}, ...row.map((cell, i) => h("td", classes[i], cell))));
	return h("table", {}, h("thead", {}, h("tr", {}, ...heads)), h("tbody", {}, ...body));
}

/** Leaves out the pairs that have no value. @param {[string, Child][]} pairs */
export function facts(pairs) {
	const items = pairs.flatMap(([name, value]) =>
		value ? [h("dt", {}, name), h("dd", {}, value)] : [],
	);
	return h("dl", {}, ...items);
}

/** @param {Child[]} children */
export function notice(...children) {
	return h("p", "notice", ...children);
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
	return Math.max(least, Math.min(most, value));
}

const tip = h("div", { className: "tip", hidden: true });

/** @param {{clientX: number, clientY: number}} at @param {Child[]} children */
export function showTip(at, ...children) {
	fill(tip, ...children);
	tip.hidden = false;
	document.body.append(tip);
	const fitsBelow = at.clientY + 20 + tip.offsetHeight < innerHeight;
	tip.style.left = `${clamp(at.clientX + 12, 0, innerWidth - tip.offsetWidth - 8)}px`;
	tip.style.top = `${at.clientY + (fitsBelow ? 18 : -10 - tip.offsetHeight)}px`;
}

export function hideTip() {
	tip.hidden = true;
}

/**
 * Follows the pointer until it is released. It has `moved` once it is a few pixels from its start.
 * @param {PointerEvent} start
 * @param {(event: PointerEvent) => void} onMove
 * @param {(moved: boolean) => void} onEnd
 */
export function drag(start, onMove, onEnd) {
	const listening = new AbortController();
	const options = { signal: listening.signal };
	let moved = false;
	addEventListener(
		"pointermove",
		(event) => {
			moved ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 3;
			if (moved) onMove(event);
		},
		options,
	);
	for (const type of ["pointerup", "pointercancel"]) {
		addEventListener(
			type,
			() => {
				listening.abort();
				onEnd(moved);
			},
			options,
		);
	}
}
