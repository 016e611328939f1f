// The verbs of the API.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { ApiError, RunStoppedError, StepwellError, TimeoutError } from "./errors.js";
import { type PrivateServer, startServer } from "./private_server.js";
import type {
  Decision,
  Resume,
  ResumedRun,
  Run,
  Signal,
  Start,
  Status,
  Stop,
  Summary,
} from "./shapes.js";
import { Transport } from "./transport.js";

export * from "./errors.js";
export type { Decision, Resume, ResumedRun, Run, Status, Stop, Summary };

const STOPPED: Status[] = ["blocked", "cancelled", "done", "failed", "paused"];
/** One request waits for so long, which proxies commonly allow. */
const WAIT_MS = 25_000;
const PAGE = 200;

/** A run's name or id, or the run itself. */
export type AnyRun = string | { id: string };
export type StartOptions = Pick<Start, "name" | "labels" | "reason">;
export type Timeout = { timeoutMs?: number };
export type Filter = { status?: Status | Status[]; plan?: string; labels?: Record<string, string> };

export interface Options {
  /** A server to talk to, with its `token`. Without one, a private server is started. */
  url?: string;
  token?: string;
  /** How long a request that is safe to repeat is tried while that server is away: 60,000. */
  patienceMs?: number;
  /** The private server's folder of plans, which is the current one by default. */
  plans?: string;
  /** Its store, which is `$STEPWELL_STORE` or else `.stepwell` in `plans`. */
  store?: string;
}

export async function connect(options: Options = {}): Promise<Client> {
  if (typeof options !== "object") throw new StepwellError("give `{ plans }`, or `{ url, token }`");
  const { url, token, patienceMs = 60_000, plans = ".", store } = options;
  if (url === undefined) {
    const server = await startServer(plans, store);
    // Nothing would start it again.
    return new Client(new Transport(server.url, server.token, 0), server);
  }
  if (!token) throw new StepwellError(`${url} needs a token; get one from \`stepwell token add\``);
  return new Client(new Transport(url, token, patienceMs));
}

export type { Client };

class Client {
  constructor(
    private readonly api: Transport,
    private readonly server?: PrivateServer,
  ) {}

  /** Has a private server drain. Its unfinished runs go on under the next one. */
  async close(): Promise<void> {
    await this.server?.close();
  }

  /** Starts a run, and gives its output. */
  async run<T = unknown>(
    plan: string,
    input: unknown = {},
    options: StartOptions & Timeout = {},
  ): Promise<T> {
    const { timeoutMs, ...start } = options;
    return this.result<T>(await this.start(plan, input, start), { timeoutMs });
  }

  /** Starts a run of `PLAN.toml`. With the same `name` and input again, it finds that run. */
  async start(plan: string, input: unknown = {}, options: StartOptions = {}): Promise<Run> {
    const body: Start = { ...options, plan, input, name: options.name ?? `run-${unique()}` };
    return this.api.post("runs", body, { mayRepeat: true });
  }

  /** Gives a run once it has stopped or, with `needsPerson`, once it waits for one. */
  async wait(run: AnyRun, options: Timeout & { needsPerson?: boolean } = {}): Promise<Run> {
    const { timeoutMs = Infinity, needsPerson = false } = options;
    for (const endsAt = performance.now() + timeoutMs; ;) {
      const found = await this.waitOnce(run, Math.max(0, endsAt - performance.now()), needsPerson);
      const hasNeed = found.waits_for === "approval" || found.waits_for === "operator";
      if (STOPPED.includes(found.undo ?? found.status) || (needsPerson && hasNeed)) return found;
      if (performance.now() >= endsAt) {
        throw new TimeoutError(`run ${found.name ?? found.id} is still ${found.status}`);
      }
    }
  }

  private async waitOnce(run: AnyRun, ms: number, needsPerson: boolean): Promise<Run> {
    const query = { timeout: `${Math.ceil(Math.min(WAIT_MS, ms))}ms`, needs_person: needsPerson };
    try {
      return await this.api.get<Run>(`${pathOf(run)}/wait`, query, ms);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 503)) throw error;
    }
    // The server has no room for one more wait.
    await sleep(Math.min(2000, ms));
    return this.show(run);
  }

  /** Waits for a run's output. Throws a `RunStoppedError` if it stops without one. */
  async result<T = unknown>(run: AnyRun, { timeoutMs }: Timeout = {}): Promise<T> {
    const stopped = await this.wait(run, { timeoutMs });
    if (stopped.status !== "done") throw new RunStoppedError(stopped, this.server?.folder);
    return this.api.get(`${pathOf(stopped)}/output`);
  }

  async show(run: AnyRun): Promise<Run> {
    return this.api.get(pathOf(run));
  }

  /** The runs that fit, newest first. Pages are fetched as they are needed. */
  async *list({ status = [], plan, labels = {} }: Filter = {}): AsyncGenerator<Summary> {
    const label = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
    const query = {
      status: [status].flat().join() || undefined,
      plan,
      label: label.join() || undefined,
    };
    let before: string | undefined;
    do {
      const page = await this.api.get<Summary[]>("runs", { ...query, before, limit: PAGE });
      yield* page;
      before = page[PAGE - 1]?.id;
    } while (before);
  }

  /** Queues a signal. With the same `id` again, it queues no second one. */
  async signal(
    run: AnyRun,
    name: string,
    payload: unknown = null,
    { id = unique() } = {},
  ): Promise<Run> {
    const body: Signal = { name, payload, id };
    return this.api.post(`${pathOf(run)}/signal`, body, { mayRepeat: true });
  }

  /** Lets the step at `path` go on, or the held write with this `key`. */
  async approve(run: AnyRun, decision: Decision): Promise<Run> {
    return this.api.post(`${pathOf(run)}/approve`, decision);
  }

  /** Fails the step at `path`, or the held write with this `key`. */
  async deny(run: AnyRun, decision: Decision): Promise<Run> {
    return this.api.post(`${pathOf(run)}/deny`, decision);
  }

  /** Stops a run so that it can be resumed, and returns once it has. */
  async pause(run: AnyRun, options: Stop = {}): Promise<Run> {
    return this.api.post(`${pathOf(run)}/pause`, options, { mayRepeat: true });
  }

  /** Stops a run for good. */
  async cancel(run: AnyRun, options: Stop = {}): Promise<Run> {
    return this.api.post(`${pathOf(run)}/cancel`, options, { mayRepeat: true });
  }

  async resume(run: AnyRun, options: Resume = {}): Promise<ResumedRun> {
    return this.api.post(`${pathOf(run)}/resume`, options);
  }
}

function pathOf(run: AnyRun): string {
  return `runs/${encodeURIComponent(typeof run === "string" ? run : run.id)}`;
}

function unique(): string {
  return randomBytes(10).toString("hex");
}
