// The frame around the views.
import { ask, isSaved } from "./api.js";
import { forgetColours } from "./canvas.js";
import { ChangesView } from "./changes.js";
import { button, fill, h, hideTip, notice } from "./dom.js";
import { FlameView } from "./flame.js";
import { counted, counting, duration, instant } from "./format.js";
import { helpDialog } from "./help.js";
import { KernelsView } from "./kernels.js";
import { link } from "./links.js";
import { overview } from "./overview.js";
import { RanksView } from "./ranks.js";
import { Search } from "./search.js";
import { SourceView } from "./source.js";
import { announce, go, onChange, parseRange, state } from "./state.js";
import { SummaryView } from "./summary.js";
import { TableView } from "./tables.js";
import { Timeline } from "./timeline.js";
import { offerMetrics } from "./tree.js";
import { against } from "./twins.js";

/** @typedef {import("./types.js").Recording} Recording */
/** @typedef {{element: HTMLElement, update(): unknown, leave(): void, key?(key: string): boolean}} View */

/** The summary scans every event, so a larger recording opens on its timeline. */
const QUICK_SCAN_EVENTS = 1_000_000;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {boolean} isDark */
function setTheme(isDark) {
	document.documentElement.classList.toggle("dark", isDark);
	forgetColours();
	announce();
}

function switchTheme() {
	setTheme(!document.documentElement.classList.contains("dark"));
}

/** @param {Recording} recording @returns {[string, string, View][]} */
function viewsOf(recording) {
	/** @type {[string, string, View][]} */
	const views = [["summary", "Summary", new SummaryView()]];
	if (recording.against) views.unshift(["changes", "Changes", new ChangesView()]);
	if (recording.lanes.length) views.push(["timeline", "Timeline", new Timeline(recording)]);
	else if (!counting.events.length) return views;
	if (recording.processes.some((process) => process.rank !== null))
		views.push(["ranks", "Ranks", new RanksView()]);
	views.push(
		["flame", "Flame graph", new FlameView()],
		["top-down", "Top-down", new TableView(false)],
		["bottom-up", "Bottom-up", new TableView(true)],
		["source", "Source", new SourceView()],
	);
	if (recording.lanes.some((lane) => lane.kind === "stream"))
		views.push(["kernels", "Kernels", new KernelsView()]);
	return views;
}

/** @param {Recording} recording */
function warnings({
	complete,
	running,
	dropped_ns: dropped,
	lost_events: lost,
	lanes,
	wall_ns,
	narrowed,
	processes_left_out: left,
}) {
	return [
		!lanes.length &&
			!counting.events.length &&
			"This recording is empty: it holds no samples and no events.",
		running &&
			`The recorder is still running; this is what it had written after ${duration(wall_ns)}.${isSaved ? "" : " Reload for more."}`,
		!complete && !running && `This recording is incomplete: it ends after ${duration(wall_ns)}.`,
		dropped > 0 &&
			`The first ${duration(dropped)} were dropped; this is the last ${duration(wall_ns - dropped)}.`,
		narrowed && "This report covers a part of the run; only its timeline shows all the time.",
		left
			? `This report's timeline leaves out the ${counted(left, "process", "processes")} that did least.`
			: "",
		lost > 0 && `${counted(lost, "event was", "events were")} lost; the summary says which.`,
	].map((text) => text && h("div", { className: "warning", role: "alert" }, text));
}

function selectionChip() {
	const range = parseRange(state.time);
	if (!range) return null;
	const [from, to] = range.map((time) => instant(time, (range[1] - range[0]) / 100));
	return button(`${from} to ${to}  ×`, () => go({ time: "", focus: "" }), {
		className: "chip",
		title: "Every view shows only this time. Click to drop the selection.",
	});
}

function escape() {
	const key = /** @type {const} */ (["event", "mark", "search", "focus", "time"]).find(
		(each) => state[each],
	);
	if (key) go({ [key]: "" });
}

/** @param {Recording} recording */
function start(recording) {
	counting.events = recording.counted;
	against.file = recording.against ?? "";
	const command = recording.arguments.join(" ") || recording.file;
	const views = viewsOf(recording),
		strip = overview(recording),
		search = new Search(recording);
	const tabs = h("nav"),
		chip = h("div"),
		main = h("main"),
		help = helpDialog();
	document.title = `${command} · Warpline`;
	fill(
		document.body,
		h(
			"header",
			{},
			h("b", "brand", "Warpline"),
			tabs,
			h(
				"span",
				{ className: "command code faint", title: `${command}\n${recording.file}` },
				command,
			),
			chip,
			views.length > 1 && search.element,
			button("◐", switchTheme, { ariaLabel: "Light or dark", title: "Light or dark" }),
			button("?", () => help.showModal(), { ariaLabel: "Help", title: "Keys and mouse" }),
		),
		...warnings(recording),
		recording.lanes.length > 0 && strip.element,
		main,
		help,
	);

	const events = recording.lanes.reduce((sum, lane) => sum + lane.events, 0);
	const first = isSaved || events < QUICK_SCAN_EVENTS ? "summary" : "timeline";
	const metric = offerMetrics(recording);
	/** @type {View?} */
	let shown = null;
	onChange(() => {
		if (isSaved) Object.assign(state, { time: "", event: "" });
		state.view ||= against.file ? "changes" : first;
		state.metric ||= metric;
		const [current, , view] = views.find(([name]) => name === state.view) ?? views[0];
		if (view !== shown) {
			shown?.leave();
			shown = view;
			hideTip();
			fill(main, view.element);
			fill(
				tabs,
				...views.map(([name, title]) =>
					link(title, { view: name }, name === current ? "current" : ""),
				),
			);
		}
		fill(chip, selectionChip());
		strip.update();
		search.update();
		view.update();
	});

	addEventListener("keydown", (event) => {
		if (
			event.target === search.input ||
			help.open ||
			event.ctrlKey ||
			event.metaKey ||
			event.altKey
		)
			return;
		const key = event.key.toLowerCase(),
			numbered = views[Number(key) - 1];
		const action = numbered
			? () => go({ view: numbered[0] })
			: { "/": () => search.input.select(), "?": () => help.showModal(), t: switchTheme, escape }[
					key
				];
		action?.();
		if (action || shown?.key?.(key)) event.preventDefault();
	});
	announce();
}

setTheme(prefersDark.matches);
prefersDark.onchange = () => setTheme(prefersDark.matches);
ask("tracks").then(start, (error) => fill(document.body, notice(error.message)));
