// Numbers as the terminal's report shows them.

/** @param {number} value */
function threeDigits(value) {
	const size = Math.abs(value);
	return value.toFixed(size < 9.995 ? 2 : size < 99.95 ? 1 : 0);
}

/** @type {[number, string][]} */
const TIME_UNITS = [
	[1e9, "s"],
	[1e6, "ms"],
	[1e3, "µs"],
];

/** @param {number} ns */
export function duration(ns) {
	const unit = TIME_UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995);
	return unit ? `${threeDigits(ns / unit[0])} ${unit[1]}` : `${Math.round(ns)} ns`;
}

/** What a counted recording has in place of time; empty for any other. */
export const counting = { events: /** @type {string[]} */ ([]) };

/** The weight of some code: a time, or a count. @param {number} value */
export function weight(value) {
	return counting.events.length ? count(value) : duration(value);
}

/** A point in time, with the digits that tell it from one `step` away. @param {number} ns */
export function instant(ns, step = 1) {
	const [size, unit] = TIME_UNITS.find(([size]) => Math.abs(ns) >= size) ?? [1, "ns"];
	const digits = Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9));
	return ns ? `${(ns / size).toFixed(digits)} ${unit}` : "0";
}

/** @param {number} value @param {string} unit */
export function scaled(value, unit) {
	const power = Math.min(5, Math.floor(Math.log10(Math.max(Math.abs(value), 1) / 0.9995) / 3));
	const number = power || value % 1 ? threeDigits(value / 1000 ** power) : value;
	return `${number} ${["", "k", "M", "G", "T", "P"][power]}${unit}`;
}

/** @param {number} value */
export function count(value) {
	return value.toLocaleString("en-US");
}

/** @param {number} value @param {string} one */
export function counted(value, one, many = `${one}s`) {
	return `${count(value)} ${value === 1 ? one : many}`;
}

/** As enum gpu_throttle. @type {[number, string][]} */
const THROTTLES = [
	[0x4, "power cap"],
	[0x8, "hardware"],
	[0x20, "heat"],
	[0x40, "hardware heat"],
	[0x80, "power brake"],
];

/** A counter's value. @param {number} value @param {string?} unit */
export function quantity(value, unit) {
	if (unit === "bytes") return scaled(value, "B");
	if (unit === "mW") return scaled(value / 1000, "W");
	if (unit === "thousandths") return String(value / 1e3);
	if (unit === "millionths") return String(value / 1e6);
	if (unit === "reasons")
		return (
			THROTTLES.filter(([bit]) => value & bit)
				.map(([, name]) => name)
				.join(", ") || "none"
		);
	if (unit === "%") return `${value}%`;
	return unit === "ns" ? duration(value) : `${count(value)} ${unit ?? ""}`.trim();
}

/** @param {number} part */
export function percent(part, whole = 1) {
	return `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/** @param {string | null | undefined} path */
export function baseName(path) {
	return path ? path.slice(path.lastIndexOf("/") + 1) : "";
}

/** "file.c:12", or else the module. @param {Partial<import("./types.js").Code>} code */
export function place(code) {
	if (!code.file) return baseName(code.module);
	return baseName(code.file) + (code.line ? `:${code.line}` : "");
}

/** A C++ name without its namespaces, unless the rest would say nothing. @param {string} name */
export function unscoped(name) {
	return name.replace(
		/(\b[a-z_]\w*|\(anonymous namespace\))::(?!call$|apply$|impl$|operator)/g,
		"",
	);
}
