// Requests to the API, and their retries.

import { setTimeout as sleep } from "node:timers/promises";

import { ApiError, ServerError, type StepwellError } from "./errors.js";
import { parse, stringify } from "./json.js";

/** A server that is closing says the second, and a proxy in front of one that is away says any. */
const AWAY = [502, 503, 504];
/** Longer than a wait, and than the usual budget of a pause. */
const ANSWER_MS = 90_000;
/** For the answer to a wait that has timed out. */
const GRACE_MS = 5000;

type Query = Record<string, string | number | boolean | undefined>;

export class Transport {
  readonly #token: string;

  constructor(
    private readonly url: string,
    token: string,
    private readonly patienceMs: number,
  ) {
    this.#token = token.trim();
  }

  /** `withinMs` bounds the time for which it tries. */
  get<T>(path: string, query: Query = {}, withinMs = Infinity): Promise<T> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(
      given.map(([key, value]): [string, string] => [key, `${value}`]),
    );
    return this.send(`${path}?${search}`, {}, Math.min(this.patienceMs, withinMs), withinMs);
  }

  post<T>(path: string, body: object, { mayRepeat = false } = {}): Promise<T> {
    return this.send(
      path,
      { method: "POST", body: stringify(body) },
      mayRepeat ? this.patienceMs : 0,
    );
  }

  private async send<T>(
    path: string,
    init: RequestInit,
    patienceMs: number,
    withinMs = Infinity,
  ): Promise<T> {
    const url = new URL(`${this.url.replace(/\/+$/, "")}/api/${path}`);
    let endsAt: number | undefined;
    for (let delay = 50; ; delay = Math.min(2 * delay, 2000)) {
      const outcome = await this.exchange(url, init, Math.min(ANSWER_MS, withinMs + GRACE_MS));
      if (typeof outcome === "string") return parse(outcome) as T;
      endsAt ??= performance.now() + patienceMs;
      const isAway = !(outcome instanceof ApiError) || AWAY.includes(outcome.status);
      if (!isAway || performance.now() + delay > endsAt) throw outcome;
      await sleep(delay);
    }
  }

  private async exchange(
    url: URL,
    init: RequestInit,
    timeoutMs: number,
  ): Promise<string | StepwellError> {
    const headers = { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" };
    try {
      const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
      const answer = await fetch(url, { ...init, headers, signal, redirect: "manual" });
      if (answer.ok) return await answer.text();
      const body = (await answer.json().catch(() => null)) as { error?: string } | null;
      return new ApiError(answer.status, body?.error ?? `${url} has answered ${answer.status}`);
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      return new ServerError(`no answer from ${this.url}: ${(cause as Error).message}`, { cause });
    }
  }
}
