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
			semi: "error",
			quotes: ["error", "double", { avoidEscape: true }],
			"no-trailing-spaces": "error",
			"max-len": ["error", { code: 120, tabWidth: 2 }],
			// Names in a recording must stay text.
			"no-restricted-properties": ["error",
				...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
		},
	},
	{ files: ["tests/**"], languageOptions: { globals: globals.node } },
];
