// JSON in which no id is rounded: as in a script, an integer beyond 2⁵³ is a BigInt.

import { StepwellError } from "./errors.js";

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** Where Node does not say what a number was written as, this tells whether digits may be lost. */
const LONG_INTEGER = /(^|[:,[])\s*-?\d{16,}\s*($|[,\]}])/;

export function parse(text: string): unknown {
  return JSON.parse(text, (_, value: unknown, context?: { source: string }) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    if (!context && LONG_INTEGER.test(text)) throw tooOld();
    if (!context) return value;
    return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
  });
}

export function stringify(value: unknown): string {
  return JSON.stringify(value, (_, member: unknown) => {
    if (typeof member !== "bigint") return member;
    if (Number.isSafeInteger(Number(member))) return Number(member);
    if (!rawJSON) throw tooOld();
    return rawJSON(String(member));
  });
}

function tooOld(): Error {
  const advice = "use Node 22 or later, or give Node 20 the flag --harmony-json-parse-with-source";
  return new StepwellError(`this Node cannot keep the digits of an integer beyond 2⁵³; ${advice}`);
}
