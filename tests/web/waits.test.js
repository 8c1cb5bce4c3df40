// Follows a wait to the thread that ended it. The recording is the first argument.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertShows, click, close, open, page, query, textOf } from "./harness.js";

const FILE = process.argv[2];
after(close);

const [wait] = query(
	FILE,
	`SELECT waits.* FROM waits JOIN frames USING (stack_id)
	 WHERE cause = 'lock' AND function = 'on_mutex'`,
);

test("the summary names the lock's holder", async () => {
	await open(FILE, { view: "summary" });
	assert.match(await textOf(".split"), /asleep/);
	assert.match(await textOf("main"), /on_mutex known\.c:\d+\s+lock[^]+?hold_mutex known\.c:\d+/);
});

test("a wait leads to its waker", async () => {
	await open(FILE, { view: "timeline" });
	const ask = (route) => page.evaluate(async (url) => (await fetch(url)).json(), `api/${route}`);
	const { lanes } = await ask("tracks");
	const waits = lanes.filter((lane) => lane.kind === "waits");
	const own = waits.find((lane) => lane.tid === wait.tid && lane.depth === 0);
	const waker = waits.find((lane) => lane.tid === wait.waker_tid && lane.depth === 1);
	const { arrows } = await ask(`timeline?lanes=${own.id},${waker.id}&width=1000`);
	assert.ok(
		arrows.some(([from, , to, end]) => from === waker.id && to === own.id && end === wait.end_ns),
	);

	await open(FILE, { view: "timeline", event: `${own.id}..${wait.start_ns + 1000}` });
	await page.getByText("woken by").waitFor();
	assertShows(await textOf(".details"), wait.duration_ns);
	if (process.env.SHOT) await page.screenshot({ path: process.env.SHOT });
	await click(`, tid ${wait.waker_tid}`);
	assert.match(await textOf(".details"), /hold_mutex/);
});
