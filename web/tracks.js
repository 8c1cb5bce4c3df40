// Arranges a recording's lanes as the timeline's tracks. It knows only the generic kinds of lane.
import { counted, duration, quantity } from "./format.js";

/** @typedef {import("./types.js").Lane} Lane */
/** @typedef {import("./types.js").Recording} Recording */

/**
 * @typedef {object} Track
 * @property {string} key
 * @property {"activity" | "family" | "group" | "thread" | "spans" | "counter"} kind
 * @property {string} label
 * @property {string} detail
 * @property {string} [title] more, for a tooltip
 * @property {Lane[]} lanes
 * @property {Track[]} children shown while it is open
 * @property {boolean} [startsOpen] undefined if it does not fold
 * @property {import("./types.js").Timed} [life]
 * @property {number} [process] whose activity it shows; 0 for all
 * @property {import("./paint.js").Series[]} [series]
 * @property {Track[][]} [slots] of processes that share a name: rows of those that never overlap
 * @property {boolean} [awaitsArrows] it needs room above it
 */

const OPEN_PROCESSES = 4;
const UNGROUPED_PROCESSES = 12;
const MAX_SLOTS = 16;
const SHOWN_THREADS = 6;
const OPEN_DEPTH = 12;
export const MAX_DEPTH = 64;

/** @template T, K @param {T[]} items @param {(item: T) => K} keyOf */
export function groupBy(items, keyOf) {
	/** @type {Map<K, T[]>} */
	const groups = new Map();
	for (const item of items) {
		const group = groups.get(keyOf(item));
		if (group) group.push(item);
		else groups.set(keyOf(item), [item]);
	}
	return groups;
}

/** Every thread has samples and waits, and every process its memory. @param {Lane} lane */
function isTraced(lane) {
	return !["samples", "waits"].includes(lane.kind) && lane.name !== "Resident memory";
}

/** Such a lane holds the program's own work, rather than calls. @param {Lane} lane */
const isDirectives = (lane) => lane.name === "OpenMP" || lane.name === "OpenACC";

/** @param {Lane[]} lanes of one track @returns {Track} */
function laneTrack(lanes) {
	const [lane] = lanes,
		key = `t${lane.track}`;
	if (lane.kind === "counter") {
		const detail = lane.unit === "reasons" ? "" : `max ${quantity(lane.peak, lane.unit)}`;
		const title = lane.device === null ? "" : `GPU ${lane.device}`;
		return {
			key,
			kind: "counter",
			label: lane.name ?? "Counter",
			detail,
			title,
			lanes,
			children: [],
		};
	}
	const isOpenCl = lane.name?.startsWith("OpenCL");
	const gpu = lane.device === null || isOpenCl ? "" : `GPU ${lane.device} `;
	const label =
		{
			calls: `${lane.name ?? "Runtime"} ${isDirectives(lane) ? "regions" : "calls"}`,
			waits: lane.name ? `${lane.name} waits` : "Waits",
			ranges: lane.name ? `Ranges: ${lane.name}` : "Ranges",
			stream: `${gpu}${lane.name ?? `stream ${lane.stream}`}`,
		}[lane.kind] ?? gpu + (lane.name ?? "Spans");
	const events = lanes.reduce((sum, each) => sum + each.events, 0);
	return {
		key,
		kind: "spans",
		label,
		detail: lane.total ? duration(lane.total) : counted(events, "event"),
		children: [],
		title: counted(events, "event"),
		lanes: lanes.slice(0, MAX_DEPTH),
		startsOpen: lanes.length > 1 ? lanes.length <= OPEN_DEPTH : undefined,
	};
}

/** @param {Lane[]} lanes */
function laneTracks(lanes) {
	const order = ["ranges", "spans", "calls", "waits", "stream", "counter"];
	const sorted = lanes.toSorted(
		(a, b) =>
			order.indexOf(a.kind) - order.indexOf(b.kind) ||
			(a.device ?? -1) - (b.device ?? -1) ||
			a.stream - b.stream ||
			a.id - b.id,
	);
	return [...groupBy(sorted, (lane) => lane.track).values()].map(laneTrack);
}

