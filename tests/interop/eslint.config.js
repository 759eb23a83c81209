import js from "@eslint/js";

const globals = { process: "readonly", console: "readonly", URL: "readonly", Buffer: "readonly" };

export default [js.configs.recommended, { languageOptions: { globals } }];
