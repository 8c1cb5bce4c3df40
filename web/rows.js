// Lays tracks out from top to bottom, and draws and labels each.
import { isSaved } from "./api.js";
import { colour, write } from "./canvas.js";
import { button, h } from "./dom.js";
import { counted } from "./format.js";
import { paintActivity, paintCounter, paintLife, paintRunning, paintSpans, paintTag } from "./paint.js";
import { go, state, toggle } from "./state.js";
import { pathTo } from "./tracks.js";

/** @typedef {import("./tracks.js").Track} Track */
/** @typedef {import("./paint.js").Strip} Strip */
/** @typedef {import("./pictures.js").Pictures} Pictures */
/** @typedef {{track: Track, level: number, isOpen: boolean, isPinned: boolean, top: number, height: number}} Row */

export const LINE = 18;
const PAD = 3;
const RUNNING = 9;

/** The deepest stack seen on each lane, so that a track does not shrink as the view moves. @type {Map<number, number>} */
const stackDepths = new Map();

/** @param {Track} track @param {Set<string>} toggled */
export function isOpen(track, toggled) {
	return track.startsOpen !== undefined && track.startsOpen !== toggled.has(track.key);
}

/** @param {Track} track @param {boolean} open @param {Pictures} pictures */
function heightOf(track, open, pictures) {
	if (track.kind === "spans") return (open ? track.lanes.length : 1) * LINE + 2 * PAD;
	if (track.kind !== "thread") return { activity: 44, counter: 40, group: 24 }[track.kind];
	if (!track.lanes.length) return LINE + 2 * PAD;
	const { id } = track.lanes[0];
	const depth = Math.max(stackDepths.get(id) ?? 1, pictures.of("stacks", id)?.stacks[id].length ?? 1);
	stackDepths.set(id, depth);
	return RUNNING + (open ? depth : 1) * LINE + 2 * PAD;
}

/** Pinned rows come first, and appear again in their place. @param {Track[]} tracks @param {Pictures} pictures */
export function layOut(tracks, pictures) {
	const toggled = new Set(state.toggled.split(","));
	/** @type {Row[]} */
	const rows = [];
	let top = 0;
	/** @param {Track} track @param {number} level */
	const add = (track, level, isPinned = false) => {
		const open = isOpen(track, toggled), height = heightOf(track, open, pictures);
		rows.push({ track, level, isOpen: open, isPinned, top, height });
		top += height;
		if (open && !isPinned) for (const child of track.children) add(child, level + 1);
	};
	for (const key of state.pinned.split(",").filter(Boolean)) {
		const track = pathTo(tracks, (each) => each.key === key).at(-1);
		if (track) add(track, 0, true);
	}
	const pinnedHeight = top;
	for (const track of tracks) add(track, 0);
	return { rows, pinnedHeight, height: top };
}

/** @param {Row} row */
export function shownLanes(row) {
	return row.isOpen && row.track.kind === "spans" ? row.track.lanes : row.track.lanes.slice(0, 1);
}

/** How far below its row's top a lane's events are drawn. @param {Row} row @param {number} position */
export function laneOffset(row, position) {
	return PAD + (row.track.kind === "thread" ? RUNNING : 0) + position * LINE;
}

/** Which line of a row is `offset` below its top; -1 above the first. @param {Row} row @param {number} offset */
export function lineAt(row, offset) {
	return Math.floor((offset - laneOffset(row, 0)) / LINE);
}

/** @param {Strip} strip @param {Row} row @param {Pictures} pictures */
function paintThread(strip, row, pictures) {
	const { track } = row, running = { ...strip, y: strip.y + PAD, height: RUNNING - 1 };
	if (track.life) paintLife(running, track.life);
	const id = track.lanes[0]?.id, picture = pictures.of("lanes", id);
	if (!picture) return;
	paintRunning(running, picture, picture.lanes[id]);
	const stacks = row.isOpen && pictures.of("stacks", id);
	(stacks ? stacks.stacks[id] : [picture.lanes[id].function ?? {}]).forEach((pixels, depth) => {
		const line = { ...strip, y: strip.y + laneOffset(row, depth), height: LINE - 1 };
		paintSpans(line, stacks || picture, pixels);
	});
}

