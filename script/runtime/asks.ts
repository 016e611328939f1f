// All that the script has asked of the host, and has had no answer to.

import { native } from "./native";
import { nextTimer, now } from "./timers";
import type { AbortSignal } from "./web/abort";

/** `host/sandbox/src/script/protocol.rs` has the members of each kind. */
export interface Question {
  kind: "http" | "file" | "command" | "call" | "signal";
  body?: string | Uint8Array;
  [member: string]: unknown;
}

/** Its parts can be read only during the turn that brings it. */
export interface Answer {
  body?: number;
  error?: { code: string; message: string };
  [member: string]: unknown;
}

interface Ask {
  id: number;
  question: Question;
  ticket?: number;
  settle(answer: Answer): void;
}

/** Requests that are sent together. */
const BATCH = 32;

const byId = new Map<number, Ask>();
/** Effects, which the host makes within a round. */
const requests = new Set<Ask>();
/** Calls and signals, which take a checkpoint: before it, and after it by their tickets. */
const unopened = new Set<Ask>();
const opened = new Map<number, Ask>();
/** The host keeps only the timer that is next. */
let timer: { ticket: number; due: number } | undefined;
let drops: number[] = [];
let nextTicket = 0;
let nextId = 0;
let announced = 0;
/** The ids of those that were aborted during this turn. */
export const withdrawn: number[] = [];

/** Asks, and has `read` make a value or an error of the answer. */
export function ask<T>(
  question: Question,
  read: (answer: Answer) => T,
  abort?: AbortSignal | null,
): Promise<T> {
  return new Promise((resolve, reject) => {
    abort?.throwIfAborted();
    const withdraw = (): void => {
      if (forget(entry) && entry.ticket !== undefined) drops.push(entry.ticket);
      withdrawn.push(entry.id);
      reject(abort?.reason);
    };
    const settle = (answer: Answer): void => {
      abort?.removeEventListener("abort", withdraw);
      try {
        resolve(read(answer));
      } catch (error) {
        reject(error);
      }
    };
    const entry: Ask = { id: nextId++, question, settle };
    byId.set(entry.id, entry);
    (question.kind === "call" || question.kind === "signal" ? unopened : requests).add(entry);
    abort?.addEventListener("abort", withdraw);
  });
}

function forget(entry: Ask): boolean {
  requests.delete(entry);
  unopened.delete(entry);
  opened.delete(entry.ticket ?? -1);
  return byId.delete(entry.id);
}

function settle(entry: Ask | undefined, answer: Answer): void {
  if (entry && forget(entry)) entry.settle(answer);
}

export const settleId = (id: number, answer: Answer): void => settle(byId.get(id), answer);

export const settleTicket = (ticket: number, answer: Answer): void =>
  settle(opened.get(ticket), answer);

/** Forgets the host's timer, which has ended, and gives its time. */
export function takeTimer(): number {
  const due = timer?.due ?? 0;
  timer = undefined;
  return due;
}

/** A step that has returned consumes no signal. */
export function dropSignals(): void {
  for (const entry of byId.values()) {
    if (entry.question.kind !== "signal") continue;
    forget(entry);
    if (entry.ticket !== undefined) drops.push(entry.ticket);
  }
}

function toHost({ id, question: { body, ...rest } }: Ask): object {
  const part = typeof body === "string" ? native.addText(body) : body && native.addBytes(body);
  return { ...rest, id, body: part };
}

/** The requests to make next. Files and commands go one by one, in the order asked. */
export function nextRequests(): object[] {
  const batch: Ask[] = [];
  for (const entry of requests) {
    const isHttp = entry.question.kind === "http";
    if (isHttp || batch.length === 0) batch.push(entry);
    if (!isHttp || batch.length === BATCH) break;
  }
  return batch.map(toHost);
}

/** All that was asked since the last call, for a host that looks for it in the record. */
export function newAsks(): object[] {
  const fresh: Ask[] = [];
  for (; announced < nextId; announced++) {
    const entry = byId.get(announced);
    if (entry) fresh.push(entry);
  }
  return fresh.map(toHost);
}

export const hasUnopened = (): boolean => unopened.size > 0;
export const hasOpened = (): boolean => opened.size > 0;
export const hasRequests = (): boolean => requests.size > 0;
export const hasUnsent = (): boolean => hasRequests() || hasUnopened();

function open(entry: Ask, ticket: number): void {
  unopened.delete(entry);
  opened.set((entry.ticket = ticket), entry);
  entry.question = { kind: entry.question.kind };
}

/** Takes over the calls that earlier code has left open, and drops those that nothing asks for. */
export function adopt(calls: [id: number | null, ticket: number][], firstFree: number): void {
  for (const [id, ticket] of calls) {
    const entry = byId.get(id ?? -1);
    if (entry) open(entry, ticket);
    else drops.push(ticket);
  }
  nextTicket = firstFree;
}

/** The changes to the step's set of waits. */
export function suspend(): object {
  const opens = [...unopened].map((entry) => {
    const asked = toHost(entry);
    open(entry, nextTicket++);
    return asked;
  });
  const due = nextTimer()?.due;
  let sleepMs: number | undefined;
  if (due !== timer?.due) {
    if (timer) drops.push(timer.ticket);
    timer = due === undefined ? undefined : { ticket: nextTicket++, due };
    sleepMs = timer && Math.max(timer.due - now(), 0);
  }
  const changes = { opens, sleepMs, drops };
  drops = [];
  return changes;
}
