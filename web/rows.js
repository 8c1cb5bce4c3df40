// Lays tracks out from top to bottom, and draws and labels each.
import { isSaved } from "./api.js";
import { colour, write } from "./canvas.js";
import { button, h } from "./dom.js";
import { baseName, counted } from "./format.js";
import {
	paintActivity,
	paintCounter,
	paintLife,
	paintRunning,
	paintSpans,
	paintTag,
} from "./paint.js";
import { go, state, toggle } from "./state.js";
import { pathTo } from "./tracks.js";

/** @typedef {import("./tracks.js").Track} Track */
/** @typedef {import("./paint.js").Strip} Strip */
/** @typedef {import("./pictures.js").Pictures} Pictures */
/** @typedef {{track: Track, level: number, isOpen: boolean, isPinned: boolean, top: number, height: number}} Row */

export const LINE = 18;
const PAD = 3;
const RUNNING = 9;
const CHART = 30;
const ARROW_ROOM = 22;

/** The deepest stack seen on each lane, so that a track does not shrink as the view moves. @type {Map<number, number>} */
const stackDepths = new Map();

/** @param {Track} track @param {Set<string>} toggled */
export function isOpen(track, toggled) {
	return track.startsOpen !== undefined && track.startsOpen !== toggled.has(track.key);
}

/** What a track has above its first line. @param {Track} track */
function headroom(track) {
	if (track.kind === "thread") return RUNNING;
	return track.kind === "family" ? CHART : track.awaitsArrows ? ARROW_ROOM : 0;
}

/** Where a track's chart is in a picture. @param {Track} track */
export function partOf(track) {
	return track.kind === "family" ? "families" : "activity";
}

/** The process that a folded family shows at a place. @param {Row} row @param {number} line @param {number} time */
export function memberAt(row, line, time) {
	return row.isOpen
		? undefined
		: row.track.slots?.[line]?.find(
				({ life }) => life && life.start_ns <= time && time <= life.end_ns,
			);
}

/** @param {Track} track @param {boolean} open @param {Pictures} pictures */
function heightOf(track, open, pictures) {
	if (track.kind === "family")
		return open ? LINE + 2 * PAD : headroom(track) + (track.slots?.length ?? 0) * LINE + 2 * PAD;
	if (track.kind === "spans")
		return headroom(track) + (open ? track.lanes.length : 1) * LINE + 2 * PAD;
	if (track.kind !== "thread") return { activity: 44, counter: 40, group: 24 }[track.kind];
	if (!track.lanes.length) return LINE + 2 * PAD;
	const { id } = track.lanes[0];
	const depth = Math.max(
		stackDepths.get(id) ?? 1,
		pictures.of("stacks", id)?.stacks[id].length ?? 1,
	);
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
		const open = isOpen(track, toggled),
			height = heightOf(track, open, pictures);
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
	return PAD + headroom(row.track) + position * LINE;
}

/** Which line of a row is `offset` below its top; -1 above the first. @param {Row} row @param {number} offset */
export function lineAt(row, offset) {
	return Math.floor((offset - laneOffset(row, 0)) / LINE);
}

/** @param {Strip} strip @param {Row} row @param {Pictures} pictures */
function paintThread(strip, row, pictures) {
	const { track } = row,
		running = { ...strip, y: strip.y + PAD, height: RUNNING - 1 };
	// Without samples it is not known to be idle, so only its lifetime is drawn.
	if (track.life)
		paintLife(
			track.lanes.length ? running : { ...running, y: strip.y + row.height / 2, height: 2 },
			track.life,
		);
	const id = track.lanes[0]?.id,
		picture = pictures.of("lanes", id);
	if (!picture) return;
	paintRunning(running, picture, picture.lanes[id]);
	const stacks = row.isOpen && pictures.of("stacks", id);
	(stacks ? stacks.stacks[id] : [picture.lanes[id].function ?? {}]).forEach((pixels, depth) => {
		const line = { ...strip, y: strip.y + laneOffset(row, depth), height: LINE - 1 };
		paintSpans(line, stacks || picture, pixels);
	});
}

/** @param {Strip} strip @param {Track[][]} slots */
function paintSlots({ pen, scale, y }, slots) {
	slots.forEach((slot, line) => {
		for (const { life, title } of slot) {
			const left = Math.max(scale.x(life?.start_ns ?? 0), -1);
			const width = Math.min(scale.x(life?.end_ns ?? 0), scale.width + 1) - left;
			if (width <= 0) continue;
			pen.fillStyle = colour("tint-b");
			pen.fillRect(left, y + line * LINE, Math.max(width - 1, 1), LINE - 1);
			pen.fillStyle = colour("on-tint");
			if (width > 20) write(pen, brief(title ?? ""), left + 4, y + (line + 0.5) * LINE, width - 7);
		}
	});
}

