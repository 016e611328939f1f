// What a `Request` and a `Response` have in common.

import URLSearchParams from "core-js-pure/actual/url-search-params";

import { fromJson } from "../json";
import { type Bytes, native } from "../native";
import { Blob, BYTES, FormData, isBinary, multipart } from "./forms";
import { Headers, type HeadersInit } from "./headers";
import type * as Streams from "./streams";
import { bytesOf, joinBytes } from "./text";

type Stream = Streams.ReadableStream<Uint8Array>;
type Content = Bytes | Stream | null;

export const CONTENT = Symbol("content");

let evaluated: typeof Streams | undefined;

export function streams(): typeof Streams {
  return (evaluated ??= native.evaluate<typeof Streams>("stepwell:streams", STREAMS));
}

function contentOf(body: unknown): [Content, type?: string] {
  if (body === undefined || body === null) return [null];
  if (isBinary(body)) return [bytesOf(body)];
  if (body instanceof FormData) return contentOf(multipart(body));
  if (body instanceof Blob) return [body[BYTES], body.type];
  if (evaluated && body instanceof evaluated.ReadableStream) return [body];
  if (Symbol.asyncIterator in Object(body))
    return [streams().ReadableStream.from(body as AsyncIterable<Uint8Array>)];
  const type = body instanceof URLSearchParams ? "application/x-www-form-urlencoded" : "text/plain";
  return [native.encode(String(body)), `${type};charset=UTF-8`];
}

export class Body {
  readonly headers: Headers;
  [CONTENT]: Content;
  #isUsed = false;

  constructor(body: unknown, headers: HeadersInit = []) {
    this.headers = new Headers(headers);
    const [content, type] = contentOf(body);
    this[CONTENT] = content;
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }

  get bodyUsed(): boolean {
    return this.#isUsed;
  }

  get body(): Stream | null {
    const content = this[CONTENT];
    if (!(content instanceof Uint8Array)) return content;
    const pull = (stream: { enqueue(chunk: Uint8Array): void; close(): void }): void => {
      this.#isUsed = true;
      if (content.length > 0) stream.enqueue(content);
      stream.close();
    };
    return (this[CONTENT] = new (streams().ReadableStream)<Uint8Array>(
      { pull },
      { highWaterMark: 0 },
    ));
  }

  /** The content for a clone, which leaves this one as it is. */
  protected split(): Content {
    const content = this[CONTENT];
    if (this.#isUsed) throw new TypeError("the body has been read already");
    if (content === null || content instanceof Uint8Array) return content;
    const [own, other] = content.tee();
    this[CONTENT] = own;
    return other;
  }

  async bytes(): Promise<Bytes> {
    const content = this[CONTENT];
    if (this.#isUsed) throw new TypeError("the body has been read already");
    if (content === null) return new Uint8Array();
    this.#isUsed = true;
    if (!(content instanceof Uint8Array)) {
      const chunk = (it: Uint8Array | string): Bytes =>
        typeof it === "string" ? native.encode(it) : bytesOf(it);
      return joinBytes(await Array.fromAsync(content, chunk));
    }
    // Dropped, so that it is in no later checkpoint.
    this[CONTENT] = new Uint8Array();
    return content;
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.bytes()).buffer;
  }

  async text(): Promise<string> {
    const bytes = await this.bytes();
    const hasMark = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
    return native.decode(bytes.subarray(hasMark ? 3 : 0));
  }

  async json(): Promise<unknown> {
    // Made now, while the stack still shows the caller.
    const error = new SyntaxError();
    const text = await this.text();
    try {
      return fromJson(text);
    } catch (cause) {
      throw Object.assign(error, { message: `the body is not JSON: ${(cause as Error).message}` });
    }
  }

  async blob(): Promise<Blob> {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }
}
