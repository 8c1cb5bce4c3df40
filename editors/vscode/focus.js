/** Asks for a block and a thread, and moves the debugger's GPU focus there. */
const vscode = require("vscode");

/**
 * Reads "(1,2,0) (3,0,0)", "1,2 3" or "block 1 thread 3".
 * @param {string} text
 */
function parseFocus(text) {
	const triples = text.match(/\d+(\s*,\s*\d+){0,2}/g);
	if (triples?.length !== 2 || /[-.]/.test(text)) return undefined;
	const [block, thread] = triples.map((triple) => triple.split(",").map(Number));
	return { block, thread };
}

/** @param {unknown} [given] the text, from a key binding; the tool bar passes something else */
async function setGpuFocus(given) {
	const session = vscode.debug.activeDebugSession;
	if (session?.type !== "warpline") throw new Error("Warpline is not debugging a program.");
	// Since VS Code 1.90; it says which rank is meant.
	const threadId = Reflect.get(vscode.debug, "activeStackItem")?.threadId;
	const now = await session.customRequest("gpuFocus", { threadId });
	const kernel = now.kernels.find((/** @type {{id: number}} */ each) => each.id === now.kernel);
	const hint = "Give a block and a thread, such as (1,0,0) (5,2,0)";
	const text =
		typeof given === "string"
			? given
			: await vscode.window.showInputBox({
					title: kernel && `${kernel.name}<<<(${kernel.grid}), (${kernel.block})>>>`,
					value: `block (${now.block}) thread (${now.thread})`,
					validateInput: (typed) => (parseFocus(typed) ? undefined : hint),
				});
	if (text === undefined) return undefined;
	const focus = parseFocus(text);
	if (!focus) throw new Error(hint);
	return session.customRequest("gpuFocus", { threadId, ...focus });
}

module.exports = { setGpuFocus };
