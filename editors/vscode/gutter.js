/** A column of costs beside the line numbers. An icon there would take the breakpoints' place. */
const vscode = require("vscode");
const { costsOfFile, labelOf } = require("./costs.js");

const HOT_SHARE = 0.05;

class Gutter {
	/** @type {import("./costs.js").Costs | undefined} */
	#costs;
	/** @type {Set<string>} Files whose lines have moved since the recording. */
	#outdated = new Set();
	#column = vscode.window.createTextEditorDecorationType({
		before: {
			width: "10ch",
			margin: "0 1ch 0 0",
			color: new vscode.ThemeColor("descriptionForeground"),
		},
	});
	#hotLine = vscode.window.createTextEditorDecorationType({
		overviewRulerColor: new vscode.ThemeColor("charts.red"),
		overviewRulerLane: vscode.OverviewRulerLane.Left,
	});
	#watches = [
		vscode.window.onDidChangeVisibleTextEditors(() => this.#paintAll()),
		vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
			if (!contentChanges.some((each) => !each.range.isSingleLine || each.text.includes("\n")))
				return;
			if (!this.#costs || this.#outdated.has(document.uri.fsPath)) return;
			this.#outdated.add(document.uri.fsPath);
			this.#paintAll();
		}),
	];

	/** @param {import("./costs.js").Costs | undefined} costs */
	show(costs) {
		this.#costs = costs;
		this.#outdated.clear();
		this.#paintAll();
	}

	#paintAll() {
		for (const editor of vscode.window.visibleTextEditors) this.#paint(editor);
	}

	/** @param {vscode.TextEditor} editor */
	#paint(editor) {
		const { uri, lineCount } = editor.document;
		const lines =
			this.#costs &&
			!this.#outdated.has(uri.fsPath) &&
			costsOfFile(this.#costs, uri.fsPath, vscode.workspace.asRelativePath(uri, false));
		/** @type {vscode.DecorationOptions[][]} */
		const [cells, hotLines] = [[], []];
		// Every line gets a cell, so that the code stays aligned.
		for (let row = 0; lines && row < lineCount; row++) {
			const cost = lines[row + 1];
			const range = new vscode.Range(row, 0, row, 0);
			const isHot = cost && Math.max(cost.self, cost.gpu) >= HOT_SHARE;
			const before = {
				contentText: (cost ? labelOf(cost) : "").padStart(10).replaceAll(" ", "\u00a0"),
				...(isHot && { color: new vscode.ThemeColor("charts.red"), fontWeight: "bold" }),
			};
			const hoverMessage = cost?.details.map((text) =>
				new vscode.MarkdownString().appendText(text),
			);
			cells.push({ range, hoverMessage, renderOptions: { before } });
			if (isHot) hotLines.push({ range });
		}
		editor.setDecorations(this.#column, cells);
		editor.setDecorations(this.#hotLine, hotLines);
	}

	dispose() {
		for (const each of [this.#column, this.#hotLine, ...this.#watches]) each.dispose();
	}
}

module.exports = { Gutter };
