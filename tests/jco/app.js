// Joins the steps to the interface `steps` of wit/plugin.wit. `stepwell build` starts here.

import * as commands from "stepwell:plugin/commands@0.1.0";
import * as files from "stepwell:plugin/files@0.1.0";
import * as host from "stepwell:plugin/host@0.1.0";
import * as http from "stepwell:plugin/http@0.1.0";
import * as leases from "stepwell:plugin/leases@0.1.0";

import * as exported from "./steps.js";
import { fromJson, toJson } from "./values.js";

/** @type {Map<string, Step>} */
const STEPS = new Map(
  Object.entries(exported).map(([name, step]) => [
    name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`),
    step,
  ]),
);

/** @typedef {{ input: string, state?: string, wake: { tag: string, val: any } }} Context */

export const steps = {
  describe() {
    return [...STEPS].map(([name, { summary, schema }]) => ({
      name,
      summary,
      inputSchema: JSON.stringify(schema),
    }));
  },

  /**
   * @param {string} name
   * @param {Context} context
   */
  async run(name, context) {
    try {
      const ending = await STEPS.get(name)?.run(roundOf(context));
      if (ending && "done" in ending) return { tag: "done", val: toJson(ending.done) };
      if (!ending || !("again" in ending)) throw new Error("a step returns { done } or { again }");
      return { tag: "again", val: { state: toJson(ending.again), wait: waitOf(ending) } };
    } catch (error) {
      // Anything else would be a trap, with no message.
      throw Object.assign(new Error(), { payload: failureOf(error) });
    }
  },
};

/**
 * @param {Context} context
 * @returns {Round}
 */
function roundOf({ input, state, wake }) {
  /** @param {{ tag: string, val: any }} result */
  const resultOf = ({ tag, val }) => (tag === "ok" ? fromJson(val) : new Error(val.message));
  return {
    imports: { commands, files, host, http, leases },
    input: fromJson(input),
    state: state && fromJson(state),
    signal: wake.tag === "signal" ? { ...wake.val, payload: fromJson(wake.val.payload) } : undefined,
    results: wake.tag === "results" ? wake.val.map(resultOf) : undefined,
  };
}

/** @param {Again} again */
function waitOf({ afterMs, signals, calls }) {
  const timeoutMs = afterMs === undefined ? undefined : BigInt(Math.ceil(Number(afterMs)));
  if (calls) return { tag: "calls", val: calls.map(({ tool, input }) => ({ tool, input: toJson(input) })) };
  if (signals?.length) return { tag: "signal", val: { names: signals, timeoutMs } };
  return { tag: "sleep-ms", val: timeoutMs ?? 0n };
}

/** @param {any} error */
function failureOf(error) {
  const effect = error?.payload;
  if (!effect?.code) return { message: traced(String(error), error?.stack), retry: error?.retry === true };
  // The imports throw errors of another realm, whose own `stack` has the lines of the bundle.
  const stack = Reflect.get(Error.prototype, "stack", error);
  return { message: traced(`${effect.code}: ${effect.message}`, stack), retry: effect.code === "unreachable" };
}

/**
 * @param {string} cause
 * @param {unknown} stack
 */
function traced(cause, stack) {
  const frames = String(stack ?? "").split("\n").filter(Boolean);
  return [cause, ...frames].join("\n  at ").toWellFormed();
}
