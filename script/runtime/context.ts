// What a step gets beside its input. `host/src/declarations/context.d.ts` describes it to authors.

import { type Answer, ask, type Question } from "./asks";
import { fromJson, toJson } from "./json";
import { type Bytes, native } from "./native";
import { addTimer, now, removeTimer } from "./timers";
import { AbortController, AbortSignal } from "./web/abort";
import { console } from "./web/console";
import { bytesOf } from "./web/text";

export interface Identity {
  run: string;
  step: string;
  key: string;
  tools: string[];
}

interface Options {
  signal?: AbortSignal;
}

type Data = string | ArrayBuffer | ArrayBufferView;

/** Holds and releases that the host has not been told of. */
export const leaseChanges: object[] = [];
export const expiredLeases = new Set<string>();

const jsonOf = (part: unknown): unknown => fromJson(native.readText(part as number));
const bodyOf = (answer: Answer): Bytes => native.readBytes(answer.body as number);
const dataOf = (data: Data): string | Bytes => (typeof data === "string" ? data : bytesOf(data));

async function callTool(tool: string, input: unknown = {}, options?: Options): Promise<unknown> {
  // Made now, while the stack still shows the caller.
  const error = new Error();
  const read = (answer: Answer): unknown => {
    if (!answer.error) return jsonOf(answer.body);
    const { code: reason, message } = answer.error;
    const data = answer.body === undefined ? undefined : jsonOf(answer.body);
    throw Object.assign(error, { name: "ToolError", message, tool, reason, data });
  };
  return ask({ kind: "call", tool, body: toJson(input) }, read, options?.signal);
}

/** Any name can be called, so that the host can say which one may have been meant. */
function toolsUnder(prefix: string, target: object): object {
  return new Proxy(target, {
    get(_, key) {
      const isOwn = typeof key === "symbol" || ["then", "toJSON"].includes(key);
      if (isOwn || (prefix && key in Function.prototype)) return Reflect.get(target, key);
      const name = prefix + key;
      const call = (input?: unknown, options?: Options): unknown => callTool(name, input, options);
      return toolsUnder(`${name}.`, call);
    },
  });
}

function sleep(ms: number, { signal }: Options = {}): Promise<void> {
  return new Promise((resolve, reject) => {
    if (typeof ms !== "number" || Number.isNaN(ms)) {
      throw new TypeError(`sleep takes a number of milliseconds, and not \`${String(ms)}\``);
    }
    signal?.throwIfAborted();
    const withdraw = (): void => {
      removeTimer(timer);
      reject(signal?.reason);
    };
    const timer = addTimer(ms, () => {
      signal?.removeEventListener("abort", withdraw);
      resolve();
    });
    signal?.addEventListener("abort", withdraw);
  });
}

function signal(name: string, options: Options & { timeoutMs?: number } = {}): Promise<unknown> {
  const question: Question = { kind: "signal", name: String(name) };
  const read = (answer: Answer): unknown => jsonOf(answer.body);
  if (options.timeoutMs === undefined) return ask(question, read, options.signal);
  const [timeout, timedOut] = [new AbortController(), Symbol()];
  const timer = addTimer(options.timeoutMs, () => timeout.abort(timedOut));
  const either = AbortSignal.any([timeout.signal, ...(options.signal ? [options.signal] : [])]);
  return ask(question, read, either)
    .catch((reason) => (reason === timedOut ? undefined : Promise.reject(reason)))
    .finally(() => removeTimer(timer));
}

function effect<T>(question: Question, read: (answer: Answer) => T): Promise<T> {
  const error = new Error();
  return ask(question, (answer) => {
    if (answer.error) throw Object.assign(error, { name: "EffectError" }, answer.error);
    return read(answer);
  });
}

function file(op: string, grant: string, path: string, body?: string | Bytes): Question {
  return { kind: "file", op, grant: String(grant), path: String(path), body };
}

const nothing = (): void => {};

const files = {
  read: (grant: string, path: string) => effect(file("read", grant, path), bodyOf),
  readText: (grant: string, path: string) =>
    effect(file("read", grant, path), (answer) =>
      native.readText(answer.body as number).replace(/^\uFEFF/, ""),
    ),
  entries: (grant: string, path = "") => effect(file("entries", grant, path), (it) => it.entries),
  write: async (grant: string, path: string, data: Data) =>
    effect(file("write", grant, path, dataOf(data)), nothing),
  append: async (grant: string, path: string, data: Data) =>
    effect(file("append", grant, path, dataOf(data)), nothing),
  remove: (grant: string, path: string) => effect(file("remove", grant, path), nothing),
};

const commands = {
  run: async (grant: string, args: unknown[] = [], { stdin = "" }: { stdin?: Data } = {}) =>
    effect(
      { kind: "command", grant: String(grant), args: args.map(String), body: dataOf(stdin) },
      (answer) => ({
        status: answer.status,
        stdout: native.readText(answer.body as number),
        stderr: native.readText(answer.stderr as number),
      }),
    ),
};

const leases = {
  hold(name: string, { forMs, renewable }: { forMs: number; renewable?: boolean }): void {
    if (!Number.isFinite(forMs)) throw new TypeError("a lease takes `forMs`, in milliseconds");
    const expiresAt = Math.min(now() + Math.max(Math.floor(forMs), 0), Number.MAX_SAFE_INTEGER);
    expiredLeases.delete(name);
    leaseChanges.push({ name: String(name), expiresAt, renewable: Boolean(renewable) });
  },
  release(name: string): void {
    expiredLeases.delete(name);
    leaseChanges.push({ name: String(name) });
  },
  get expired(): string[] {
    return [...expiredLeases];
  },
};

const { debug, info, warn, error } = console;
const log = Object.assign((...values: unknown[]) => info(...values), { debug, info, warn, error });

export function contextOf({ run, step, key, tools: names }: Identity): object {
  const tools = toolsUnder("", Object.fromEntries(names.map((name) => [name, true])));
  return { run, step, key, tools, sleep, signal, log, files, commands, leases };
}
