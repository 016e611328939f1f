// `console`, which writes to the step's log.

import { show } from "../errors";
import { native } from "../native";

let count = 0;

export const linesLogged = (): number => count;

function format([first, ...rest]: unknown[]): string {
  const fill = (mark: string): string => {
    if (mark === "%%" || rest.length === 0) return mark === "%%" ? "%" : mark;
    const value = rest.shift();
    return mark === "%c" ? "" : show(value);
  };
  const isFormat = typeof first === "string" && rest.length > 0;
  const head = isFormat ? first.replace(/%[sdifoOjc%]/g, fill) : show(first);
  return [head, ...rest.map(show)].join(" ");
}

function writer(level: number): (...values: unknown[]) => void {
  return (...values) => {
    count++;
    native.log(level, values.length > 0 ? format(values) : "");
  };
}

const [debug, info, warn, error] = [0, 1, 2, 3].map(writer);

export const console = {
  debug,
  info,
  warn,
  error,
  log: info,
  dir: info,
  table: info,
  trace: debug,
  group: info,
  groupEnd(): void {},
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) error("assertion failed:", ...values);
  },
};