/** @param {import("./types.js").Thread} thread @param {Lane[]} lanes @param {string?} processName */
function threadTracks(thread, lanes, processName) {
	const samples = lanes.filter((lane) => lane.kind === "samples");
	const cpu = samples.reduce((sum, lane) => sum + lane.total, 0);
	/** @type {Track} */
	const head = {
		key: `h${thread.process}.${thread.tid}`,
		kind: "thread",
		lanes: samples,
		children: [],
		label: thread.name ?? processName ?? "Thread",
		detail: `tid ${thread.tid}`,
		life: thread,
		title: samples.length ? `${duration(cpu)} of CPU time` : "No samples",
		startsOpen: samples.length ? false : undefined,
	};
	const others = laneTracks(lanes.filter((lane) => lane.kind !== "samples"));
	return {
		tracks: [head, ...others],
		cpu,
		hasSpans: lanes.some(isTraced),
		hasCalls: lanes.some((lane) => lane.kind === "calls"),
	};
}

/**
 * Threads that call a runtime come first, next to the devices that they feed.
 * @param {import("./types.js").Process} process
 * @param {import("./types.js").Thread[]} threads @param {Lane[]} lanes
 * @returns {Track[]}
 */
function processTracks(process, threads, lanes) {
	const byThread = groupBy(lanes, (lane) => lane.tid);
	const all = threads.map((thread) =>
		threadTracks(thread, byThread.get(thread.tid) ?? [], process.name),
	);
	const plain = all.filter((thread) => !thread.hasSpans).sort((a, b) => b.cpu - a.cpu);
	const shown =
		plain.length <= 2 ||
		(plain.length <= SHOWN_THREADS && lanes.some((lane) => lane.kind === "waits"))
			? plain
			: plain.filter((thread, i) => i < SHOWN_THREADS && thread.cpu > 0);
	const shared = byThread.get(0) ?? [];
	const rest = plain.slice(shown.length);
	const tracks = [
		...all.filter((thread) => thread.hasCalls).flatMap((thread) => thread.tracks),
		...laneTracks(shared.filter((lane) => lane.device !== null)),
		...all
			.filter((thread) => thread.hasSpans && !thread.hasCalls)
			.flatMap((thread) => thread.tracks),
		...laneTracks(shared.filter((lane) => lane.device === null)),
		...shown.flatMap((thread) => thread.tracks),
	];
	const firstStream = tracks.find((track) => track.lanes[0]?.kind === "stream");
	if (firstStream) firstStream.awaitsArrows = true;
	if (rest.length) {
		tracks.push({
			key: `r${process.id}`,
			kind: "group",
			lanes: [],
			startsOpen: false,
			label: counted(rest.length, "more thread"),
			detail: duration(rest.reduce((sum, thread) => sum + thread.cpu, 0)),
			children: rest.flatMap((thread) => thread.tracks),
		});
	}
	return tracks;
}

/** The charts that sum up all processes. @param {Recording} recording @returns {Track[]} */
export function activityTracks({ lanes }) {
	const has = (/** @type {string} */ kind) =>
		lanes.some((lane) => lane.kind === kind && !isDirectives(lane));
	/** @type {Track[]} */
	const tracks = [];
	const common = { kind: /** @type {const} */ ("activity"), lanes: [], children: [], process: 0 };
	const canRun = has("samples") || has("ranges");
	if (canRun || has("calls")) {
		/** @type {import("./paint.js").Series[]} */
		const series = canRun ? ["running"] : [];
		if (has("calls")) series.push("calls");
		tracks.push({ ...common, key: "cpu", label: "All threads", detail: "", series });
	}
	if (has("stream"))
		tracks.push({ ...common, key: "gpu", label: "All GPU streams", detail: "", series: ["gpu"] });
	return tracks;
}

/** @param {Recording} recording @param {import("./paint.js").Series} series */
export function seriesName(recording, series) {
	if (series === "gpu") return "GPU busy";
	if (series === "running")
		return recording.lanes.some((lane) => lane.kind === "samples") ? "running" : "in a range";
	const calls = recording.lanes.filter((lane) => lane.kind === "calls" && !isDirectives(lane));
	return `in ${[...new Set(calls.map((lane) => lane.name ?? "a runtime"))].join(" or ")}`;
}

