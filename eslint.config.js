import js from "@eslint/js";
import globals from "globals";

export default [
	js.configs.recommended,
	{
		languageOptions: { globals: globals.browser },
		rules: {
			eqeqeq: "error",
			"no-var": "error",
			"prefer-const": "error",
			// Names in a recording must stay text.
			"no-restricted-properties": [
				"error",
				...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
			],
		},
	},
	{ files: ["tests/**", "bench/**"], languageOptions: { globals: globals.node } },
	{ files: ["editors/**"], languageOptions: { globals: globals.node, sourceType: "commonjs" } },
];
