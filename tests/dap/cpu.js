import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import test from "node:test";
import { Editor, given, lineOf } from "./client.js";

const { program, source } = given;
const values = (members) => Object.values(members).map((member) => member.value);

test("looks at everything, changes a value and runs to the end", async (t) => {
	const editor = await Editor.open(t);
	const launch = { program, args: ['it\'s "é" $x'], env: { GREETING: "a b" }, noInit: true };
	await editor.hitBreakpoint(launch, { path: source, line: lineOf(source, "calls") });
	assert.equal(editor.output.stdout, 'it\'s "é" $x|a b\n');
	const { threadId } = editor.stops[0];
	assert.equal((await editor.until("stopped", "stepIn", { threadId })).reason, "step");
	const [inner, outer] = await editor.frames(threadId);
	assert.deepEqual([inner.name, inner.line], ["perimeter", lineOf(source, "sums")]);

	const { large } = await editor.locals(outer);
	const { sides, next, name } = await editor.members(large.variablesReference);
	assert.equal(sides.indexedVariables, 3);
	assert.deepEqual(values(await editor.members(sides.variablesReference)), ["30", "40", "50"]);
	assert.match((await editor.members(next.variablesReference)).name.value, /"small"/);
	const memory = await editor.ask("readMemory", { ...name, offset: 1, count: 4 });
	assert.equal(atob(memory.data), "arge");
	const nothing = await editor.ask("readMemory", { memoryReference: "0x10", count: 8 });
	assert.deepEqual([nothing.data, nothing.unreadableBytes], ["", 8]);
	const squares = await editor.ask("evaluate", { expression: "squares", frameId: inner.id });
	const page = await editor.members(squares.variablesReference, { start: 998, count: 100 });
	assert.deepEqual(values(page), ["996004", "998001"]);
	const { more } = await editor.members(squares.variablesReference);
	assert.equal(values(await editor.members(more.variablesReference))[0], "40000");
	assert.ok(values(await editor.members(await editor.scope(inner, 1))).length > 16);

	const here = inner.instructionPointerReference;
	const around = { memoryReference: here, instructionOffset: -50, instructionCount: 53 };
	const { instructions } = await editor.ask("disassemble", around);
	assert.equal(instructions.length, 53);
	assert.equal(instructions[0].presentationHint, "invalid");
	assert.deepEqual([instructions[50].address, instructions[50].line], [here, inner.line]);

	assert.match(await editor.evaluate(inner, "up", "repl"), /main/);
	await editor.locals(inner);
	assert.match(await editor.evaluate(inner, "p small.sides", "repl"), /= \{3, 4, 5\}$/);
	const typed = { frameId: outer.id, text: "print perim", column: 12 };
	assert.match((await editor.ask("completions", typed)).targets[0].label, /^perimeter/);
	await assert.rejects(editor.evaluate(inner, "absent"), /absent/);
	await assert.rejects(editor.evaluate(inner, "ticks++", "hover"), /does not assign/);
	assert.equal(await editor.evaluate(inner, "ticks <= 0", "hover"), "1");

	const element = Object.keys(await editor.members(sides.variablesReference))[1];
	const change = { variablesReference: sides.variablesReference, name: element, value: "7 * 20" };
	assert.equal((await editor.ask("setVariable", change)).value, "140");
	await editor.until("stopped", "stepOut", { threadId });
	assert.match(editor.output.console, /Returned 220/);
	await assert.rejects(editor.locals(inner), /not of the present stop/);
	assert.equal((await editor.until("exited", "continue", { threadId })).exitCode, 3);
	assert.equal(editor.output.stderr, "total 232\n");
});

