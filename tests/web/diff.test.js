// The critical path on the timeline, and the comparison of two recordings.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
	assertShows,
	click,
	close,
	example,
	fixture,
	open,
	page,
	press,
	textOf,
	warpline,
} from "./harness.js";

const BEFORE = example("edges.wl");
const AFTER = example("edges-2.wl");
const TRACED = fixture("ncu/faults.wl");
after(close);

const ask = (route) => page.evaluate(async (url) => (await fetch(url)).json(), `api/${route}`);
const shoot = (name) =>
	process.env.SHOT && page.screenshot({ path: `${process.env.SHOT}-${name}.png` });

/** How many pixels of a canvas have the colour of a variable. */
function pixels(selector, name) {
	return page
		.locator(selector)
		.first()
		.evaluate((canvas, name) => {
			const hex = getComputedStyle(canvas).getPropertyValue(`--${name}`).slice(1);
			const wanted = hex.match(/../g).map((pair) => parseInt(pair, 16));
			const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
			let found = 0;
			for (let i = 0; i < data.length; i += 4)
				found += wanted.every((value, k) => data[i + k] === value);
			return found;
		}, name);
}

test("the summary shows the path and the GPU's gaps", async () => {
	const report = JSON.parse(warpline("report", "--json", TRACED));
	await open(TRACED, { view: "summary" });
	await shoot("summary");
	assert.match(await textOf("main"), /along the critical path/i);
	for (const [title, [first]] of [
		["On the critical path", report.critical_path],
		["What the GPU waited for", report.gpu_gaps],
	]) {
		const row = await textOf(`.card:has(h2:has-text("${title}")) tbody tr`);
		assert.ok(row.startsWith(first.name), row);
		assertShows(row, first.time_ns);
	}
});

test("the timeline draws the path on request, in a saved report too", async () => {
	warpline("report", TRACED, "--html", "path.html");
	for (const file of [TRACED, "path.html"]) {
		await open(file, { view: "timeline" });
		assert.equal(await pixels(".plot canvas", "critical"), 0);
		await click(/^Critical path$/);
		await shoot("timeline");
		assert.ok((await pixels(".plot canvas", "critical")) > 1500);
		await press("c");
		assert.equal(await pixels(".plot canvas", "critical"), 0);
	}
});

test("the path is whole, and bounded at any zoom", async () => {
	await open(TRACED, { view: "timeline" });
	const { wall_ns } = await ask("tracks");
	const { legs, exact } = await ask("path?width=8192");
	const time = (some) => some.reduce((sum, [start, end]) => sum + end - start, 0);
	assert.ok(exact && legs.every((leg, i) => !i || leg[0] >= legs[i - 1][1]));
	assert.ok(time(legs) > 0.99 * wall_ns && time(legs) <= wall_ns);
	const rough = await ask("path?width=5");
	assert.ok(!rough.exact && rough.legs.length <= 5 && time(rough.legs) === wall_ns);
	const onGpu = legs.find((leg) => leg[4]);
	assert.deepEqual((await ask(`path?from=${onGpu[0]}&to=${onGpu[1]}`)).legs, [onGpu]);
	await open(TRACED, { view: "timeline", path: 1, zoom: `${onGpu[0] - 4e6}..${onGpu[1] + 4e6}` });
	await shoot("zoomed");
});

test("a comparison names its causes, and colours the flame graph", async () => {
	await open(fixture("kernels/debug-counters.wl"), {}, ["--against", TRACED]);
	await shoot("changes");
	assert.match(await textOf(".causes li"), /-G/);
	assert.match(await textOf("main"), /1 × 128-bit\s+4 × 32-bit/);

	await open(AFTER, { view: "flame" }, ["--against", BEFORE]);
	const shown = await pixels(".flame canvas", "fall-3");
	await click("A against B");
	await shoot("flame");
	assert.ok((await pixels(".flame canvas", "fall-3")) > shown);
	const box = await page.locator(".flame canvas").boundingBox();
	await page.mouse.move(box.x + 100, box.y + box.height - 9);
	const [, was, is] = /A (.*) → B (.*),/.exec(await textOf(".tip"));
	assertShows(was, JSON.parse(warpline("report", "--json", BEFORE)).cpu.cpu_ns);
	assertShows(is, JSON.parse(warpline("report", "--json", AFTER)).cpu.cpu_ns);
	await click("B alone");
	assert.equal(await pixels(".flame canvas", "fall-3"), 0);
});
