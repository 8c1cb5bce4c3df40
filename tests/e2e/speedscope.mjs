// node speedscope.mjs PAGE FILE...: opens each file in speedscope's page, has the page save what
// it understood, and prints those documents as one array.
import { readFileSync } from "node:fs";
import process from "node:process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [index, ...files] = process.argv.slice(2);
const browser = await chromium.launch({
	executablePath: process.env.CHROMIUM,
	args: [
		"--disable-background-networking",
		"--disable-component-update",
		"--use-angle=swiftshader",
		"--enable-unsafe-swiftshader",
	],
});
const documents = [];
for (const file of files) {
	const page = await browser.newPage({ viewport: { width: 320, height: 200 }, offline: true });
	await page.goto(pathToFileURL(index).href);
	await page.setInputFiles("input[type=file]", file);
	await page.getByText("Left Heavy").waitFor();
	const saving = page.waitForEvent("download");
	await page.keyboard.press("Control+s");
	documents.push(JSON.parse(readFileSync(await (await saving).path(), "utf8")));
	await page.close();
}
await browser.close();
process.stdout.write(JSON.stringify(documents));
