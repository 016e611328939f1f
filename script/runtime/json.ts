// JSON in which no integer is rounded.

const { parse, rawJSON, stringify } = JSON;

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  const digits = context?.source ?? "";
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value);
  return isRounded && /^-?\d+$/.test(digits) ? BigInt(digits) : value;
}

export function fromJson<T = unknown>(text: string): T {
  // A reviver is slow, and most texts have no number that is long enough.
  return /\d{16}/.test(text) ? parse(text, keepDigits) : parse(text);
}

export function toJson(value: unknown): string {
  return stringify(value) ?? "null";
}

Object.defineProperty(BigInt.prototype, "toJSON", {
  configurable: true,
  writable: true,
  value(this: bigint): unknown {
    return rawJSON(this.toString());
  },
});
