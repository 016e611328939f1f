// `fetch`, whose every request is an effect in the ledger.

import URL from "core-js-pure/actual/url";

import { type Answer, ask } from "../asks";
import { toJson } from "../json";
import { native } from "../native";
import { AbortSignal } from "./abort";
import { Body, CONTENT } from "./body";
import type { HeadersInit } from "./headers";

interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: unknown;
  redirect?: string;
  signal?: AbortSignal | null;
}

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: HeadersInit;
}

const MOST_REDIRECTS = 20;
/** The host writes these itself. */
const TRANSPORT_HEADERS = [
  "accept-encoding",
  "connection",
  "content-length",
  "host",
  "transfer-encoding",
];

export class Request extends Body {
  readonly url: string;
  readonly method: string;
  readonly redirect: string;
  #signal?: AbortSignal | null;

  constructor(input: unknown, init: RequestInit = {}) {
    const from = input instanceof Request ? input : undefined;
    const body = init instanceof Request ? init[CONTENT] : init.body;
    if (from?.bodyUsed && (body ?? null) === null)
      throw new TypeError("the request's body has been read already");
    super(body ?? from?.[CONTENT], init.headers ?? from?.headers);
    this.url = from?.url ?? new URL(String(input)).href;
    this.method = (init.method ?? from?.method ?? "GET").toUpperCase();
    this.redirect = init.redirect ?? from?.redirect ?? "follow";
    this.#signal = init.signal === undefined ? from && from.#signal : init.signal;
    if (this[CONTENT] !== null && ["GET", "HEAD"].includes(this.method)) {
      throw new TypeError(`a ${this.method} request cannot have a body`);
    }
  }

  get signal(): AbortSignal {
    return (this.#signal ??= new AbortSignal());
  }

  clone(): Request {
    return new Request(this, { body: this.split() });
  }
}

export class Response extends Body {
  readonly status: number;
  readonly statusText: string;
  url = "";
  redirected = false;
  type = "default";

  constructor(body?: unknown, { status = 200, statusText = "", headers }: ResponseInit = {}) {
    super(body, headers);
    [this.status, this.statusText] = [status, statusText];
  }

  static json(value: unknown, init?: ResponseInit): Response {
    const response = new Response(native.encode(toJson(value)), init);
    if (!response.headers.has("content-type"))
      response.headers.set("content-type", "application/json");
    return response;
  }

  static error(): Response {
    return Object.assign(new Response(null, { status: 0 }), { type: "error" });
  }

  static redirect(url: string, status = 302): Response {
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  clone(): Response {
    const { url, redirected, type } = this;
    return Object.assign(new Response(this.split(), this), { url, redirected, type });
  }
}

export async function fetch(input: unknown, init?: RequestInit): Promise<Response> {
  // Made now, while the stack still shows the caller.
  const error = new TypeError();
  const fail = (code: string, why: string): never => {
    throw Object.assign(error, { code, message: `fetch failed (${code}): ${why}` });
  };
  const read = (answer: Answer): Response => {
    if (answer.error) fail(answer.error.code, answer.error.message);
    const response = new Response(null, answer as ResponseInit);
    if (![204, 205, 304].includes(response.status)) {
      response[CONTENT] = native.readBytes(answer.body as number);
    }
    return response;
  };

  const request = new Request(input, init ?? {});
  const content = request[CONTENT];
  let body =
    content === null || content instanceof Uint8Array
      ? (content ?? undefined)
      : await request.bytes();
  let { url, method } = request;
  let headers = [...request.headers].filter(([name]) => !TRANSPORT_HEADERS.includes(name));
  for (let redirects = 0; ; redirects++) {
    url = url.split("#")[0];
    const response = await ask({ kind: "http", method, url, headers, body }, read, request.signal);
    const { status } = response;
    const location = [301, 302, 303, 307, 308].includes(status) && response.headers.get("location");
    if (!location || request.redirect === "manual") {
      return Object.assign(response, { url, redirected: redirects > 0, type: "basic" });
    }
    if (request.redirect === "error" || redirects === MOST_REDIRECTS) {
      fail("redirected", `${url} redirects to ${location}`);
    }
    const next = new URL(location, url);
    if (next.origin !== new URL(url).origin) {
      headers = headers.filter(([name]) => name !== "authorization" && name !== "cookie");
    }
    if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
      [method, body] = ["GET", undefined];
      headers = headers.filter(([name]) => !name.startsWith("content-"));
    }
    url = next.href;
  }
}
