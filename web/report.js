// Starts a saved report, which holds the other modules as text. It is not a module itself.
{
	/** @type {Record<string, string>} */
	const modules = JSON.parse(document.getElementById("modules")?.textContent ?? "{}");
	// A blob's address has no folder, so the modules find each other by name.
	const imports = Object.fromEntries(
		Object.entries(modules).map(([name, text]) => [
			name,
			URL.createObjectURL(
				new Blob([text.replaceAll('from "./', 'from "')], { type: "text/javascript" }),
			),
		]),
	);
	document.head.append(
		Object.assign(document.createElement("script"), {
			type: "importmap",
			text: JSON.stringify({ imports }),
		}),
		Object.assign(document.createElement("script"), { type: "module", src: imports["main.js"] }),
	);
}
