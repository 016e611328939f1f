import js from "@eslint/js";

export default [
  js.configs.recommended,
  { languageOptions: { globals: { crypto: "readonly", fetch: "readonly" } } },
];
