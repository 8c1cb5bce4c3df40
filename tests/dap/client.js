/** Microsoft's test client, with the few habits of an editor that each sitting needs. */
import assert from "node:assert/strict";
import fs from "node:fs";
import support from "@vscode/debugadapter-testsupport";

/** What the Python side has prepared: the adapter's command, programs and sources. */
export const given = JSON.parse(process.env.GIVEN);

export function lineOf(path, comment) {
	const lines = fs.readFileSync(path, "utf8").split("\n");
	const position = lines.findIndex((line) => line.replace(/ \*\/$/, "").endsWith(` ${comment}`));
	assert.notEqual(position, -1, comment);
	return position + 1;
}

export class Editor extends support.DebugClient {
	output = { stdout: "", stderr: "", console: "" };
	stops = [];

	static async open(test) {
		const editor = new Editor(given.adapter, "dap", "warpline", undefined, true);
		editor.defaultTimeout = 60000;
		editor.on("output", ({ body }) => (editor.output[body.category] += body.output));
		editor.on("stopped", ({ body }) => editor.stops.push(body));
		await editor.start();
		test.after(async () => {
			test.diagnostic(JSON.stringify([editor.output, editor.stops]));
			if (!editor.hasLeft) await editor.stop();
		});
		return editor;
	}

	async ask(command, parameters) {
		this.hasLeft ||= command === "disconnect";
		return (await this.send(command, parameters)).body;
	}

	/** Sends the request, and gives the body of the event that follows. */
	async until(event, command, parameters) {
		return (await Promise.all([this.waitForEvent(event), this.send(command, parameters)]))[0].body;
	}

	async load(request, configuration) {
		await this.initializeRequest();
		await this.until("initialized", request, { noInit: true, ...configuration });
	}

	/** Each wish names its line by the comment on it. */
	async breakAt(path, ...wishes) {
		const breakpoints = wishes.map(({ at, ...rest }) => ({ line: lineOf(path, at), ...rest }));
		return (await this.ask("setBreakpoints", { source: { path }, breakpoints })).breakpoints;
	}

	async frames(threadId) {
		return (await this.ask("stackTrace", { threadId })).stackFrames;
	}

	async members(variablesReference, options) {
		const { variables } = await this.ask("variables", { variablesReference, ...options });
		return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
	}

	async scope(frame, position = 0) {
		return (await this.ask("scopes", { frameId: frame.id })).scopes[position].variablesReference;
	}

	async locals(frame) {
		return this.members(await this.scope(frame));
	}

	async evaluate(frame, expression, context = "watch") {
		return (await this.ask("evaluate", { frameId: frame?.id, expression, context })).result;
	}
}
