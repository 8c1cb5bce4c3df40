// Uses the page as a reader would, and checks what it shows against `warpline query`.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import {
	assertShows,
	click,
	close,
	example,
	fixture,
	folder,
	open,
	page,
	press,
	query,
	range,
	run,
	settle,
	textOf,
	value,
	warpline,
} from "./harness.js";

const TRAINING = fixture("training.wl");
const EDGES = fixture("edges.wl");
const MARKUP = "</script><script>window.ran=1</script><img src=x onerror=window.ran=1>";

const plotBox = () => page.locator(".timeline canvas").boundingBox();
const label = (text) => page.locator(".label", { hasText: text }).first();

/** The middle of the last line of a track, at a time. */
async function pointAt(track, ns, [from, to]) {
	const plot = await plotBox(),
		row = await label(track).boundingBox();
	return [plot.x + ((ns - from) / (to - from)) * plot.width, row.y + row.height - 12];
}

async function dragFrom([x0, y0], [x1, y1]) {
	await page.mouse.move(x0, y0);
	await page.mouse.down();
	await page.mouse.move(x1, y1, { steps: 3 });
	await page.mouse.up();
	await settle();
}

/** Does something, and gives the timeline's window once the address has it. */
async function windowAfter(action) {
	const before = page.url();
	await action();
	await page.waitForURL((url) => url.href !== before);
	await settle();
	return range("zoom");
}

