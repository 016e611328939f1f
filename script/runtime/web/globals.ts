// The globals that portable code expects.

import structuredClone from "@ungap/structured-clone";
import URL from "core-js-pure/actual/url";
import URLSearchParams from "core-js-pure/actual/url-search-params";
import { Event, EventTarget } from "event-target-shim";

import { native } from "../native";
import { addTimer, removeTimer, type Timer } from "../timers";
import { AbortController, AbortSignal } from "./abort";
import { streams } from "./body";
import { console } from "./console";
import { crypto } from "./crypto";
import { fetch, Request, Response } from "./fetch";
import { Blob, File, FormData } from "./forms";
import { Headers } from "./headers";
import { TextDecoder, TextEncoder } from "./text";

type Callback = (...args: unknown[]) => void;

const timers = new Map<number, Timer>();
let latestId = 0;

function schedule(callback: Callback, ms: unknown, args: unknown[], repeats: boolean): number {
  const id = ++latestId;
  const fire = (): void => {
    if (repeats) timers.set(id, addTimer(ms, fire));
    else timers.delete(id);
    callback(...args);
  };
  timers.set(id, addTimer(ms, fire));
  return id;
}

function clear(id: number): void {
  removeTimer(timers.get(id));
  timers.delete(id);
}

function define(name: string, value: unknown): void {
  Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
}

const globals = {
  AbortController,
  AbortSignal,
  Blob,
  clearInterval: clear,
  clearTimeout: clear,
  console,
  crypto,
  Event,
  EventTarget,
  fetch,
  File,
  FormData,
  Headers,
  Request,
  Response,
  self: globalThis,
  setInterval: (callback: Callback, ms: unknown, ...args: unknown[]) =>
    schedule(callback, ms, args, true),
  setTimeout: (callback: Callback, ms: unknown, ...args: unknown[]) =>
    schedule(callback, ms, args, false),
  structuredClone,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
};
Object.entries(globals).forEach(([name, value]) => define(name, value));

for (const name of ["ReadableStream", "TransformStream", "WritableStream"] as const) {
  const [get, set] = [() => streams()[name], (value: unknown) => define(name, value)];
  Object.defineProperty(globalThis, name, { get, set, configurable: true });
}

Math.random = native.random;

const tagged = { AbortController, AbortSignal, Blob, File, FormData, Request, Response };
for (const [value, { prototype }] of Object.entries(tagged)) {
  Object.defineProperty(prototype, Symbol.toStringTag, { value, configurable: true });
}

// The engine would ignore a currency or a time zone, and give a wrong text.
for (const [prototype, name, place] of [
  [Number.prototype, "toLocaleString", 1],
  [Date.prototype, "toLocaleString", 1],
  [Date.prototype, "toLocaleDateString", 1],
  [Date.prototype, "toLocaleTimeString", 1],
  [String.prototype, "localeCompare", 2],
] as const) {
  const plain = Reflect.get(prototype, name);
  Reflect.set(prototype, name, function (this: unknown, ...args: unknown[]): unknown {
    if (args[place] === undefined) return plain.apply(this, args);
    throw new RangeError(`${name} takes no options here, since a script has no Intl`);
  });
}