/** @param {Strip} strip @param {Row} row @param {Pictures} pictures */
function paintSum(strip, { track, isOpen }, pictures) {
	const { pen, scale, y, height } = strip, inside = { ...strip, y: y + PAD, height: height - 2 * PAD };
	if (isOpen) {
		pen.fillStyle = colour("band");
		pen.fillRect(0, y, scale.width, height);
		pen.fillStyle = colour("faint");
		write(pen, track.title ?? "", 6, y + height / 2, scale.width - 12);
		return;
	}
	if (track.life) paintLife(inside, track.life);
	const id = track.process ?? -1, picture = pictures.of("activity", id);
	if (!picture) return;
	const top = paintActivity(inside, picture, picture.activity[id], track.series ?? []);
	if (!track.life) {
		paintTag(pen, counted(top, track.key === "gpu" ? "stream" : "thread"), 2, y + 10);
		return;
	}
	// The command goes on the side that has more room.
	const left = scale.x(track.life.start_ns), right = scale.x(track.life.end_ns);
	if (right < 0 || left > scale.width) return;
	const isBefore = left > scale.width - right;
	pen.fillStyle = colour("faint");
	pen.textAlign = isBefore ? "right" : "left";
	write(pen, brief(track.title ?? ""), isBefore ? left - 6 : right + 6, y + height / 2,
		Math.min((isBefore ? left : scale.width - right) - 12, 420));
	pen.textAlign = "left";
}

/** A long command without its options and folders. @param {string} command */
function brief(command) {
	if (command.length <= 60) return command;
	const words = command.split(" ").filter((word) => !word.startsWith("-"));
	return [...new Set(words.map((word) => word.replace(/.*\//, "")))].join(" ");
}

/** @param {Strip} strip @param {Row} row @param {Pictures} pictures */
export function paintRow(strip, row, pictures) {
	const { kind } = row.track;
	if (kind === "thread") paintThread(strip, row, pictures);
	else if (kind === "group" || kind === "activity") paintSum(strip, row, pictures);
	else shownLanes(row).forEach((lane, position) => {
		const picture = pictures.of("lanes", lane.id), y = strip.y + laneOffset(row, position);
		if (picture && kind === "spans")
			paintSpans({ ...strip, y, height: LINE - 1 }, picture, picture.lanes[lane.id]);
		else if (picture)
			paintCounter({ ...strip, y, height: row.height - 2 * PAD }, picture, picture.lanes[lane.id], lane);
	});
	strip.pen.fillStyle = colour("grid");
	strip.pen.fillRect(0, strip.y + row.height - 1, strip.scale.width, 1);
}

/** @param {Row} row @param {number} y */
export function labelOf({ track, level, isOpen, isPinned, height }, y) {
	const folds = track.startsOpen !== undefined && !(isSaved && track.kind === "thread");
	const name = button(track.label, () => go({ toggled: toggle(state.toggled, track.key) }), {
		className: "name", disabled: !folds, ariaExpanded: folds ? String(isOpen) : null,
		title: [track.label, track.title, folds && track.kind === "thread" && "Unfold for whole stacks"]
			.filter(Boolean).join("\n"),
	});
	const pin = track.kind !== "group" && button(isPinned ? "unpin" : "pin",
		() => go({ pinned: toggle(state.pinned, track.key) }), { className: "pin" });
	const label = h("div", `label ${track.kind}${isPinned ? " pinned" : ""}`,
		name, h("span", "faint", track.detail), pin);
	const isOfThread = !isPinned && track.kind !== "thread" && track.lanes[0]?.tid;
	Object.assign(label.style, {
		top: `${y}px`, height: `${height}px`, paddingLeft: `${4 + 10 * (level + (isOfThread ? 1 : 0))}px`,
	});
	return label;
}
