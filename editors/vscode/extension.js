/** Starts `warpline dap` for VS Code's debugger, and registers the commands. */
const vscode = require("vscode");
const { readCosts } = require("./costs.js");
const { setGpuFocus } = require("./focus.js");
const { Gutter } = require("./gutter.js");
const { profile } = require("./profile.js");

function warplinePath() {
	return vscode.workspace.getConfiguration("warpline").get("path", "warpline");
}

/** @param {vscode.DebugSession} session */
function describeAdapter(session) {
	const host = session.configuration.host;
	return new vscode.DebugAdapterExecutable(
		warplinePath(),
		host ? ["dap", `--host=${host}`] : ["dap"],
		{ cwd: session.workspaceFolder?.uri.fsPath },
	);
}

/** @param {vscode.ExtensionContext} context */
function activate(context) {
	const gutter = new Gutter();

	/** @param {vscode.Uri} [recording] */
	async function showCosts(recording) {
		recording ??= (await vscode.window.showOpenDialog({ filters: { Recordings: ["wl"] } }))?.[0];
		if (!recording) return undefined;
		const costs = await readCosts(warplinePath(), recording.fsPath);
		gutter.show(costs);
		if (costs.warning) vscode.window.showWarningMessage(costs.warning);
		return costs;
	}

	/** @param {string} [name] of a launch configuration */
	async function profileAndShow(name) {
		const recording = await profile(warplinePath(), name, context);
		return recording && showCosts(recording);
	}

	context.subscriptions.push(
		gutter,
		vscode.debug.registerDebugAdapterDescriptorFactory("warpline", {
			createDebugAdapterDescriptor: describeAdapter,
		}),
		vscode.commands.registerCommand("warpline.profile", profileAndShow),
		vscode.commands.registerCommand("warpline.showCosts", showCosts),
		vscode.commands.registerCommand("warpline.hideCosts", () => gutter.show(undefined)),
		vscode.commands.registerCommand("warpline.setGpuFocus", setGpuFocus),
	);
}

module.exports = { activate };
