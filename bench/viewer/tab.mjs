// node tab.mjs CHROMIUM WARPLINE RECORDING [tour]: with a browser already open, starts `warpline view`
// and times its first picture. A tour then zooms, pans and opens the slow views. Prints the readings.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { clearInterval, setInterval } from "node:timers";
import { chromium } from "playwright-core";

const [executablePath, warpline, recording, tour] = process.argv.slice(2);
const MOVES = 40;
const WATCH_EVERY_MS = 250;

// A process may end at any time.
function attempt(read, otherwise) {
	try {
		return read();
	} catch {
		return otherwise;
	}
}

const procText = (pid, file) => attempt(() => readFileSync(`/proc/${pid}/${file}`, "utf8"), "");
const procBytes = (pid, file, key) =>
	1024 * (new RegExp(`^${key}:\\s*(\\d+) kB`, "m").exec(procText(pid, file))?.[1] ?? 0);

function familyBytes(pid) {
	const children = attempt(() => readdirSync(`/proc/${pid}/task`), []).flatMap((tid) =>
		procText(pid, `task/${tid}/children`).split(" ").filter(Boolean),
	);
	return children.reduce(
		(sum, child) => sum + familyBytes(child),
		procBytes(pid, "smaps_rollup", "Pss"),
	);
}

const nextPaint = (page) =>
	page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));

async function move(page, action) {
	const [answer] = await Promise.all([
		page.waitForResponse(/api\/timeline\?(?!.*exact).*lanes=\d/),
		action(),
	]);
	if (!answer.ok()) throw new Error(await answer.text());
	await answer.finished();
	await nextPaint(page);
}

async function open(page, view) {
	const start = performance.now();
	await page.click(`nav a:text-is("${view}")`);
	await nextPaint(page);
	await page.waitForFunction(() => !document.querySelector("main [aria-busy=true]"), null, {
		polling: 50,
	});
	return (performance.now() - start) / 1000;
}

async function takeTour(browser, page, server, readings) {
	const session = await browser.newBrowserCDPSession();
	const { processInfo } = await session.send("SystemInfo.getProcessInfo");
	const renderers = processInfo.filter(({ type }) => type === "renderer");
	const tabBytes = (...keys) =>
		Math.max(
			...renderers.map(({ id }) =>
				keys.reduce((sum, key) => sum + procBytes(id, "status", key), 0),
			),
		);
	readings.server_bytes = readings.tab_bytes = 0;
	const watcher = setInterval(() => {
		readings.server_bytes = Math.max(readings.server_bytes, familyBytes(server.pid));
		readings.tab_bytes = Math.max(readings.tab_bytes, tabBytes("RssAnon", "RssShmem"));
	}, WATCH_EVERY_MS);
	try {
		await page.mouse.move(800, 500);
		for (let i = 0; i < MOVES; i++) await move(page, () => page.keyboard.press("wwdwawds"[i % 8]));
		readings.summary_s = await open(page, "Summary");
		readings.flame_s = await open(page, "Flame graph");
	} finally {
		clearInterval(watcher);
	}
	readings.tab_resident_bytes = tabBytes("VmHWM");
}

const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
page.setDefaultTimeout(600_000);
await page.setContent("The browser has drawn text before.");
await nextPaint(page);
const start = performance.now();
const server = spawn(warpline, ["view", "--no-open", recording], {
	stdio: ["ignore", "pipe", "ignore"],
});
try {
	const [url] = await Promise.race([once(server.stdout, "data"), once(server, "close")]);
	await move(page, () => page.goto(`${String(url).trim()}#view=timeline`));
	const readings = { paint_s: (performance.now() - start) / 1000 };
	if (tour) await takeTour(browser, page, server, readings);
	process.stdout.write(JSON.stringify(readings));
} finally {
	server.kill();
	await browser.close();
}
