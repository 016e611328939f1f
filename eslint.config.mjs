import { createRequire } from "node:module";

// The linter is installed beside the example's toolchain.
const js = createRequire(new URL("plugins/javascript/", import.meta.url))("@eslint/js");
const globals = (...names) => ({
  globals: Object.fromEntries(names.map((name) => [name, "readonly"])),
});

export default [
  js.configs.recommended,
  { languageOptions: globals("crypto", "fetch", "TextDecoder", "TextEncoder", "URL") },
  // The type checker knows the browser's globals, and refuses any other name.
  { files: ["host/src/server/console/*.js"], rules: { "no-undef": "off" } },
  { files: ["tests/{clients,mcp,oauth}/*.js"], languageOptions: globals("console", "process") },
  { files: ["tests/browser/*.js"], languageOptions: globals("document", "getComputedStyle") },
];
