import assert from "node:assert/strict";
import test from "node:test";
import { Editor, given, lineOf } from "./client.js";

const { program, source } = given;

test("the editor's paths stand for those on the other host", async (t) => {
	const editor = await Editor.open(t);
	const launch = { program, args: ["one\n'two'"], noInit: true };
	await editor.hitBreakpoint(launch, { path: source, line: lineOf(source, "sums") });
	assert.equal(editor.output.stdout, "one\n'two'|\n");
	const { threadId } = editor.stops[0];
	assert.equal(await editor.evaluate((await editor.frames(threadId))[0], "shape->sides[1]"), "40");
	await editor.breakAt(source);

	// A source that no map covers is sent as text.
	const other = { ...launch, program: given.unmapped, stopOnEntry: true };
	await editor.until("stopped", "restart", { arguments: other });
	const [frame] = await editor.frames(threadId);
	const { content } = await editor.ask("source", frame.source);
	assert.match(content.split("\n")[frame.line - 1], /argc > 1/);
	assert.equal((await editor.until("exited", "continue", { threadId })).exitCode, 3);
});