function assertNear(actual, expected, tolerance) {
	assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not ${expected}`);
}

describe("the viewer", () => {
	after(close);

	test("the wheel zooms at the pointer, and keys and dragging move the window", async () => {
		await open(TRAINING, { view: "timeline", zoom: "1000000000..2000000000" });
		const plot = await plotBox(),
			x = Math.round(plot.x + plot.width / 4),
			y = plot.y + 200;
		await page.mouse.move(x, y);
		const [from, to] = await windowAfter(() => page.mouse.wheel(0, -400));
		assert.ok(to - from < 0.5e9);
		assertNear(from + (to - from) / 4, 1.25e9, 2e6);
		assertShows(await textOf(".status"), to - from);

		const panned = await windowAfter(() => page.keyboard.press("d"));
		assertNear(panned[0], from + (to - from) / 10, 2);
		const closer = await windowAfter(() => page.keyboard.press("w"));
		const length = closer[1] - closer[0];
		assertNear(length, 0.75 * (to - from), 2);
		await dragFrom([x, y], [x + 300, y]);
		const expected = closer[0] - (300 / plot.width) * length;
		await page.waitForURL(() => Math.abs(range("zoom")[0] - expected) < 1e6);
	});

	test("a kernel is drawn at its time, and a click shows it and leads to its launch", async () => {
		const [kernel] = query(
			TRAINING,
			"select * from kernels order by end_ns - start_ns desc limit 1",
		);
		const length = kernel.end_ns - kernel.start_ns,
			shown = [kernel.start_ns - length, kernel.end_ns + length];
		await open(TRAINING, { view: "timeline", zoom: shown.join("..") });
		const point = await pointAt(`stream ${kernel.stream}`, kernel.end_ns - length / 20, shown);
		const opacity = await page.locator(".timeline canvas").evaluate((canvas, [x, y]) => {
			const box = canvas.getBoundingClientRect();
			return canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data[3];
		}, point);
		assert.equal(opacity, 255);

		await page.mouse.click(...point);
		await page.getByText("launched by").waitFor();
		assert.equal(await textOf(".details h2"), kernel.name);
		assertShows(await textOf(".details dt:text-is('duration') + dd"), length);
		const frames = query(
			TRAINING,
			`select function from frames where stack_id = ${kernel.stack_id} order by depth`,
		);
		assert.deepEqual(
			await page.locator(".stack td .code").allTextContents(),
			frames.map((frame) => frame.function),
		);
		await page.locator(".links a").first().click();
		await settle();
		assert.equal(
			await textOf(".details h2"),
			value(TRAINING, `select name from calls where start_ns = ${kernel.launch_ns}`),
		);
	});

	test("a selection filters every view, survives a reload, and Back undoes it", async () => {
		const shown = [2_800_000_000, 3_100_000_000];
		await open(TRAINING, { view: "timeline", zoom: shown.join("..") });
		const plot = await plotBox();
		await dragFrom(
			[plot.x + plot.width / 3, plot.y + 10],
			[plot.x + (plot.width * 2) / 3, plot.y + 10],
		);
		const [from, to] = range("time");
		assertNear(from, 2.9e9, 1e6);
		assertNear(to, 3e9, 1e6);
		const cpu = value(
			TRAINING,
			`select sum(weight_ns) from samples where time_ns >= ${from} and time_ns < ${to}`,
		);
		const [kernel] = query(
			TRAINING,
			`select name, count(*) n, sum(end_ns - start_ns) ns from kernels
			where start_ns >= ${from} and start_ns < ${to} group by name order by ns desc limit 1`,
		);
		assert.ok((await textOf(".details")).includes(kernel.name));

		await click("Flame graph");
		assertShows(await textOf(".controls .faint"), cpu);
		await click("Kernels");
		await page.reload();
		await settle();
		assert.equal(await textOf("h1"), kernel.name);
		assertShows(await textOf(".figure b"), kernel.ns);
		assert.equal(await textOf(".figure span"), `${kernel.n} launches`);
		await click("Bottom-up");
		await click("GPU time");
		assertShows(await textOf(`.calls tr:has(a:text-is("${kernel.name}")) td`), kernel.ns);

		for (let step = 0; step < 5; step++) await page.goBack();
		await settle();
		assert.equal(await textOf("nav .current"), "Timeline");
		assert.equal(await page.locator(".chip").count(), 0);
	});

	test("a search counts its matches, steps through them, and weighs them", async () => {
		const name = "sm80_xmma";
		const found = query(
			TRAINING,
			`select name, start_ns, end_ns - start_ns ns from kernels where instr(name, '${name}') order by start_ns`,
		);
		const total = found.reduce((sum, kernel) => sum + kernel.ns, 0);
		await open(TRAINING, { view: "timeline" });
		await press("/");
		await page.keyboard.insertText(name.toUpperCase());
		await settle();
		assert.ok((await textOf(".found-count")).startsWith(`${found.length} spans, `));
		assertShows(await textOf(".found-count"), total);
		for (const [key, position] of [
			["Enter", 0],
			["Enter", 1],
			["Shift+Enter", 0],
			["Shift+Enter", found.length - 1],
		]) {
			await press(key);
			assert.equal(range("event")[1], found[position].start_ns + 1);
			assert.equal(await textOf(".details h2"), found[position].name);
		}
		await click("Flame graph");
		await click("GPU time");
		assertShows(await textOf(".controls .found"), total);
	});

	test("a finding leads to its time and its line", async () => {
		const file = fixture("edges-debug.wl");
		const { findings, functions } = JSON.parse(warpline("report", "--json", file));
		const finding = findings.find((each) => each.line && each.start_ns);
		await open(file);
		await click(finding.title);
		assert.deepEqual(range("mark"), [finding.start_ns, finding.end_ns]);
		assert.ok(range("zoom")[0] < finding.start_ns && range("zoom")[1] > finding.end_ns);
		await page.goBack();
		await page
			.locator(".findings li", { hasText: finding.title })
			.getByText("In the source")
			.click();
		await settle();
		assert.equal(await textOf(".listing h2"), finding.function);
		assert.equal(await page.locator(".lines .chosen").getAttribute("data-line"), `${finding.line}`);
		assert.ok(await page.locator(".instructions .chosen").count());
		const { self_ns } = functions.find((each) => each.name === finding.function);
		assertShows(await textOf(".listing .controls .faint"), self_ns);
	});

	test("the kernel page draws what `kernel` says, and leads to the line", async () => {
		const explain = (file) => JSON.parse(warpline("kernel", "--json", file, "sobel"));
		const { roofline } = explain(example("edges-counters.wl"));
		await open(example("edges-counters.wl"), { view: "kernels", kernel: "sobel" });
		const share = (100 * roofline.flops_per_s) / roofline.roof_flops_per_s;
		assert.ok(
			(await page.locator(".roofline").textContent()).includes(`${share.toFixed(1)}% of its roof`),
		);

		const { stalls, findings } = explain(example("edges.wl"));
		await open(example("edges.wl"), { view: "kernels", kernel: "sobel" });
		assertNear(parseFloat(await textOf(".stalls td.number")), 100 * stalls[0].share, 0.051);
		await click("In the source");
		assert.equal(
			await page.locator(".lines .chosen").getAttribute("data-line"),
			`${findings[0].line}`,
		);
		assert.match(await textOf(".instructions"), /LDG/);
	});

	test("the flame graph zooms, and the tables count recursion once", async () => {
		const name = "_PyEval_EvalFrameDefault";
		const sum = (where) =>
			value(
				TRAINING,
				`select sum(weight_ns) from samples where stack_id in
			(select stack_id from frames where function = '${name}' ${where})`,
			);
		await open(TRAINING, { view: "bottom-up", search: name });
		const cells = await page.locator(".calls tbody tr").first().locator("td").allInnerTexts();
		assertShows(cells[0], sum("and depth = 0"));
		assertShows(cells[3], sum(""));

		const [top] = query(
			TRAINING,
			`select function, sum(weight_ns) ns from samples join frames using (stack_id)
			where depth = 0 group by function order by ns desc limit 1`,
		);
		await open(TRAINING, { view: "flame", inverted: "1" });
		await page.locator(".scroller").click({ position: { x: 20, y: 27 } });
		assert.equal(await textOf(".focus .code"), top.function);
		assertShows(await textOf(".focus"), top.ns);
	});

	test("tracks fold and pin, and many ranks are one chart", async () => {
		const events = Array.from({ length: 40 }, (_, i) => [
			{ ph: "M", pid: i + 1, name: "process_name", args: { name: "rank" } },
			{ ph: "X", pid: i + 1, tid: 1, ts: i, dur: 100, name: "step" },
			{ ph: "C", pid: i + 1, ts: 50, name: "queue", args: { length: 7 + i } },
		]);
		writeFileSync(join(folder, "ranks.json"), JSON.stringify(events.flat()));
		warpline("import", "ranks.json", "-o", "ranks.wl");
		await open("ranks.wl", { view: "timeline", zoom: "0..139000" });
		assert.match(await textOf(".label.family"), /rank\s+40 processes/);
		const [x, y] = await pointAt("40 processes", 70_000, [0, 139_000]);
		await page.mouse.move(x, y);
		assert.equal(await textOf(".tip"), "40.00 in a range");
		await label("40 processes").getByRole("button").click();
		await label("pid 1").getByRole("button").click();
		await label("pid 2").getByRole("button").click();
		await label("queue").getByText("pin").click();
		await label("40 processes").getByRole("button").click();
		await settle();
		assert.equal(await page.locator(".label.group").count(), 0);
		await page.mouse.move(...(await pointAt("queue", 90_000, [0, 139_000])));
		await page.locator(".tip", { hasText: "queue" }).waitFor();
		assert.match(await textOf(".tip"), /queue.*: 8\b/);
	});

	test("names stay text, served and saved", async () => {
		const source = join(folder, "<b>é", "<i>.c");
		mkdirSync(join(folder, "<b>é"));
		writeFileSync(
			source,
			`#include <time.h>\nint main(void) {\n while (clock() < 100000) for (volatile int i = 0; i < 99999; i++); // ${MARKUP}\n}\n`,
		);
		run("cc", "-g", "-O1", source, "-o", "<u>");
		warpline("record", "-o", "code.wl", "--", "./<u>", MARKUP);
		writeFileSync(
			join(folder, "names.json"),
			JSON.stringify([
				{ ph: "M", pid: 1, name: "process_name", args: { name: MARKUP } },
				{ ph: "X", pid: 1, tid: 1, ts: 0, dur: 90, cat: "cpu_op", name: MARKUP },
				{
					ph: "X",
					pid: 1,
					tid: 1,
					ts: 1,
					dur: 5,
					cat: "cuda_runtime",
					name: "cudaLaunchKernel",
					args: { correlation: 1 },
				},
				{
					ph: "X",
					pid: 0,
					tid: 7,
					ts: 9,
					dur: 50,
					cat: "kernel",
					name: MARKUP,
					args: { correlation: 1, device: 0, stream: 7 },
				},
			]),
		);
		warpline("import", "names.json", "-o", "names.wl");
		for (const [name, views] of [
			["code", ["Source"]],
			["names", ["Summary", "Timeline", "Top-down", "Kernels"]],
		]) {
			warpline("report", `${name}.wl`, "--html", `${name}.html`);
			for (const file of [`${name}.wl`, `${name}.html`]) {
				await open(file);
				for (const view of views) {
					await page.locator("nav").getByText(view).click();
					await settle();
					assert.ok((await textOf("main")).includes(MARKUP), `${file}: ${view}`);
					assert.equal(await page.locator("main :is(script, img, i, u)").count(), 0);
				}
				assert.equal(await page.evaluate(() => window.ran), undefined);
			}
		}
	});

	test("a saved report needs no server", async () => {
		warpline("report", EDGES, "--html", "edges.html");
		await open("edges.html");
		const cpu = value(EDGES, "select sum(weight_ns) from samples");
		assertShows(await textOf(".figure:has-text('CPU time')"), cpu);
		await click("In the source");
		assert.match(await textOf(".lines .chosen"), /\w/);
		await click("Flame graph");
		assertShows(await textOf(".controls .faint"), cpu);
		await click("Timeline");
		assertShows(
			await textOf(".label:has-text('CUDA calls') .faint"),
			value(EDGES, "select sum(end_ns - start_ns) from calls"),
		);
	});

	test("an empty or incomplete recording says so", async () => {
		const bytes = readFileSync(TRAINING);
		writeFileSync(join(folder, "empty.wl"), bytes.subarray(0, 16));
		writeFileSync(join(folder, "cut.wl"), bytes.subarray(0, bytes.length / 2));
		warpline("report", "empty.wl", "--html", "empty.html");
		for (const file of ["empty.wl", "empty.html"]) {
			await open(file);
			assert.match(await textOf(".warning"), /is empty/);
		}
		await open("cut.wl", { view: "timeline", zoom: "nonsense", time: "9..1", focus: "x" });
		assert.match(await textOf(".warning"), /is incomplete/);
		assert.ok(await page.locator(".label.thread").count());
	});

	test("counts are never shown as times", async () => {
		const calls =
			"events: Ir\nfl=a.c\nfn=main\n1 1000\ncfn=leaf\ncalls=1 5\n2 3000\nfn=leaf\n5 3000\n";
		writeFileSync(join(folder, "callgrind.out"), calls);
		warpline("import", "callgrind.out", "-o", "counted.wl");
		warpline("report", "counted.wl", "--html", "counted.html");
		for (const file of ["counted.wl", "counted.html"]) {
			for (const view of ["summary", "flame", "top-down", "bottom-up", "source"]) {
				await open(file, { view });
				assert.match(await textOf("main"), /[34],000/);
				assert.doesNotMatch(await textOf("body"), /\d (ns|µs|ms)\b|is empty|Timeline/);
			}
		}
	});

	test("OpenMP's regions are in the summary and on the timeline", async () => {
		const source = fixture("../../programs/runtimes/openmp.c");
		run("gcc", "-O2", "-g", "-fopenmp", source, "-o", "openmp");
		warpline("record", "-o", "openmp.wl", "--", "./openmp", "callers", "1");
		await open("openmp.wl", { view: "summary" });
		const regions = "SELECT sum(end_ns - start_ns) FROM regions WHERE kind = 'region'";
		assertShows(await textOf("tr:has-text('omp parallel')"), value("openmp.wl", regions));
		await open("openmp.wl", { view: "timeline" });
		assert.equal(await page.locator(".label", { hasText: "OpenMP regions" }).count(), 2);
	});

	test("there are two themes, and help", async () => {
		await open(EDGES);
		const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
		const light = await ground();
		await press("t");
		assert.notEqual(await ground(), light);
		await press("?");
		assert.match(await textOf("dialog[open]"), /Zoom at the pointer/);
	});
});
