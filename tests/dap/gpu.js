import assert from "node:assert/strict";
import test from "node:test";
import { Editor, given, lineOf } from "./client.js";

const { program, ptx, source } = given;

test("a warp's lanes are threads, and the focus moves and lasts", async (t) => {
	const editor = await Editor.open(t);
	await editor.load("launch", { program, args: [ptx, "smooth"], emulate: true });
	const [mark] = await editor.breakAt(source, { at: "after the barrier" });
	assert.equal(mark.reason, "pending");
	const found = await editor.until("breakpoint", "configurationDone");
	assert.deepEqual([found.breakpoint.id, found.breakpoint.verified], [mark.id, true]);
	let { threadId } = editor.stops[0] ?? (await editor.waitForEvent("stopped")).body;
	const { kernels } = await editor.ask("gpuFocus", { threadId });
	assert.equal(`${kernels[0].name} ${kernels[0].grid} ${kernels[0].block}`, "smooth 4,1,1 64,1,1");
	await assert.rejects(editor.ask("gpuFocus", { thread: [64] }));

	({ threadId } = await editor.until("stopped", "gpuFocus", { block: [0], thread: [19] }));
	const { threads } = await editor.ask("threads");
	const lanes = threads.filter((thread) => thread.name.startsWith("GPU"));
	assert.equal(lanes.length, 32);
	assert.deepEqual(lanes[19], { id: threadId, name: "GPU thread (19,0,0) block (0,0,0) smooth" });
	for (const lane of [5, 19])
		assert.equal(
			(await editor.locals((await editor.frames(lanes[lane].id))[0])).i.value,
			`${lane}`,
		);
	assert.ok((await editor.frames(threads[0].id)).some((frame) => frame.name === "main"));

	await editor.breakAt(source);
	assert.equal((await editor.until("stopped", "next", { threadId })).threadId, threadId);
	const [frame] = await editor.frames(threadId);
	assert.equal(frame.line, lineOf(source, "after the barrier") + 1);
	const { tile } = await editor.locals(frame);
	assert.equal((await editor.members(tile.variablesReference))[8].value, "7");
	const typed = { frameId: frame.id, expression: "cuda thread 12", context: "repl" };
	assert.equal((await editor.until("stopped", "evaluate", typed)).threadId, lanes[12].id);

	const faulty = { program, args: [ptx, "strays"], emulate: true, noInit: true };
	const fault = await editor.until("stopped", "restart", { arguments: faulty });
	assert.match((await editor.ask("exceptionInfo", fault)).exceptionId, /CUDA_EXCEPTION/);
	const [culprit] = await editor.frames(fault.threadId);
	assert.equal(culprit.line, lineOf(source, "strays"));
	assert.equal(await editor.evaluate(culprit, "i"), "101");
	await editor.until("terminated", "terminate");
});
