// Bundles the runtime and the TypeScript compiler into the folder that is named, with the licences
// of the packages in them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { argv } from "node:process";

import { buildSync } from "esbuild";

const packages = new Set();

function bundle(entry, options) {
  const { outputFiles, metafile } = buildSync({
    entryPoints: [`runtime/${entry}.ts`],
    bundle: true,
    format: "iife",
    legalComments: "none",
    metafile: true,
    minifySyntax: true,
    minifyWhitespace: true,
    target: "es2024",
    write: false,
    ...options,
  });
  for (const input of Object.keys(metafile.inputs)) {
    packages.add(input.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0]);
  }
  return outputFiles[0].text;
}

/** A script whose value is its module's exports. */
const asValue = (entry) =>
  bundle(entry, {
    globalName: "exported",
    minifyIdentifiers: true,
    banner: { js: "(()=>{" },
    footer: { js: "return exported})()" },
  });

const write = (name, text) => writeFileSync(`${argv[2]}/${name}`, text);
write("compiler.js", asValue("compiler"));
write(
  "runtime.js",
  bundle("main", { define: { STREAMS: JSON.stringify(asValue("web/streams")) } }),
);

function notice(folder) {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `# ${name} (${license})\n\n${file ? readFileSync(`${folder}/${file}`, "utf8").trim() : ""}\n`;
}
write("NOTICE", [...packages].filter(Boolean).sort().map(notice).join("\n"));
