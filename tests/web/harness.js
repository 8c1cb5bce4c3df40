// Runs the built program and a browser, as a user would.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const WARPLINE = join(process.env.WARPLINE_BUILD ?? join(ROOT, "build"), "bin", "warpline");

export const folder = mkdtempSync(join(tmpdir(), "warpline-web-"));
export const fixture = (name) => join(ROOT, "tests", "fixtures", "gpu", name);
export const example = (name) => join(ROOT, "examples", "recordings", name);
export const run = (...words) =>
	execFileSync(words[0], words.slice(1), { cwd: folder, encoding: "utf8", stdio: "pipe" });
export const warpline = (...words) => run(WARPLINE, ...words);
export const query = (file, sql) => JSON.parse(warpline("query", "--json", file, sql));
export const value = (file, sql) => Object.values(query(file, sql)[0])[0];

const browser = await chromium.launch({
	executablePath: process.env.CHROMIUM ?? run("sh", "-c", "command -v chromium").trim(),
	args: [
		"--disable-gpu",
		"--disable-quic",
		"--disable-background-networking",
		"--disable-component-update",
	],
});
export const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
page.setDefaultTimeout(60_000);

const servers = new Map();
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on(
	"request",
	(request) =>
		/^(http:\/\/127\.0\.0\.1:|file:|blob:)/.test(request.url()) || faults.push(request.url()),
);

/** Waits until all is loaded and drawn. Fails if the page threw, or asked for anything outside. */
export async function settle() {
	await page.waitForFunction(async () => {
		for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
		return true;
	});
	await page.waitForFunction(
		() => document.querySelector("main > *") && !document.querySelector("[aria-busy=true]"),
	);
	assert.deepEqual(faults.splice(0), []);
}

async function serve(file, options) {
	const child = spawn(WARPLINE, ["view", file, "--no-open", ...options], {
		cwd: folder,
		stdio: ["ignore", "pipe", "ignore"],
	});
	const ended = once(child, "exit");
	const [line] = await Promise.race([once(child.stdout, "data"), ended]);
	return { child, ended, url: String(line).trim() };
}

/** Opens a recording through its server, or a saved report. */
export async function open(file, state = {}, options = []) {
	const isSaved = file.endsWith(".html");
	const key = [file, ...options].join(" ");
	if (!isSaved && !servers.has(key)) servers.set(key, await serve(file, options));
	await page.goto("about:blank");
	await page.goto(
		`${isSaved ? pathToFileURL(join(folder, file)) : servers.get(key).url}#${new URLSearchParams(state)}`,
	);
	await settle();
}

export async function click(text) {
	await page.getByText(text).first().click();
	await settle();
}

export async function press(key) {
	await page.keyboard.press(key);
	await settle();
}

export const textOf = (selector) => page.locator(selector).first().innerText();

/** A range of the address. */
export function range(key) {
	return new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key)?.split("..").map(Number);
}

/** Fails unless the first time in a text is `ns`, to the three digits shown. */
export function assertShows(text, ns) {
	const [, number, unit] = /([\d.]+) (ns|µs|ms|s)\b/.exec(text) ?? [];
	const shown = number * { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 }[unit];
	assert.ok(Math.abs(shown - ns) <= ns * 0.005, `"${text}" does not show ${ns} ns`);
}

export async function close() {
	await browser.close();
	for (const { child } of servers.values()) child.kill();
	for (const { ended } of servers.values()) assert.deepEqual(await ended, [0, null]);
	rmSync(folder, { recursive: true });
}
