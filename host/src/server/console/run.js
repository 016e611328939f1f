// One run: what to load for it, and the order of its parts.

import { cancel, pause, signal, undo } from "./acts.js";
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { showExchange } from "./exchange.js";
import { compact, count, isFinal, runName, statusOf } from "./format.js";
import { graph } from "./graph.js";
import { button, note, readable, runBadge, section, time } from "./parts.js";
import { pauseBar } from "./pause.js";
import { effectList, historyList, logList } from "./records.js";
import { canResume, resume } from "./resume.js";
import { may } from "./session.js";
import { standing } from "./standing.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

/** @import { Conversation, Graph, LogLine, Run, Step, Timeline } from "./shapes.d.ts" */
/** @import { Page } from "./view.js" */
/** @typedef {{ run: Run, spans: Timeline, plan: Graph, conversations: Conversation[] }} Loaded */

/** A report has this many settled steps, effects and acts, unless it is asked for in full. */
const LATEST = 100;
/** Lines of the log that are kept, from its end. It is also the most that the API gives at once. */
const LOG_LINES = 1000;

/**
 * @param {{ reload: () => unknown, paint: () => void }} view
 * @param {string} handle A run's name or id.
 * @returns {Page<Loaded>}
 */
export function runPage(view, handle) {
  let path = `/runs/${encodeURIComponent(handle)}`;
  let isFull = false;
  let stretch = "";
  const log = { lines: /** @type {LogLine[]} */ ([]), dropped: 0 };
  /**
   * The steps whose details are open, as they were last seen. They stay once they are not the latest.
   * @type {Map<string, Step>}
   */
  const opened = new Map();

  async function loadLog() {
    /** @type {LogLine[]} */
    const page = await get(
      `${path}/logs?after=${log.lines.at(-1)?.cursor ?? 0}&limit=${LOG_LINES}`,
    );
    log.lines.push(...page);
    log.dropped += log.lines.splice(0, log.lines.length - LOG_LINES).length;
    if (page.length === LOG_LINES) view.reload();
  }

  async function load() {
    /** @type {[Run, Timeline, Graph, void]} */
    const [run, spans, plan] = await Promise.all([
      get(`${path}?full=${isFull}`),
      get(`${path}/timeline`),
      get(`${path}/graph${stretch}`),
      loadLog(),
    ]);
    path = `/runs/${run.id}`;
    const hasAgent = run.steps.some((step) => step.is_agent);
    const conversations = hasAgent ? await get(`${path}/transcript?full=${isFull}`) : [];
    return { run, spans, plan, conversations };
  }

  /** @param {Loaded} loaded */
  function body({ run, spans, plan, conversations }) {
    /** @type {(step: Step, isOpen: boolean) => void} */
    const onToggle = (step, isOpen) => {
      if (isOpen) opened.set(step.path, step);
      else opened.delete(step.path);
      view.paint();
    };
    const showAll = button("Show all", () => {
      isFull = true;
      view.reload();
    });
    /** @param {unknown[]} list */
    const more = ({ length }) =>
      !isFull && length >= LATEST && note("These are the latest. ", showAll);
    /** @param {number} from */
    const onMove = (from) => {
      stretch = `?from=${from}`;
      view.reload();
    };
    const effects = effectList(run.effects, (effect) => showExchange(run, effect));
    return [
      heading(run, plan),
      standing(run),
      run.pause && section("Last pause", pauseBar(run.pause)),
      run.output !== null && section("Output", readable("The run's output", run.output)),
      plan.total > 1 && section("Steps", graph(plan, onMove)),
      section("Timeline", timeline(run, spans, opened, onToggle), more(run.steps)),
      conversations.length > 0 &&
        section(
          "Transcript",
          conversations.map(transcript),
          !isFull && note("Long texts are cut. ", showAll),
        ),
      section("Effects", effects || note("Nothing was sent."), more(run.effects)),
      section("Log", logList(log.lines, log.dropped)),
      section("History", historyList(run.history), more(run.history)),
    ];
  }

  return { load, body, head: () => h("a.back", { href: linkTo("runs") }, "All runs") };
}

/**
 * @param {Run} run
 * @param {Graph} plan
 */
function heading(run, plan) {
  const { steps, rounds, effects, fuel } = run.totals;
  const facts = [
    ["plan ", h("strong", {}, run.plan)],
    ["started ", time(run.created_at), " UTC"],
    [count(steps, "step"), count(rounds, "round"), count(effects, "effect")].join(", "),
    `${compact(fuel)} fuel`,
    ...Object.entries(run.meters).map(
      ([grant, used]) =>
        `meter ${grant}: ${used.run.toLocaleString("en")} in this run, ${used.day.toLocaleString("en")} today`,
    ),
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
    h(
      "div.buttons",
      {},
      may("operate") && buttons(run, plan),
      may("start") && !isFinal(statusOf(run)) && button("Signal", () => signal(run)),
    ),
    h(
      "ul.facts",
      {},
      facts.map((fact) => fact && h("li", {}, fact)),
    ),
  );
}

/**
 * The acts that the run's status allows.
 * @param {Run} run
 * @param {Graph} plan
 */
function buttons(run, { has_undo }) {
  const status = statusOf(run);
  const isGoing = ["queued", "running", "waiting"].includes(status);
  return [
    isGoing && button("Pause", () => pause(run), status === "waiting" ? "plain" : "primary"),
    status === "pausing" && button("Pause now", () => pause(run), "primary"),
    canResume(run) && button("Resume", () => resume(run), "primary"),
    !isFinal(status) && button("Cancel", () => cancel(run)),
    isFinal(status) && has_undo && run.undo !== "done" && button("Undo", () => undo(run)),
  ];
}
