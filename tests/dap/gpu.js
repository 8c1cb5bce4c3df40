import assert from "node:assert/strict";
import test from "node:test";
import { Editor, given, lineOf } from "./client.js";

const { program, source, emulate } = given;

test("a warp's lanes are threads, and the focus moves and lasts", async (t) => {
	const editor = await Editor.open(t);
	await editor.load("launch", { program, args: ["fault"], emulate });
	await editor.breakAt(source, { at: "before the launch" }, { at: "after the barrier" });
	let { threadId } = await editor.until("stopped", "configurationDone");
	await assert.rejects(editor.ask("gpuFocus"), /no kernel/);
	({ threadId } = await editor.until("stopped", "continue", { threadId }));
	const { kernels } = await editor.ask("gpuFocus", { threadId });
	assert.equal(`${kernels[0].grid} ${kernels[0].block}`, "4,4,1 8,8,1");
	await assert.rejects(editor.ask("gpuFocus", { thread: [9, 9] }));

	({ threadId } = await editor.until("stopped", "gpuFocus", { block: [0], thread: [3, 2] }));
	const { threads } = await editor.ask("threads");
	const lanes = threads.filter((thread) => thread.name.startsWith("GPU"));
	assert.equal(lanes.length, 32);
	assert.equal(lanes[19].id, threadId);
	assert.match(lanes[19].name, /block \(0,0,0\) thread \(3,2,0\) convolve/);
	for (const lane of [5, 19]) {
		const { x, y } = await editor.locals((await editor.frames(lanes[lane].id))[0]);
		assert.equal(`${x.value} ${y.value}`, `${lane % 8} ${lane >> 3}`);
	}
	assert.ok((await editor.frames(threads[0].id)).some((frame) => frame.name === "main"));

	await editor.breakAt(source);
	assert.equal((await editor.until("stopped", "next", { threadId })).threadId, threadId);
	const [frame] = await editor.frames(threadId);
	assert.equal(frame.line, lineOf(source, "after the barrier") + 1);
	assert.equal(await editor.evaluate(frame, "tile[2][3]"), "8.5");
	const { window } = await editor.locals(frame);
	assert.equal((await editor.members(window.variablesReference)).width.value, "32");
	const typed = { frameId: frame.id, expression: "cuda thread (4,1,0)", context: "repl" };
	assert.equal((await editor.until("stopped", "evaluate", typed)).threadId, lanes[12].id);

	const fault = await editor.until("stopped", "continue", { threadId });
	assert.equal(fault.reason, "exception");
	const [culprit] = await editor.frames(fault.threadId);
	assert.equal(culprit.line, lineOf(source, "faults"));
	assert.equal(await editor.evaluate(culprit, "index"), "101");
	await editor.until("terminated", "terminate");
});
