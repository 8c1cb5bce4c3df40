/** Uses the extension in code-server, with the keyboard: node vscode.js URL PROJECT PICTURES. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { chromium } from "playwright-core";

const [url, project, pictures] = process.argv.slice(2);
const program = process.env.CHROMIUM ?? "chromium";
const browser = await chromium.launch({
	executablePath: execFileSync("which", [program], { encoding: "utf8" }).trim(),
	args: [
		"--disable-gpu",
		"--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	],
});
const page = await browser.newPage({ viewport: { width: 1400, height: 1100 } });
page.setDefaultTimeout(90000);
const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

async function choose(text, row) {
	await page.locator(".quick-input-box input").fill(text);
	if (row) await see(".quick-input-list .monaco-list-row.focused", row);
	await page.keyboard.press("Enter");
}

async function palette(text, row) {
	await page.keyboard.press("F1");
	await choose(text, row);
}

async function goTo(file, text) {
	const lines = fs.readFileSync(`${project}/${file}`, "utf8").split("\n");
	await palette(`${file}:${lines.findIndex((line) => line.includes(text)) + 1}`, file);
	await see(".view-line", text);
}

/** Each shown line that has a cost, as the page draws it. */
function costs() {
	return page.$$eval(".editor-instance .view-line", (lines) =>
		lines.flatMap((line) =>
			[...line.querySelectorAll("span")]
				.map((span) => getComputedStyle(span, "::before").content.match(/([\d.]+)%/))
				.filter(Boolean)
				.map((found) => [Number(found[1]), line.textContent.replaceAll("\u00a0", " ")]),
		),
	);
}

try {
	await page.goto(`${url}?folder=${encodeURIComponent(project)}`);
	await page.locator("input[type=password]").fill(process.env.PASSWORD);
	await page.keyboard.press("Enter");
	await see(".explorer-item", "sieve.c");

	await goTo("sieve.c", "cross_out(");
	await palette(">Warpline: Profile", "Warpline: Profile");
	await see(".quick-input-list .monaco-list-row", "primes");
	await choose("primes", "primes");
	for (let i = 0; i < 300 && !(await costs()).length; i++) await page.waitForTimeout(300);
	const [[share, hottest]] = (await costs()).sort((a, b) => b[0] - a[0]);
	assert.ok(share > 30, hottest);
	await page.screenshot({ path: `${pictures}/vscode-costs.png` });
	await palette(">Warpline: Hide the Costs", "Hide the Costs");
	for (let i = 0; i < 100 && (await costs()).length; i++) await page.waitForTimeout(100);
	assert.deepEqual(await costs(), []);

	await goTo("convolve.cu", "float rows[3]");
	await page.keyboard.press("F9");
	await page.keyboard.press("F5");
	await see(".debug-call-stack .thread", /GPU thread \(0,0,0\) block \(0,0,0\) convolve/);
	await palette(">Warpline: Set the GPU Focus", "Set the GPU Focus");
	await see(".quick-input-title", "convolve<<<(4,4,1), (8,8,1)>>>");
	await choose("(0,0,0) (3,6,0)");
	await see(".debug-variables .monaco-list-row", /^y\s*=\s*6$/);
	await see(".debug-variables .monaco-list-row", /^x\s*=\s*3$/);
	await page.keyboard.press("F10");
	await see(".debug-variables .monaco-list-row", /^dy\s*=/);
	await see(".debug-variables .monaco-list-row", /^y\s*=\s*6$/);
} finally {
	await page.screenshot({ path: `${pictures}/vscode-last.png` });
	await browser.close();
}
