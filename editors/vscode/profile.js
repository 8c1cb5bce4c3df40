/** Records the program of a launch configuration, as a task with a terminal of its own. */
const fs = require("node:fs/promises");
const path = require("node:path");
const vscode = require("vscode");

/** @param {string | undefined} name */
async function chooseConfiguration(name) {
	const choices = (vscode.workspace.workspaceFolders ?? []).flatMap((folder) =>
		vscode.workspace
			.getConfiguration("launch", folder)
			.get("configurations", /** @type {vscode.DebugConfiguration[]} */ ([]))
			.filter((each) => each.type === "warpline" && each.request === "launch")
			.filter((each) => name === undefined || each.name === name)
			.map((each) => ({ label: each.name, description: folder.name, folder, launch: each })),
	);
	if (!choices.length) throw new Error('launch.json needs a configuration of type "warpline".');
	return choices.length === 1 ? choices[0] : vscode.window.showQuickPick(choices);
}

/**
 * VS Code fills in variables such as ${workspaceFolder} when it runs the task.
 * @param {string} warpline
 * @param {vscode.DebugConfiguration} launch
 * @param {string} output
 */
function executionOf(warpline, launch, output) {
	/** @type {string[]} */
	let command = [...(launch.launcher ?? []), launch.program, ...(launch.args ?? [])];
	const words = [warpline, "record", "-o", output, ...(launch.profileOptions ?? [])];
	/** @type {vscode.ProcessExecutionOptions} */
	const options = { cwd: launch.cwd, env: launch.env };
	if (launch.host) {
		// The folder there stands for this one.
		command = command.map((word) => word.replaceAll("${workspaceFolder}", "."));
		const variables = Object.entries(launch.env ?? {}).map((pair) => pair.join("="));
		if (variables.length) command.unshift("env", ...variables);
		words.push(`--host=${launch.host}`);
	}
	if (launch.stdin) words.unshift("/bin/sh", "-c", 'exec "$@" <"$0"', launch.stdin);
	return new vscode.ProcessExecution(words[0], [...words.slice(1), "--", ...command], options);
}

/**
 * Gives the recording, or nothing if the user thought better of it.
 * @param {string} warpline
 * @param {string | undefined} name of the configuration; without one it asks
 * @param {vscode.ExtensionContext} context
 */
async function profile(warpline, name, context) {
	const choice = await chooseConfiguration(name);
	if (!choice) return undefined;
	if (choice.launch.emulate) throw new Error("An emulated run has no times to show.");
	const folder = (context.storageUri ?? context.globalStorageUri).fsPath;
	const output = path.join(folder, "profile.wl");
	await fs.mkdir(folder, { recursive: true });
	await fs.rm(output, { force: true, recursive: true });

	const execution = executionOf(warpline, choice.launch, output);
	const title = `Profile ${choice.label}`;
	const task = new vscode.Task({ type: "process" }, choice.folder, title, "Warpline", execution);
	await new Promise((resolve, reject) => {
		const watch = vscode.tasks.onDidEndTask((event) => {
			if (event.execution.task.name === title) resolve(watch.dispose());
		});
		vscode.tasks.executeTask(task).then(undefined, reject);
	});
	await fs.access(output).catch(() => {
		throw new Error("Nothing was recorded; the terminal says why.");
	});
	return vscode.Uri.file(output);
}

module.exports = { profile };
