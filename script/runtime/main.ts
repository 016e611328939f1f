// Answers the host's messages, which `host/sandbox/src/script/protocol.rs` defines.

import "./web/globals";

import * as asks from "./asks";
import { contextOf, expiredLeases, type Identity, leaseChanges } from "./context";
import { describe } from "./errors";
import { fromJson, toJson } from "./json";
import { native } from "./native";
import { evaluate, type Program, type Step, stepOfCode, stepsOf, survey } from "./program";
import { fireTimers, holdNewTimers, moveClock, nextTimer } from "./timers";
import { console, linesLogged } from "./web/console";

type News =
  | { kind: "clock" | "tick"; at: number }
  | { kind: "timer" }
  | { kind: "expired"; name: string }
  | { kind: "answer"; id: number; answer: asks.Answer }
  | { kind: "event"; ticket: number; answer: asks.Answer };

type Message =
  | { op: "survey"; entry: string; compiler: number }
  | { op: "load"; program: number; evaluates: boolean }
  | { op: "check"; code: string }
  | {
      op: "start";
      name: string;
      identity: Identity;
      input: number;
      seed: number;
      now: number;
      announces: boolean;
    }
  | { op: "tell"; news: News[]; announces: boolean }
  | { op: "adopt"; calls: [number | null, number][]; nextTicket: number }
  | { op: "suspend" };

type End = { output: string } | { message: string; retry: boolean; data?: string };

const unhandled = new Map<Promise<unknown>, unknown>();
let program: Program;
let loaded: Promise<Record<string, unknown>> | undefined;
let end: End | undefined;

function load(evaluates: boolean): object {
  if (!evaluates) return {};
  let reply: object = { refusal: "its top level waits for something; do that in a function" };
  native.takeHasLooked();
  loaded = evaluate(program);
  loaded
    .then((exports) => (reply = { steps: stepsOf(exports, program) }))
    .catch((error) => {
      const refusal = describe(error);
      const hint = refusal.includes("Could not find export")
        ? "; if it is a type, write `import type` or `export type`"
        : "";
      reply = { refusal: refusal + hint };
    });
  native.runJobs();
  const hasActed = linesLogged() > 0 || asks.hasUnsent() || nextTimer() !== undefined;
  return { ...reply, isSameInEachRun: !native.takeHasLooked() && !hasActed };
}

function failureOf(thrown: unknown): End {
  const { retry, data } = Object(thrown);
  const failure = { message: describe(thrown), retry: retry === true };
  try {
    return { ...failure, data: data === undefined ? data : toJson(data) };
  } catch {
    return failure;
  }
}

function start(name: string, input: unknown, identity: Identity): void {
  (loaded ?? evaluate(program))
    .then((exports) => (exports[name] as Step)(input, contextOf(identity)))
    .then((output) => ({ output: toJson(output) }))
    .catch(failureOf)
    .then((result) => (end = result));
  native.runJobs();
}

function hear(news: News): void {
  if (news.kind === "answer") asks.settleId(news.id, news.answer);
  else if (news.kind === "event") asks.settleTicket(news.ticket, news.answer);
  else if (news.kind === "expired") expiredLeases.add(news.name);
  else if (news.kind === "clock") moveClock(news.at);
  else if (!end) fireTimers(news.kind === "timer" ? asks.takeTimer() : news.at);
  native.runJobs();
}

/** Where the script stands. What it has asked for without waiting is still done, unless it fails. */
function progress(announces: boolean): object {
  if (end) asks.dropSignals();
  const result = end && "output" in end && asks.hasUnsent() ? undefined : end;
  const isStuck = !asks.hasUnsent() && !asks.hasOpened() && !nextTimer();
  if (result || isStuck) {
    unhandled.forEach((reason) => console.warn("a rejection was never handled:", reason));
  }
  return {
    end: result && ("output" in result ? { output: native.addText(result.output) } : result),
    asks: announces ? asks.newAsks() : asks.hasUnopened() ? [] : asks.nextRequests(),
    withdrawn: asks.withdrawn.splice(0),
    leases: announces ? [] : leaseChanges.splice(0),
    hasReturned: end !== undefined,
    hasRequests: asks.hasRequests(),
    hasOpened: asks.hasOpened(),
    hasUnopened: asks.hasUnopened(),
    hasTimer: nextTimer() !== undefined,
  };
}

function answer(message: Message): object {
  switch (message.op) {
    case "survey": {
      const compiler = (): typeof import("./compiler").strip =>
        native.evaluate<typeof import("./compiler")>(
          "stepwell:compiler",
          native.readText(message.compiler),
        ).strip;
      return { program: native.addText(toJson(survey(message.entry, compiler))) };
    }
    case "load":
      program = JSON.parse(native.readText(message.program));
      return load(message.evaluates);
    case "check":
      stepOfCode(message.code);
      return {};
    case "start":
      native.seed(message.seed);
      moveClock(message.now);
      start(message.name, fromJson(native.readText(message.input)), message.identity);
      return progress(message.announces);
    case "tell":
      holdNewTimers();
      // While it catches up, what has led to an answer is in the store already.
      if (message.news.some((news) => news.kind === "answer")) leaseChanges.length = 0;
      message.news.forEach(hear);
      return progress(message.announces);
    case "adopt":
      asks.adopt(message.calls, message.nextTicket);
      return progress(false);
    case "suspend":
      return asks.suspend();
  }
}

// For `std.js`. It can do no more than `new Function`.
Reflect.set(globalThis, Symbol.for("stepwell.stepOfCode"), stepOfCode);

native.wellFormed = (text) => text.toWellFormed();

native.rejected = (promise, reason, isHandled) => {
  if (isHandled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
};

const { parse } = JSON;

native.turn = () => {
  let reply: object;
  try {
    reply = answer(parse(native.readText(0)));
  } catch (error) {
    // In a timer's callback, as in Node, an uncaught error ends the whole script.
    reply = { refusal: describe(error) };
  }
  native.addText(toJson(reply));
};
