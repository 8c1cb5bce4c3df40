import assert from "node:assert/strict";
import test from "node:test";
import { Editor, given, lineOf } from "./client.js";

const { program, source, launcher } = given;

test("ranks are threads, and step together through a collective call", async (t) => {
	const editor = await Editor.open(t);
	await editor.load("launch", { program, launcher });
	await editor.breakAt(source, { at: "meets" });
	const allStopped = async () => {
		while (!editor.stops.some((stop) => stop.allThreadsStopped))
			await editor.waitForEvent("stopped");
		editor.stops = [];
	};
	await editor.ask("configurationDone");
	await allStopped();
	const ranks = (await editor.ask("threads")).threads.slice(0, 3);
	assert.deepEqual(
		ranks.map((rank) => rank.name),
		["rank 0", "rank 1", "rank 2"],
	);
	const frames = await Promise.all(ranks.map(async (rank) => (await editor.frames(rank.id))[0]));
	const own = await Promise.all(frames.map((frame) => editor.evaluate(frame, "own")));
	assert.deepEqual(own, ["10", "20", "30"]);
	const variablesReference = await editor.scope(frames[2]);
	await editor.ask("setVariable", { variablesReference, name: "own", value: "300" });
	const pointer = await editor.ask("evaluate", { frameId: frames[2].id, expression: "&own" });
	const { data } = await editor.ask("readMemory", { ...pointer, count: 4 });
	assert.equal(Buffer.from(data, "base64").readInt32LE(), 300);

	await editor.ask("next", { threadId: ranks[1].id });
	await allStopped();
	assert.match(await editor.evaluate(undefined, "print sum", "repl"), /0-2.*330/s);

	// One rank stops while the others run on, into MPI_Finalize.
	await editor.breakAt(source, { at: "prints" });
	const stop = await editor.until("stopped", "continue", { threadId: ranks[0].id });
	assert.deepEqual([stop.threadId, stop.allThreadsStopped], [ranks[1].id, false]);
	assert.equal((await editor.frames(stop.threadId))[0].line, lineOf(source, "prints"));
	await assert.rejects(editor.frames(ranks[0].id), /running/);
	assert.equal((await editor.until("exited", "continue", stop)).exitCode, 0);
	assert.match(editor.output.stdout, /sum 330/);
});
