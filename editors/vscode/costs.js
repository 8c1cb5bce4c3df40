/** What each source line of a recording costs, from Warpline's JSON. Needs nothing of VS Code. */
const { promisify } = require("node:util");
const execFile = promisify(require("node:child_process").execFile);

/** How many kernels, from the slowest, are looked into line by line. */
const KERNELS = 8;

/**
 * @typedef {object} Cost Shares, from 0 to 1, of all CPU time or all kernel time.
 * @property {number} self
 * @property {number} total with its callees
 * @property {number} gpu
 * @property {string[]} details
 *
 * @typedef {object} Costs
 * @property {Record<string, Record<number, Cost>>} files by path, then by line
 * @property {string} [warning]
 */

/** @param {number} share */
function percent(share) {
	return share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/** @param {number} ns */
function duration(ns) {
	const [unit, size] = ns >= 1e9 ? ["s", 1e9] : ns >= 1e6 ? ["ms", 1e6] : ["µs", 1e3];
	return `${Number((ns / size).toPrecision(3))} ${unit}`;
}

/**
 * @param {string} warpline
 * @param {string[]} words
 */
async function ask(warpline, ...words) {
	const { stdout } = await execFile(warpline, words, { maxBuffer: 1 << 30 }).catch((error) => {
		const missing = `There is no program "${warpline}"; see the setting warpline.path.`;
		throw new Error(error.code === "ENOENT" ? missing : error.stderr || error.message);
	});
	return JSON.parse(stdout);
}

/**
 * @param {string} warpline
 * @param {string} recording
 * @returns {Promise<Costs>}
 */
async function readCosts(warpline, recording) {
	const report = await ask(warpline, "report", recording, "--json", "--by=line", "--limit=0");
	/** @type {Costs} */
	const costs = { files: Object.create(null) };
	/** @param {{file: string, line: number}} place */
	const at = ({ file, line }) =>
		((costs.files[file] ??= {})[line] ??= { self: 0, total: 0, gpu: 0, details: [] });

	const cpuNs = report.cpu?.cpu_ns;
	for (const row of cpuNs ? report.lines : []) {
		if (!row.file || !row.line) continue;
		const cost = at(row);
		cost.self += row.self_ns / cpuNs;
		// Functions on one line may call each other, so their totals do not add up.
		cost.total = Math.max(cost.total, cost.self, row.total_ns / cpuNs);
		if (row.total_ns) {
			const times = `${duration(row.self_ns)}, or ${duration(row.total_ns)} with callees`;
			cost.details.push(`${row.name}: ${times}`);
		}
		if (row.gpu_ns) cost.details.push(`${row.name} launches ${duration(row.gpu_ns)} on the GPU`);
	}

	/** @type {{name: string, total_ns: number, file: string, line: number}[]} */
	const kernels = report.kernels.filter((/** @type {any} */ kernel) => kernel.total_ns);
	const gpuNs = kernels.reduce((sum, kernel) => sum + kernel.total_ns, 0);
	for (const [position, kernel] of kernels.entries()) {
		// It fails for a kernel whose code was not recorded.
		const listing =
			position < KERNELS &&
			(await ask(warpline, "annotate", "--json", "--", recording, kernel.name).catch(() => {}));
		const isSampled = listing?.kernel && listing.samples;
		for (const row of isSampled ? listing.lines : [{ ...kernel, share: 1 }]) {
			if (!row.file || !row.line || !row.share) continue;
			const ns = row.share * kernel.total_ns;
			const stall = row.stalls?.[0] ? `, mostly ${row.stalls[0].text}` : "";
			const how = isSampled ? `about ${duration(ns)}${stall}` : `${duration(ns)} in all`;
			at(row).gpu += ns / gpuNs;
			at(row).details.push(`${kernel.name} on the GPU: ${how}`);
		}
	}

	if (!Object.keys(costs.files).length)
		costs.warning = "The recording has no time on any source line. Build with -g.";
	else if (!report.complete || report.lost_events)
		costs.warning = "The recording lacks some events; `warpline report` says which.";
	return costs;
}

/**
 * The costs of an open file. Recorded elsewhere, it is the one path that ends like its own below the
 * workspace.
 * @param {Costs} costs
 * @param {string} path
 * @param {string} relativePath
 */
function costsOfFile(costs, path, relativePath) {
	const alike = Object.keys(costs.files).filter((file) => `/${file}`.endsWith(`/${relativePath}`));
	return costs.files[path] ?? (alike.length === 1 ? costs.files[alike[0]] : undefined);
}

/** @param {Cost} cost */
function labelOf(cost) {
	if (cost.gpu) return `GPU ${percent(cost.gpu)}`;
	if (cost.total > 2 * cost.self) return `↳ ${percent(cost.total)}`;
	return cost.self ? percent(cost.self) : "";
}

module.exports = { readCosts, costsOfFile, labelOf };
