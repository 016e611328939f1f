/** The source of `web/streams.ts`, which is evaluated only for a script that uses streams. */
declare const STREAMS: string;

// QuickJS has this one.
declare class DOMException extends Error {
  constructor(message: string, name: string);
}

interface JSON {
  rawJSON(text: string): unknown;
}

declare module "core-js-pure/actual/url" {
  export default class URL {
    constructor(url: string, base?: string);
    href: string;
    origin: string;
    hash: string;
  }
}

declare module "core-js-pure/actual/url-search-params" {
  export default class URLSearchParams {
    constructor(text?: string);
    [Symbol.iterator](): Iterator<[string, string]>;
  }
}

declare module "@ungap/structured-clone" {
  export default function structuredClone<T>(value: T): T;
}

declare module "event-target-shim" {
  export class Event {
    constructor(type: string);
  }
  export class EventTarget {
    addEventListener(type: string, listener: (event: Event) => void): void;
    removeEventListener(type: string, listener: (event: Event) => void): void;
    dispatchEvent(event: Event): boolean;
  }
}

declare module "sucrase/dist/esm/TokenProcessor" {
  export default class TokenProcessor {
    code: string;
    resultCode: string;
    tokens: import("./hazards").Token[];
    tokenIndex: number;
    currentToken(): { end: number };
    removeInitialToken(): void;
    removeToken(): void;
  }
}