test("has each kind of breakpoint, restarts and stops at a crash", async (t) => {
	const editor = await Editor.open(t);
	await editor.load("launch", { program, args: ["crash"], stopOnEntry: true });
	const marks = await editor.breakAt(
		source,
		{ at: "adds", condition: "shape->sides[i] == 4" },
		{ at: "calls again", logMessage: "so far {total}" },
		{ at: "sums", hitCondition: "every other" },
	);
	assert.deepEqual([marks[0].verified, marks[1].verified, marks[2].reason], [true, true, "failed"]);
	const { reason, threadId } = await editor.until("stopped", "configurationDone");
	assert.equal(reason, "entry");
	let stop = await editor.until("stopped", "continue", { threadId });
	assert.deepEqual(stop.hitBreakpointIds, [marks[0].id]);
	assert.match(editor.output.console, /so far 120\n/);

	const scope = await editor.scope((await editor.frames(threadId))[0]);
	const { dataId } = await editor.ask("dataBreakpointInfo", {
		variablesReference: scope,
		name: "sum",
	});
	await editor.ask("setDataBreakpoints", { breakpoints: [{ dataId }] });
	assert.equal((await editor.until("stopped", "continue", { threadId })).reason, "data breakpoint");
	assert.match(editor.output.console, /Changed from 3 to 7/);
	const removal = await editor.until("breakpoint", "evaluate", {
		expression: "delete 1",
		context: "repl",
	});
	assert.deepEqual([removal.reason, removal.breakpoint.id], ["removed", marks[0].id]);
	await editor.ask("setDataBreakpoints", { breakpoints: [] });
	await editor.breakAt(source);
	await editor.ask("setFunctionBreakpoints", {
		breakpoints: [{ name: "perimeter", hitCondition: "2" }],
	});

	assert.equal((await editor.until("stopped", "restart")).reason, "entry");
	stop = await editor.until("stopped", "continue", { threadId });
	assert.equal(stop.reason, "function breakpoint");
	assert.equal(await editor.evaluate((await editor.frames(threadId))[0], "shape->sides[0]"), "3");
	assert.equal((await editor.until("stopped", "continue", { threadId })).reason, "exception");
	assert.equal((await editor.ask("exceptionInfo", { threadId })).exceptionId, "SIGSEGV");
	await editor.evaluate(undefined, "gcore crash.core", "repl");
	assert.equal((await editor.until("exited", "continue", { threadId })).exitCode, 139);

	const reader = await Editor.open(t);
	await reader.load("attach", { program, core: "crash.core" });
	const [frame] = await reader.frames(
		(await reader.until("stopped", "configurationDone")).threadId,
	);
	assert.equal(frame.line, lineOf(source, "crashes"));
	assert.equal((await reader.locals(frame)).total.value, "132");
});

test("attaches, takes breakpoints while running, pauses and lets go", async (t) => {
	const child = spawn("stdbuf", ["-oL", program, "wait"]);
	t.after(() => child.kill("SIGKILL"));
	await once(child.stdout, "data");
	const editor = await Editor.open(t);
	await editor.load("attach", { pid: String(child.pid) });
	const { threadId } = await editor.until("stopped", "configurationDone");
	await editor.ask("continue", { threadId });
	const logged = editor.waitForEvent("output");
	await editor.breakAt(source, { at: "ticks", logMessage: "tick" });
	assert.equal((await logged).body.output, "tick\n");
	// Some pauses find it standing at the log point.
	for (let i = 0; i < 10; i++) {
		await editor.until("stopped", "pause", { threadId });
		await editor.until("output", "continue", { threadId });
	}
	await Promise.all([editor.waitForEvent("stopped"), editor.breakAt(source, { at: "ticks" })]);
	assert.deepEqual(
		editor.stops.map((stop) => stop.reason),
		["entry", ...Array(10).fill("pause"), "breakpoint"],
	);
	await editor.ask("disconnect");
	assert.match(
		fs.readFileSync(`/proc/${child.pid}/status`, "utf8"),
		/State:\t[SR][^]*TracerPid:\t0/,
	);
});

test("stops at a C++ exception, and knows the types in optimised code", async (t) => {
	const editor = await Editor.open(t);
	await editor.load("launch", { program: given.thrower });
	await editor.ask("setExceptionBreakpoints", { filters: ["throw"] });
	const { reason, threadId } = await editor.until("stopped", "configurationDone");
	assert.equal(reason, "exception");
	assert.equal((await editor.ask("exceptionInfo", { threadId })).exceptionId, "throw");
	const { count, name } = await editor.locals((await editor.frames(threadId))[2]);
	assert.deepEqual([count.type, name.type], ["int", "const char *"]);
});