/** @param {Strip} strip @param {Row} row @param {Pictures} pictures */
function paintSum(strip, { track, isOpen }, pictures) {
	const { pen, scale, y, height } = strip,
		inside = { ...strip, y: y + PAD, height: height - 2 * PAD };
	if (isOpen) {
		pen.fillStyle = colour("band");
		pen.fillRect(0, y, scale.width, height);
		pen.fillStyle = colour("faint");
		write(pen, track.title ?? "", 6, y + height / 2, scale.width - 12);
		return;
	}
	if (track.life) paintLife(inside, track.life);
	if (track.slots) inside.height = CHART - PAD;
	paintSlots({ ...strip, y: y + PAD + CHART }, track.slots ?? []);
	// A saved report lists a family under its first process.
	const ids =
		isSaved && track.slots ? track.children.map((child) => child.process) : [track.process];
	const id = ids.find((each) => pictures.of(partOf(track), each ?? -1)) ?? -1;
	const picture = pictures.of(partOf(track), id);
	if (!picture) return;
	const top = paintActivity(inside, picture, picture[partOf(track)][id], track.series ?? []);
	if (!track.life) {
		paintTag(pen, counted(top, track.key === "gpu" ? "stream" : "thread"), 2, y + 10);
		return;
	}
	// The command goes on the side that has more room.
	const left = scale.x(track.life.start_ns),
		right = scale.x(track.life.end_ns);
	if (right < 0 || left > scale.width) return;
	const isBefore = left > scale.width - right;
	pen.fillStyle = colour("faint");
	pen.textAlign = isBefore ? "right" : "left";
	write(
		pen,
		brief(track.title ?? ""),
		isBefore ? left - 6 : right + 6,
		y + height / 2,
		Math.min((isBefore ? left : scale.width - right) - 12, 420),
	);
	pen.textAlign = "left";
}

/** A long command's source file; or else its words without options and folders. @param {string} command */
function brief(command) {
	if (command.length <= 60) return command.replace(/^\S*\//, "");
	const words = [
		...new Set(
			command
				.split(" ")
				.filter((word) => !word.startsWith("-"))
				.map(baseName),
		),
	];
	const sources = words.filter((word) => /\.(c|cc|cpp|cxx|cu|f|f90|rs|go|py|o)$/i.test(word));
	return (
		sources.find((word) => !word.endsWith(".o")) ?? (sources.length ? sources : words).join(" ")
	);
}

/** @param {Strip} strip @param {Row} row @param {Pictures} pictures */
export function paintRow(strip, row, pictures) {
	const { kind } = row.track;
	if (isSaved && shownLanes(row).some((lane) => !pictures.of("lanes", lane.id)))
		paintTag(
			strip.pen,
			"left out of this report; `warpline view` has it",
			2,
			strip.y + row.height - 11,
		);
	if (kind === "thread") paintThread(strip, row, pictures);
	else if (kind === "group" || kind === "family" || kind === "activity")
		paintSum(strip, row, pictures);
	else
		shownLanes(row).forEach((lane, position) => {
			const picture = pictures.of("lanes", lane.id),
				y = strip.y + laneOffset(row, position);
			if (picture && kind === "spans")
				paintSpans({ ...strip, y, height: LINE - 1 }, picture, picture.lanes[lane.id]);
			else if (picture)
				paintCounter(
					{ ...strip, y, height: row.height - 2 * PAD },
					picture,
					picture.lanes[lane.id],
					lane,
				);
		});
	strip.pen.fillStyle = colour("grid");
	strip.pen.fillRect(0, strip.y + row.height - 1, strip.scale.width, 1);
}

/** @param {Row} row @param {number} y */
export function labelOf({ track, level, isOpen, isPinned, height }, y) {
	const folds = track.startsOpen !== undefined && !(isSaved && track.kind === "thread");
	const name = button(track.label, () => go({ toggled: toggle(state.toggled, track.key) }), {
		className: "name",
		disabled: !folds,
		ariaExpanded: folds ? String(isOpen) : null,
		title: [track.label, track.title, folds && track.kind === "thread" && "Unfold for whole stacks"]
			.filter(Boolean)
			.join("\n"),
	});
	const pin =
		!track.children.length &&
		button(isPinned ? "unpin" : "pin", () => go({ pinned: toggle(state.pinned, track.key) }), {
			className: "pin",
		});
	const label = h(
		"div",
		`label ${track.kind}${isPinned ? " pinned" : ""}`,
		name,
		h("span", "faint", track.detail),
		pin,
	);
	const isOfThread = !isPinned && track.kind !== "thread" && track.lanes[0]?.tid;
	Object.assign(label.style, {
		paddingTop: `${PAD + (track.awaitsArrows ? ARROW_ROOM : 0)}px`,
		top: `${y}px`,
		height: `${height}px`,
		paddingLeft: `${4 + 10 * (level + (isOfThread ? 1 : 0))}px`,
	});
	return label;
}
