// A script's files: finding them, loading them, and the steps that they export.

import { CODE } from "./errors";
import { toJson } from "./json";
import { native } from "./native";

/** All that is needed to load a script with no file at hand. */
export interface Program {
  entry: string;
  /** JavaScript, by the name of its file. */
  sources: Record<string, string>;
  /** The file behind each import, by importer and specifier. */
  links: Record<string, string>;
  /** Doc comments, by the name of the export. */
  summaries: Record<string, string>;
}

export type Step = ((input: unknown, context: object) => unknown) & {
  inputSchema?: unknown;
  outputSchema?: unknown;
};

type Strip = (name: string, source: string) => string;

const DOCUMENTED =
  /\/\*\*((?:[^*]|\*(?!\/))*)\*\/\s*export\s+(?:async\s+)?(?:function|const|let)\s+([\w$]+)/g;

const linkOf = (importer: string, specifier: string): string => `${importer}\n${specifier}`;

/** The files that an import may mean, as TypeScript looks for them. */
function candidates(importer: string, specifier: string): string[] {
  const parts: string[] = [];
  for (const part of [...importer.split("/").slice(0, -1), ...specifier.split("/")]) {
    if (part === ".." && parts.length > 0 && parts.at(-1) !== "..") parts.pop();
    else if (part !== "." && part !== "") parts.push(part);
  }
  const path = parts.join("/");
  if (/\.m?[jt]s$/.test(path)) return [path, path.replace(/js$/, "ts")];
  return [".ts", ".js", "/index.ts", "/index.js"].map((ending) => path + ending);
}

function summariesIn(source: string): [string, string][] {
  return [...source.matchAll(DOCUMENTED)].map(([, comment, name]) => {
    const text = comment.replace(/^[ \t]*\* ?/gm, "").split(/^\s*@/m)[0];
    return [name, text.trim().replace(/\s+/g, " ")];
  });
}

/** Reads a script and all that it imports, and runs none of it. */
export function survey(entry: string, compiler: () => Strip): Program {
  const program: Program = { entry, sources: {}, links: {}, summaries: {} };
  const parts = new Map<string, number | undefined>();
  const partOf = (name: string): number | undefined =>
    parts.get(name) ?? parts.set(name, native.open(name)).get(name);
  let strip: Strip | undefined;

  native.resolve = (importer, specifier) => {
    const refuse = (why: string): never => {
      const text = native.readText(partOf(importer) as number);
      const at = text.search(new RegExp(`["']${specifier.replace(/\W/g, "\\$&")}["']`));
      const lines = text.slice(0, Math.max(at, 0)).split("\n");
      throw `${importer}:${lines.length}:${lines[lines.length - 1].length + 1}: ${why}`;
    };
    if (!/^\.\.?\//.test(specifier)) {
      const fix = specifier.startsWith("node:")
        ? "a script has the web's globals, and none of Node's modules"
        : "bundle the package into one file, as with `npx esbuild --bundle --format=esm`, and import that by its path";
      refuse(`\`${specifier}\` cannot be imported; ${fix}`);
    }
    const name = candidates(importer, specifier).find((name) => partOf(name) !== undefined);
    return (program.links[linkOf(importer, specifier)] =
      name ?? refuse(`\`${specifier}\` is imported, and there is no such .ts or .js file`));
  };
  native.source = (name) => {
    const source = native.readText(partOf(name) as number);
    if (source.includes("/**")) {
      program.summaries = { ...Object.fromEntries(summariesIn(source)), ...program.summaries };
    }
    return (program.sources[name] = name.endsWith("ts")
      ? (strip ??= compiler())(name, source)
      : source);
  };
  native.parse(entry, native.source(entry));
  return program;
}

/** Runs the top level of a program, and gives its exports. */
export function evaluate({ entry, sources, links }: Program): Promise<Record<string, unknown>> {
  native.resolve = (importer, specifier) => {
    const name = importer === "stepwell:entry" ? entry : links[linkOf(importer, specifier)];
    if (name) return name;
    throw new Error(
      `\`${specifier}\` is not stored with the run; import it with \`import … from\``,
    );
  };
  native.source = (name) => {
    const source = sources[name];
    delete sources[name];
    return source;
  };
  return native.evaluate("stepwell:entry", `import("entry")`);
}

export function stepsOf(exports: Record<string, unknown>, { summaries }: Program): object[] {
  const schema = (value: unknown): string | undefined =>
    value === undefined ? value : toJson(value);
  const steps = Object.entries(exports).filter(
    (it): it is [string, Step] => typeof it[1] === "function",
  );
  return steps.map(([name, step]) => ({
    name,
    summary: Object.hasOwn(summaries, name) ? summaries[name] : "",
    inputSchema: schema(step.inputSchema),
    outputSchema: schema(step.outputSchema),
  }));
}

/** The `code` of `std.js` as a step. The inner block lets it use the context's names for its own. */
export function stepOfCode(code: string): Step {
  const names = "run, step, key, tools, sleep, signal, log, files, commands, leases";
  return native.evaluate(CODE, `(async function (input, { ${names} }) {{\n${code}\n}})`);
}
