// `TextEncoder` and `TextDecoder`, for UTF-8.

import { type Bytes, native } from "../native";

/** A copy, so that a later change to the source changes nothing that is queued. */
export function bytesOf(data: ArrayBuffer | ArrayBufferView): Bytes {
  if (data instanceof ArrayBuffer) return new Uint8Array(data.slice());
  if (!ArrayBuffer.isView(data))
    throw new TypeError(`text or bytes are needed, and not ${typeof data}`);
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
}

export function joinBytes(parts: Uint8Array[]): Bytes {
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((at, part) => (joined.set(part, at), at + part.length), 0);
  return joined;
}

export class TextEncoder {
  readonly encoding = "utf-8";

  encode(text = ""): Bytes {
    return native.encode(String(text));
  }

  encodeInto(text: string, target: Uint8Array): { read: number; written: number } {
    const start = this.encode(text).subarray(0, target.length);
    const whole = start.subarray(0, wholeLength(start));
    target.set(whole);
    return { read: native.decode(whole).length, written: whole.length };
  }
}

/** The length without a character that is cut off at the end. */
function wholeLength(bytes: Uint8Array): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const leadingOnes = Math.clz32(~bytes[bytes.length - back] << 24);
    if (leadingOnes !== 1) return bytes.length - (leadingOnes > back ? back : 0);
  }
  return bytes.length;
}

export class TextDecoder {
  readonly encoding = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #rest = new Uint8Array();
  #hasBegun = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) throw new RangeError(`only UTF-8 is decoded, and not ${label}`);
    [this.fatal, this.ignoreBOM] = [fatal, ignoreBOM];
  }

  decode(data: ArrayBuffer | ArrayBufferView = new Uint8Array(), { stream = false } = {}): string {
    const all = joinBytes([this.#rest, bytesOf(data)]);
    const whole = all.subarray(0, stream ? wholeLength(all) : all.length);
    const keepsMark = this.ignoreBOM || this.#hasBegun;
    this.#rest = all.slice(whole.length);
    this.#hasBegun = stream && (this.#hasBegun || whole.length > 0);
    if (this.fatal && !native.isUtf8(whole)) throw new TypeError("the data is not valid UTF-8");
    return keepsMark ? native.decode(whole) : native.decode(whole).replace(/^\uFEFF/, "");
  }
}
