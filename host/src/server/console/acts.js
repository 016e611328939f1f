// What an operator can do to one run, each as a question and a request.

import { get, post } from "./api.js";
import { ask, choice, complain, field, jsonField, jsonIn } from "./dialog.js";
import { h } from "./dom.js";
import { count, runName, statusOf, stepName } from "./format.js";
import { json, note, problem, scroller } from "./parts.js";
import { effectList } from "./records.js";

/** @import { Answers } from "./dialog.js" */
/** @import { Effect, Run, Step, RunWithUndo } from "./shapes.d.ts" */

/** A run with more effects is previewed by its latest, so that a cancel is not held up. */
const PREVIEWED_EFFECTS = 5000;

/** @param {Run} run */
export function pause(run) {
  ask({
    title: `Pause ${runName(run)}`,
    body: [
      h("p", {}, "No new round starts, and those in flight run to their checkpoint."),
      stopFields(statusOf(run) === "pausing"),
    ],
    verb: "Pause",
    perform: async (answers) => stopped(await tell(run, "pause", stopRequest(answers))),
  });
}

/** @param {Run} shown */
export async function cancel(shown) {
  /** @type {() => Promise<Run>} */
  const load = () => get(`/runs/${shown.id}?full=${shown.totals.effects <= PREVIEWED_EFFECTS}`);
  const run = await load().catch(complain);
  if (!run) return;
  /** @param {Run} current */
  const body = (current) => [
    h("p", {}, "This is final, and undoes nothing. If you are not sure, pause instead."),
    whatHappened(current),
    stopFields(statusOf(run) === "cancelling"),
  ];
  ask({
    title: `Cancel ${runName(run)}`,
    body: body(run),
    refresh: () => load().then(body),
    verb: "Cancel the run",
    isGrave: true,
    perform: async (answers) => stopped(await tell(run, "cancel", stopRequest(answers))),
  });
}

/** @param {Run} run */
function whatHappened({ steps, effects, totals }) {
  const finished = steps.filter((step) => step.status === "done").map(stepName);
  const writes = effects.filter(
    (effect) => effect.write && !["failed", "held"].includes(effect.status),
  );
  const isPartial = totals.effects > PREVIEWED_EFFECTS;
  return scroller(
    "div.preview",
    "What already happened",
    h("h3", {}, `${count(writes.length, "write")} sent${isPartial ? " lately" : ""}`),
    effectList(writes),
    isPartial && note("These are among its latest effects. stepwell show --full has all."),
    h("h3", {}, `${count(finished.length, "step")} finished`),
    finished.length > 0 && h("p", {}, finished.join(", ")),
  );
}

/**
 * @param {Run} run
 * @param {Step} step
 */
export function skip(run, step) {
  ask({
    title: `Skip ${stepName(step)} of ${runName(run)}`,
    body: h("p", {}, "It is dropped, and its output is null. What it has sent stays sent."),
    verb: "Skip",
    isGrave: true,
    async perform({ reason }) {
      const after = await tell(run, "skip", { path: step.path, reason });
      return `Skipped ${step.path}. ${stopped(after)}`;
    },
  });
}

/** @param {Run} run */
export function signal(run) {
  const awaited = run.steps.flatMap((step) => step.signals);
  // A second try after a lost answer then queues no second signal.
  const id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0]}`;
  ask({
    title: `Signal ${runName(run)}`,
    body: [
      note(
        awaited.length > 0
          ? `It waits for ${awaited.join(" or ")}.`
          : "It stays queued until a step waits for it.",
      ),
      field("Name of the signal", { name: "name", value: awaited[0], required: true }),
      jsonField("Payload", "payload", "null"),
    ],
    verb: "Send",
    async perform({ name, payload, reason }) {
      await tell(run, "signal", { name, payload: jsonIn("payload", payload), id, reason });
      return `Sent ${name}.`;
    },
  });
}

/** @param {Run} run */
export async function undo(run) {
  /** @type {RunWithUndo | void} */
  const preview = await get(`/runs/${run.id}/undo`).catch(complain);
  if (!preview) return;
  const { undo_steps, writes_without_undo: lasting } = preview;
  if (undo_steps.length === 0) return complain("No step that has started has an undo.");
  const steps = undo_steps.map(({ path, uses, input, items }) => [
    h("h3", {}, `${path} `, h("small", {}, uses, items !== null && ` for ${count(items, "item")}`)),
    input !== null && json(`The input of ${path}`, input),
  ]);
  ask({
    title: `Undo ${runName(run)}`,
    body: [
      h("p", {}, "These run, in this order:"),
      steps,
      lasting.length > 0 && [
        problem(`${count(lasting.length, "write")} cannot be undone:`),
        effectList(lasting),
      ],
    ],
    verb: "Undo",
    isGrave: true,
    async perform({ reason }) {
      await tell(run, "undo", { reason });
      return `The undo of ${runName(run)} has begun.`;
    },
  });
}

/**
 * @param {Run} run
 * @param {string} verb
 * @param {object} body
 * @returns {Promise<Run>}
 */
function tell(run, verb, body) {
  return post(`/runs/${run.id}/${verb}`, body);
}

/** @param {boolean} checked */
export function nowChoice(checked) {
  const consequence = "Cut rounds in flight at once. Effects in flight still finish.";
  return choice("Now", consequence, { name: "now", checked });
}

/** @param {boolean} isDraining Only haste is left to ask of a run that drains already. */
function stopFields(isDraining) {
  const budget = field("Budget", { name: "budget", placeholder: "30s", size: 6 });
  return h("div.fields", {}, nowChoice(isDraining), budget);
}

/** @param {Answers} answers */
function stopRequest({ now, budget, reason }) {
  return { now: Boolean(now), budget, reason };
}

/** @param {Run} run */
function stopped(run) {
  return `${runName(run)} is ${statusOf(run)}${doubts(run.effects)}.`;
}

/** @param {Effect[]} effects */
export function doubts(effects) {
  const { length } = effects.filter((effect) => effect.status === "in-doubt");
  return length > 0 ? `, with ${count(length, "effect")} in doubt` : "";
}
