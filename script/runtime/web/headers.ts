// `Headers`, which the package would let drop a value in silence.

import { Headers as Lenient } from "headers-polyfill";

function checked(name: unknown, value: unknown): [string, string] {
  const pair: [string, string] = [String(name), String(value).trim()];
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(pair[0]) || /[\0\r\n]/.test(pair[1])) {
    throw new TypeError(`the header ${JSON.stringify(pair[0])} has an invalid name or value`);
  }
  return pair;
}

export type HeadersInit = Iterable<[string, unknown]> | Record<string, unknown>;

export class Headers extends Lenient {
  constructor(init: HeadersInit = []) {
    super();
    const pairs = Symbol.iterator in init ? init : Object.entries(init);
    for (const [name, value] of pairs) this.append(name, value);
  }

  append(name: unknown, value: unknown): void {
    super.append(...checked(name, value));
  }

  set(name: unknown, value: unknown): void {
    super.set(...checked(name, value));
  }
}
