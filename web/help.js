import { button, h, table } from "./dom.js";

const KEYS = [
	["1 to 9", "Go to a view"],
	["/", "Search; Enter and Shift-Enter step through the timeline's matches"],
	["Wheel, W, S", "Zoom at the pointer"],
	["Drag, A, D, Shift-wheel", "Pan"],
	["Wheel on the names, ↑, ↓", "Scroll the tracks"],
	["Shift-drag, drag on a ruler", "Select a time; every view then shows only that"],
	["Click", "Show an event's details, stack and links"],
	["F, double click", "Zoom to the chosen event, or to the selection"],
	["M", "Select the chosen event's time"],
	["C", "Show or hide the critical path"],
	["0", "Show the whole run"],
	["Esc", "Drop the chosen event, then the search, then the selection"],
	["T", "Light or dark"],
	["?", "This help"],
];

export function helpDialog() {
	const dialog = h(
		"dialog",
		{},
		h("h2", {}, "Keys and mouse"),
		table(
			["", ""],
			KEYS.map(([keys, action]) => [h("b", {}, keys), action]),
		),
		h(
			"p",
			"faint",
			"The address holds the view: Back undoes a step, and a link shows what you see.",
		),
	);
	dialog.append(button("Close", () => dialog.close()));
	return dialog;
}
