// What is shown. It lives in the address's fragment, so Back works and a link can be shared.

/** @typedef {import("./types.js").Range} Range */

const DEFAULTS = {
	view: "", // until the recording is known
	zoom: "", // a range: the timeline's window
	time: "", // a range: the selection, which filters every view
	mark: "", // a range: where a finding is
	search: "",
	event: "", // a lane and a time, as a range
	pinned: "", // keys of tracks, with commas
	toggled: "", // keys of the tracks that are not folded as they start out
	metric: "", // until the recording is known
	inverted: "",
	folded: "", // whether libraries are
	focus: "", // positions of functions, from the flame graph's root
	function: "",
	id: "", // tells functions of one name apart; "gpu" for a kernel
	line: "",
	kernel: "",
	path: "", // whether the timeline shows the critical path
	compare: "", // in the flame graph: "before" for the other recording's widths, or "off"
};

/** @typedef {typeof DEFAULTS} State */
/** @typedef {Partial<State>} Change */

/** @returns {State} */
function fromAddress() {
	const given = new URLSearchParams(location.hash.slice(1));
	const pairs = Object.entries(DEFAULTS).map(([key, value]) => [key, given.get(key) ?? value]);
	return Object.fromEntries(pairs);
}

export const state = fromAddress();

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function onChange(listener) {
	listeners.push(listener);
}

export function announce() {
	for (const listener of listeners) listener();
}

/** The fragment for this state with a change. @param {Change} change */
export function address(change = {}) {
	const pairs = Object.entries({ ...state, ...change }).filter(
		([key, value]) => value !== DEFAULTS[/** @type {keyof State} */ (key)],
	);
	return `#${new URLSearchParams(pairs)}`.replaceAll("%2C", ",");
}

let unsaved = 0;

function save() {
	if (unsaved) history.replaceState(null, "", address());
	clearTimeout(unsaved);
	unsaved = 0;
}

/** A step that Back undoes. @param {Change} change */
export function go(change) {
	save();
	if (address(change) !== address()) history.pushState(null, "", address(change));
	Object.assign(state, change);
	announce();
}

/** Part of a movement. Browsers limit how often an address may change. @param {Change} change */
export function adjust(change) {
	Object.assign(state, change);
	unsaved ||= setTimeout(save, 200);
	announce();
}

addEventListener("popstate", () => {
	clearTimeout(unsaved);
	unsaved = 0;
	Object.assign(state, fromAddress());
	announce();
});

/** @param {string} text @returns {Range?} */
export function parsePair(text) {
	const match = /^(-?\d{1,16})\.\.(-?\d{1,16})$/.exec(text);
	return match && [Number(match[1]), Number(match[2])];
}

/** @param {string} text */
export function parseRange(text) {
	const pair = parsePair(text);
	return pair && pair[0] < pair[1] ? pair : null;
}

/** @param {number} first @param {number} second */
export function pair(first, second) {
	return `${Math.round(first)}..${Math.round(second)}`;
}

/** The window that shows a stretch with room on both sides. @param {number} from @param {number} to */
export function around(from, to, room = 0.15) {
	const margin = Math.max((to - from) * room, 50);
	return pair(from - margin, to + margin);
}

/** @param {string} list with commas @param {string} key */
export function toggle(list, key) {
	const keys = new Set(list.split(",").filter(Boolean));
	if (!keys.delete(key)) keys.add(key);
	return [...keys].join(",");
}
