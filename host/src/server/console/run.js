// One run: loads it, keeps it current, and lays out its parts.

import { cancel, pause, resume } from "./acts.js";
import { get, messageOf } from "./api.js";
import { draw, h } from "./dom.js";
import { compact, count, isFinal, runName, statusOf } from "./format.js";
import { paced } from "./live.js";
import { button, json, note, problem, runBadge, section, time } from "./parts.js";
import { pauseBar } from "./pause.js";
import { effectList, historyList, logList } from "./records.js";
import { doubtsOf, standing } from "./standing.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

/** @import { Conversation, LogLine, Run, Summary, Timeline } from "./shapes.d.ts" */

/** A report has this many settled steps, effects and acts, unless it is asked for in full. */
const LATEST = 100;
/** Lines of the log that are kept, from its end. */
const LOG_LINES = 1000;

export class RunView {
  #pane;
  #handle;
  #rights;
  #isClosed = false;
  #isFull = false;
  /** @type {{ run: Run, spans: Timeline } | undefined} */
  #loaded;
  /** @type {Conversation[]} */
  #conversations = [];
  /** @type {string | null} */
  #error = null;
  /** @type {{ lines: LogLine[], dropped: number }} */
  #log = { lines: [], dropped: 0 };
  /**
   * The paths of the steps whose details are open.
   * @type {Set<string>}
   */
  #opened = new Set();

  #reloadReport = paced(300, () => this.#loadReport().catch((error) => this.#fail(error)));
  #reloadLog = paced(300, () => this.#loadLog().catch((error) => this.#fail(error)));

  /**
   * @param {HTMLElement} pane
   * @param {string} handle A run's name or id.
   * @param {{ canAct: boolean, canApprove: boolean }} rights
   */
  constructor(pane, handle, rights) {
    this.#pane = pane;
    this.#handle = handle;
    this.#rights = rights;
    this.#paint();
    this.reload();
  }

  reload() {
    this.#reloadReport();
    this.#reloadLog();
  }

  /** @param {Summary} run */
  update(run) {
    if (!this.#loaded || run.id === this.#loaded.run.id) this.reload();
  }

  /** A round's effects and log lines come with no event, so an unfinished run is also polled. */
  poll() {
    if (this.#error || (this.#loaded && !isFinal(statusOf(this.#loaded.run)))) this.reload();
  }

  close() {
    this.#isClosed = true;
  }

  get #path() {
    return `/runs/${this.#loaded?.run.id ?? encodeURIComponent(this.#handle)}`;
  }

  async #loadReport() {
    /** @type {[Run, Timeline]} */
    const [run, spans] = await Promise.all([
      get(`${this.#path}?full=${this.#isFull}`),
      get(`${this.#path}/timeline`),
    ]);
    if (run.steps.some((step) => step.is_agent)) {
      this.#conversations = await get(`${this.#path}/transcript?full=${this.#isFull}`);
    }
    this.#loaded = { run, spans };
    this.#error = null;
    this.#paint();
  }

  async #loadLog() {
    while (!this.#isClosed) {
      const { lines, dropped } = this.#log;
      /** @type {LogLine[]} */
      const page = await get(`${this.#path}/logs?after=${lines.at(-1)?.cursor ?? 0}&limit=500`);
      if (page.length === 0) return;
      const kept = [...lines, ...page].slice(-LOG_LINES);
      this.#log = { lines: kept, dropped: dropped + lines.length + page.length - kept.length };
      this.#paint();
    }
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#error = messageOf(error);
    this.#paint();
  }

  #paint() {
    if (this.#isClosed) return;
    const parts = this.#loaded ? this.#parts(this.#loaded) : !this.#error && note("Loading…");
    const back = h("a.back", { href: "#/runs" }, "All runs");
    draw(this.#pane, h("article", { key: this.#handle }, back, problem(this.#error), parts));
  }

  /** @param {{ run: Run, spans: Timeline }} loaded */
  #parts({ run, spans }) {
    /** @type {(path: string, isOpen: boolean) => void} */
    const onToggle = (path, isOpen) => {
      if (isOpen) this.#opened.add(path);
      else this.#opened.delete(path);
      this.#paint();
    };
    const showAll = () => {
      this.#isFull = true;
      this.reload();
    };
    /** @param {unknown[]} list */
    const more = ({ length }) =>
      !this.#isFull &&
      length >= LATEST &&
      note("These are the latest. ", button("Show all", showAll));
    return [
      heading(run, this.#rights.canAct),
      standing(run, this.#rights),
      run.pause && section("Last pause", pauseBar(run.pause)),
      section("Timeline", timeline(run, spans, this.#opened, onToggle), more(run.steps)),
      run.output !== null && section("Output", json("The run's output", run.output)),
      this.#conversations.length > 0 &&
        section(
          "Transcript",
          this.#conversations.map(transcript),
          !this.#isFull && note("Long texts are cut. ", button("Show all", showAll)),
        ),
      section("Effects", effectList(run.effects) || note("Nothing was sent."), more(run.effects)),
      section("Log", logList(this.#log.lines, this.#log.dropped)),
      section("History", historyList(run.history), more(run.history)),
    ];
  }
}

/**
 * @param {Run} run
 * @param {boolean} canAct
 */
function heading(run, canAct) {
  const { steps, rounds, effects, fuel } = run.totals;
  const facts = [
    ["plan ", h("strong", {}, run.plan)],
    ["started ", time(run.created_at), " UTC"],
    [count(steps, "step"), count(rounds, "round"), count(effects, "effect")].join(", "),
    `${compact(fuel)} fuel`,
    ...Object.entries(run.labels).map(([key, value]) => h("code", {}, `${key}=${value}`)),
    run.undo && `undo ${run.undo}`,
    run.worker && `worker ${run.worker}`,
    h("code", {}, run.id),
  ];
  return h(
    "header.heading",
    {},
    h("h1", {}, runName(run)),
    runBadge(run),
    canAct && h("div.buttons", {}, buttons(run)),
    h(
      "ul.facts",
      {},
      facts.map((fact) => fact && h("li", {}, fact)),
    ),
  );
}

/**
 * The acts that the run's status allows. The server has the last word on each.
 * @param {Run} run
 */
function buttons(run) {
  const status = statusOf(run);
  const isGoing = ["queued", "running", "waiting"].includes(status);
  const isStopped = ["paused", "blocked", "failed"].includes(status);
  const resumeKind = doubtsOf(run).length > 0 ? "plain" : "primary";
  return [
    isGoing && button("Pause", () => pause(run), status === "waiting" ? "plain" : "primary"),
    status === "pausing" && button("Pause now", () => pause(run), "primary"),
    isStopped && button("Resume", () => resume(run), resumeKind),
    !isFinal(status) && button("Cancel", () => cancel(run)),
  ];
}
