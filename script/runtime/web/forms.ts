// `Blob`, `File` and `FormData`, as far as a request's body needs them.

import { type Bytes, native } from "../native";
import { crypto } from "./crypto";
import { bytesOf, joinBytes } from "./text";

export const BYTES = Symbol("bytes");

export function isBinary(value: unknown): value is ArrayBuffer | ArrayBufferView {
  return value instanceof ArrayBuffer || ArrayBuffer.isView(value);
}

export class Blob {
  readonly [BYTES]: Bytes;
  readonly type: string;

  constructor(parts: Iterable<unknown> = [], { type = "" } = {}) {
    const bytes = (part: unknown): Bytes =>
      part instanceof Blob
        ? part[BYTES]
        : isBinary(part)
          ? bytesOf(part)
          : native.encode(String(part));
    this[BYTES] = joinBytes(Array.from(parts, bytes));
    this.type = /^[ -~]*$/.test(type) ? type.toLowerCase() : "";
  }

  get size(): number {
    return this[BYTES].length;
  }

  slice(start?: number, end?: number, type?: string): Blob {
    return new Blob([this[BYTES].subarray(start, end)], { type });
  }

  async bytes(): Promise<Bytes> {
    return this[BYTES].slice();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return this[BYTES].slice().buffer;
  }

  async text(): Promise<string> {
    return native.decode(this[BYTES]);
  }
}

export class File extends Blob {
  readonly name: string;

  constructor(parts: Iterable<unknown>, name: string, options?: { type?: string }) {
    super(parts, options);
    this.name = String(name);
  }
}

type Entry = [name: string, value: string | File];

export class FormData {
  #entries: Entry[] = [];

  append(name: string, value: unknown, filename?: string): void {
    const named = filename ?? (value instanceof File ? value.name : "blob");
    const kept = value instanceof Blob ? new File([value], named, value) : String(value);
    this.#entries.push([String(name), kept]);
  }

  set(name: string, value: unknown, filename?: string): void {
    this.delete(name);
    this.append(name, value, filename);
  }

  delete(name: string): void {
    this.#entries = this.#entries.filter(([own]) => own !== name);
  }

  getAll(name: string): Entry[1][] {
    return this.#entries.filter(([own]) => own === name).map(([, value]) => value);
  }

  get(name: string): Entry[1] | null {
    return this.getAll(name)[0] ?? null;
  }

  has(name: string): boolean {
    return this.get(name) !== null;
  }

  forEach(visit: (value: Entry[1], name: string, form: FormData) => void): void {
    this.#entries.forEach(([name, value]) => visit(value, name, this));
  }

  entries(): ArrayIterator<Entry> {
    return this.#entries.values();
  }

  [Symbol.iterator](): ArrayIterator<Entry> {
    return this.entries();
  }
}

export function multipart(form: FormData): Blob {
  const boundary = crypto.randomUUID();
  const quote = (text: string): string => `"${text.replace(/["\r\n]/g, encodeURIComponent)}"`;
  const part = ([name, value]: Entry): unknown[] => [
    `--${boundary}\r\nContent-Disposition: form-data; name=${quote(name)}`,
    typeof value === "string"
      ? ""
      : `; filename=${quote(value.name)}\r\nContent-Type: ${value.type || "application/octet-stream"}`,
    "\r\n\r\n",
    value,
    "\r\n",
  ];
  const type = `multipart/form-data; boundary=${boundary}`;
  return new Blob([...[...form].flatMap(part), `--${boundary}--\r\n`], { type });
}