/** What belongs to no process: a group for each GPU. @param {Lane[]} lanes @returns {Track[]} */
function machineTracks(lanes) {
	const devices = [...groupBy(lanes, (lane) => lane.device)];
	return devices.map(([device, own]) => ({
		key: `d${device ?? ""}`,
		kind: "group",
		lanes: [],
		label: device === null ? "Machine" : `GPU ${device}`,
		detail: "all programs",
		startsOpen: devices.length <= 2,
		children: laneTracks(own),
	}));
}

/** None if they take too many rows. @param {Track[]} processes by start */
function slotsOf(processes) {
	/** @type {Track[][]} */
	const slots = [];
	for (const process of processes) {
		const free = slots.find(
			(slot) => (slot.at(-1)?.life?.end_ns ?? 0) <= (process.life?.start_ns ?? 0),
		);
		if (free) free.push(process);
		else if (slots.push([process]) > MAX_SLOTS) return [];
	}
	return slots;
}

/**
 * The compilers of a build, or the ranks of a job, fold into one track; the busiest come first.
 * @param {Track[]} processes @param {Map<number, Lane[]>} lanes by process
 * @returns {Track[]}
 */
function families(processes, lanes) {
	const timeOf = (/** @type {Track[]} */ members) =>
		members
			.flatMap((member) => lanes.get(member.process ?? 0) ?? [])
			.reduce(
				(sum, lane) =>
					sum + (["counter", "waits"].includes(lane.kind) || lane.depth ? 0 : lane.total),
				0,
			);
	return [...groupBy(processes, (process) => process.label).values()]
		.map((members) => ({ members, time: timeOf(members) }))
		.sort((a, b) => b.time - a.time)
		.map(({ members }) =>
			members.length === 1
				? members[0]
				: {
						key: `f${members[0].process}`,
						kind: "family",
						lanes: [],
						children: members,
						startsOpen: false,
						label: members[0].label,
						detail: counted(members.length, "process", "processes"),
						process: members[0].process,
						series: ["running", "calls"],
						slots: slotsOf(members),
					},
		);
}

/** @param {Recording} recording @returns {Track[]} */
export function arrange(recording) {
	const lanes = groupBy(recording.lanes, (lane) => lane.process);
	const threads = groupBy(recording.threads, (thread) => thread.process);
	const processes = recording.processes
		.filter((process) => lanes.has(process.id))
		.sort((a, b) => (a.rank ?? 1e9) - (b.rank ?? 1e9) || a.start_ns - b.start_ns || a.pid - b.pid);
	const tracing = processes.filter(({ id }) => lanes.get(id)?.some(isTraced));
	const open = new Set(
		[processes, tracing].find((some) => some.length <= OPEN_PROCESSES) ?? tracing.slice(0, 1),
	);
	/** @type {Track[]} */
	const groups = processes.map((process) => ({
		key: `p${process.id}`,
		kind: "group",
		lanes: [],
		life: process,
		process: process.id,
		label: process.name ?? "Process",
		detail: process.rank === null ? `pid ${process.pid}` : `rank ${process.rank}`,
		title: process.command ?? "",
		series: ["running", "calls", "gpu"],
		startsOpen: open.has(process),
		children: processTracks(process, threads.get(process.id) ?? [], lanes.get(process.id) ?? []),
	}));
	return [
		...activityTracks(recording),
		...(groups.length > UNGROUPED_PROCESSES ? families(groups, lanes) : groups),
		...machineTracks(lanes.get(0) ?? []),
	];
}

/** The tracks from the top down to the first that passes. @param {Track[]} tracks @param {(track: Track) => boolean} test @returns {Track[]} */
export function pathTo(tracks, test) {
	for (const track of tracks) {
		if (test(track)) return [track];
		const path = pathTo(track.children, test);
		if (path.length) return [track, ...path];
	}
	return [];
}
