// An MPI job in the viewer. WARPLINE_JOB is a recording of `mpi_planted chain` on three ranks.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
	assertShows,
	click,
	close,
	open,
	page,
	query,
	range,
	settle,
	textOf,
	warpline,
} from "./harness.js";

const JOB = process.env.WARPLINE_JOB;
const NAMES = 64;
const RULER = 20;
const report = JSON.parse(warpline("report", JOB, "--json"));
const messages = query(JOB, "SELECT * FROM messages ORDER BY send_ns");

/** The place on the page of a rank at a time. */
async function pointAt(rank, ns, [from, to] = [0, report.wall_ns]) {
	const box = await page.locator(".lanes").boundingBox();
	return [
		box.x + NAMES + ((ns - from) / (to - from)) * (box.width - NAMES),
		box.y + RULER + ((rank + 0.5) * (box.height - RULER)) / 3,
	];
}

async function tipAt([x, y]) {
	await page.mouse.move(x, y);
	return textOf(".tip");
}

after(close);

test("the summary has the verdict, the sections and the cause", async () => {
	await open(JOB, { view: "summary" });
	assert.equal(await textOf(".job-verdict h1"), report.mpi.verdict);
	assert.equal(await page.locator(".sections .card").count(), 7);
	assertShows(
		await textOf(".card:has-text('Who made others wait') tbody"),
		report.mpi.waits[0].waited_ns,
	);
});

test("ranks over time show who waits, and each message's arrow", async () => {
	await open(JOB, { view: "ranks" });
	assert.match(await textOf(".arrows"), new RegExp(`^${messages.length} message arrows`));
	const { start_ns: start, end_ns: end } = report.findings.find((row) => row.rank === 1);
	assert.match(await tipAt(await pointAt(2, (start + end) / 2)), /Waiting for another rank/);
	assert.match(await tipAt(await pointAt(1, (start + end) / 2)), /Outside MPI/);
	const [first] = messages;
	assert.match(
		await tipAt(await pointAt(1.5, (first.send_ns + first.receive_ns) / 2)),
		/Rank (1 to rank 2|2 to rank 0): 8 B/,
	);
});

test("the matrix has the bytes, and follows a dragged selection", async () => {
	await open(JOB, { view: "ranks" });
	const cell = async () => {
		const box = await page.locator(".matrix").boundingBox();
		return tipAt([box.x + 32 + 2.5 * 96, box.y + 32 + 1.5 * 96]);
	};
	assert.match(await cell(), /Rank 1 to rank 2\s+24 B in 3 messages/);
	await page.mouse.move(...(await pointAt(0, 0)));
	await page.mouse.down();
	await page.mouse.move(...(await pointAt(0, (messages[1].send_ns + messages[2].send_ns) / 2)), {
		steps: 3,
	});
	await page.mouse.up();
	await settle();
	assert.ok(range("time")[1] < messages[2].send_ns);
	assert.match(await cell(), /8 B in 1 message/);
});

test("source lines split their time", async () => {
	await open(JOB, { view: "source", function: "pass_along" });
	const title = await page.locator("tr:has-text('MPI_ANY_TAG') .time-split").getAttribute("title");
	const receive = report.mpi.calls.find((row) => row.name === "MPI_Recv");
	assertShows(/.* waiting/.exec(title)[0], receive.waited_ns / 3);
});

test("a receive on the timeline leads to its send", async () => {
	await open(JOB, { view: "timeline" });
	const { lanes, processes } = await page.evaluate(() => fetch("api/tracks").then((r) => r.json()));
	const rank = processes.find((process) => process.rank === 2);
	const lane = lanes.find((each) => each.process === rank.id && each.name === "MPI");
	await open(JOB, { view: "timeline", event: `${lane.id}..${messages[0].receive_ns - 1}` });
	assert.match(await textOf(".details"), /received from\s+MPI_Send/);
});

test("a saved report has the ranks too", async () => {
	warpline("report", JOB, "--html", "job.html");
	await open("job.html");
	await click(/^Ranks$/);
	assert.match(await textOf(".arrows"), /^6 message arrows$/);
});
