import js from "@eslint/js";

const named = (names) => ({ globals: Object.fromEntries(names.split(" ").map((name) => [name, "readonly"])) });
const browser =
  "AbortController Event Node TextDecoderStream addEventListener dispatchEvent document fetch history " +
  "AbortSignal localStorage location matchMedia navigator performance scrollTo sessionStorage setTimeout";

export default [
  js.configs.recommended,
  { languageOptions: named("process console URL Buffer") },
  { files: ["dashboard.js"], languageOptions: named(browser) },
];
