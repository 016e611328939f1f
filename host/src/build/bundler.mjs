// How jco bundles a JavaScript plugin.

import { SourceMap } from "node:module";

import { sendWholeBodies, traceToSources } from "./prelude.mjs";

/** @typedef {[column: number, file: number, line: number][]} Origins Where a line's parts are from. */

/**
 * The code that goes before a bundle.
 *
 * @param {{ code: string, map: any }} bundle
 */
function preludeOf({ code, map }) {
  const [sourceMap, files] = [new SourceMap(JSON.parse(map.toString())), map.sources];
  const lines = code.split("\n").map((text, index) => {
    /** @type {Origins} */
    const origins = [];
    for (const { index: column } of text.matchAll(/\w+|\S/g)) {
      const { generatedLine, originalSource, originalLine } = sourceMap.findEntry(index, column);
      if (generatedLine !== index || originalSource === undefined) continue;
      const [file, line, last] = [files.indexOf(originalSource), originalLine + 1, origins.at(-1)];
      if (last?.[1] !== file || last?.[2] !== line) origins.push([column, file, line]);
    }
    return origins;
  });
  const start = `(${sendWholeBodies})();\n(${traceToSources})(`;
  const own = start.split("\n").map(() => []);
  return `${start}${JSON.stringify(JSON.stringify({ files, lines: [...own, ...lines] }))});\n`;
}

const prelude = {
  name: "stepwell-prelude",

  /**
   * jco rewrites some regular expressions. That moves no line, but would drop the file's map.
   *
   * @param {{ plugins: any[] }} options
   */
  options({ plugins }) {
    for (const plugin of plugins.flat().filter((plugin) => plugin?.name === "jco-engine-compat")) {
      const rewrite = plugin.transform;
      /** @type {(code: string, id: string) => unknown} */
      plugin.transform = (code, id) => ({ code: rewrite(code, id) ?? code, map: null });
    }
  },

  /**
   * @param {unknown} _
   * @param {Record<string, any>} files
   */
  generateBundle(_, files) {
    for (const chunk of Object.values(files).filter(({ type }) => type === "chunk")) {
      chunk.code = preludeOf(chunk) + chunk.code;
      // jco refuses any second file.
      delete files[`${chunk.fileName}.map`];
    }
  },
};

export default {
  external: [/^stepwell:/],
  transform: { target: "esnext" },
  output: { dir: ".", sourcemap: "hidden" },
  plugins: [prelude],
};
