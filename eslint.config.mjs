import { createRequire } from "node:module";

// The linter is installed beside the example's toolchain.
const js = createRequire(new URL("plugins/javascript/", import.meta.url))("@eslint/js");
const globals = ["crypto", "fetch", "TextDecoder", "TextEncoder", "URL"];

export default [
  js.configs.recommended,
  { languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) } },
];
