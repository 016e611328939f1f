// What a script has thrown, in words for its author.

import { toJson } from "./json";

/** The name under which the `code` of `std.js` runs, after one line of our own. */
export const CODE = "<code>";

/** The frames of a stack that are in the author's files. */
function ownFrames(stack: unknown): string[] {
  const isOwn = (line: string): boolean =>
    /^\s+at .*:\d+/.test(line) && !/[( ]stepwell:/.test(line);
  const renumber = (_: string, line: string): string => `code:${Number(line) - 1}`;
  const lines = String(stack ?? "").split("\n");
  return lines.filter(isOwn).map((line) => `\n  ${line.trim().replace(/<code>:(\d+)/, renumber)}`);
}

export function describe(thrown: unknown, causes = 3): string {
  if (!(thrown instanceof Error)) return show(thrown);
  const hasCause = thrown.cause !== undefined && causes > 0;
  const cause = hasCause ? `\ncaused by ${describe(thrown.cause, causes - 1)}` : "";
  return `${thrown.name}: ${thrown.message}${ownFrames(thrown.stack).join("")}${cause}`;
}

/** Any value as text, for a log. */
export function show(value: unknown): string {
  if (value instanceof Error) return describe(value);
  if (typeof value !== "object" || value === null) return String(value);
  try {
    return toJson(value instanceof Map || value instanceof Set ? [...value] : value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}
