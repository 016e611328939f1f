// Takes the types out of TypeScript, and leaves all else on its line and in its column.

import { transform } from "sucrase";
import TokenProcessor from "sucrase/dist/esm/TokenProcessor";

import { repairs } from "./hazards";

let repaired: Map<number, string> | undefined;

const columnAt = (text: string, end: number): number => end - text.lastIndexOf("\n", end - 1) - 1;

// Sucrase keeps lines by itself. This fills the place of each token that it removes.
for (const method of ["removeInitialToken", "removeToken"] as const) {
  const remove = TokenProcessor.prototype[method];
  TokenProcessor.prototype[method] = function (this: TokenProcessor): void {
    const column = columnAt(this.code, this.currentToken().end);
    const repair = (repaired ??= repairs(this.code, this.tokens)).get(this.tokenIndex);
    remove.call(this);
    this.resultCode += repair ?? "";
    const lacking = column - columnAt(this.resultCode, this.resultCode.length);
    this.resultCode += " ".repeat(Math.max(lacking, 0));
  };
}

export function strip(name: string, source: string): string {
  repaired = undefined;
  try {
    return transform(source, { transforms: ["typescript"], disableESTransforms: true }).code;
  } catch (error) {
    const { message, loc } = error as Error & { loc?: { line: number; column: number } };
    const why = message.replace(/ \(\d+:\d+\)$/, "");
    throw `SyntaxError: ${why}\n  at ${name}${loc ? `:${loc.line}:${loc.column}` : ""}`;
  }
}
