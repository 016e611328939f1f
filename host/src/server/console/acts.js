// What an operator can do to a run or a lane, each as a question and a request.

import { get, post } from "./api.js";
import { ask, choice, complain, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, duration, runName, short, statusOf, stepName } from "./format.js";
import { json, note, scroller } from "./parts.js";
import { effectList } from "./records.js";

/** @import { Answers } from "./dialog.js" */
/** @import { Content } from "./dom.js" */
/** @import { Effect, Lane, DrainedLane, Run, Step } from "./shapes.d.ts" */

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

/** @param {Run} run */
export function resume(run) {
  const canBeForced = run.reason === "precondition" || run.reason === "lease-expired";
  const risk = "Go on although a check or a lease says that the run should not.";
  ask({
    title: `Resume ${runName(run)}`,
    body: [
      h("p", {}, "It goes on from its last checkpoint. Writes that were made are not sent again."),
      canBeForced && choice("Force", risk, { name: "force" }),
    ],
    verb: "Resume",
    async perform({ reason, force }) {
      await tell(run, "resume", { reason, force: Boolean(force) });
      return `Resumed ${runName(run)}.`;
    },
  });
}

/** @param {Run} shown */
export async function cancel(shown) {
  /** @type {Run | void} */
  const run = await get(
    `/runs/${shown.id}?full=${shown.totals.effects <= PREVIEWED_EFFECTS}`,
  ).catch(complain);
  if (!run) return;
  ask({
    title: `Cancel ${runName(run)}`,
    body: [
      h("p", {}, "This is final, and undoes nothing. If you are not sure, pause instead."),
      whatHappened(run),
      stopFields(statusOf(run) === "cancelling"),
    ],
    verb: "Cancel the run",
    isGrave: true,
    perform: async (answers) => stopped(await tell(run, "cancel", stopRequest(answers))),
  });
}

/** @param {Run} run */
function whatHappened({ steps, effects, totals }) {
  const finished = steps.filter((step) => step.status === "done").map(stepName);
  const writes = effects.filter((effect) => effect.write && effect.status !== "failed");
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
 * The hash goes with the decision, so the server refuses it if the input has changed since.
 * @param {Run} run
 * @param {Step} step
 * @param {"approve" | "deny"} decision
 */
export function decide(run, step, decision) {
  const { path, input, input_hash } = step;
  const [verb, done, consequence] =
    decision === "approve"
      ? ["Approve", "Approved", "The step will run with this input, and with no other."]
      : ["Deny", "Denied", "The step will fail without having run. Its input is:"];
  ask({
    title: `${verb} ${stepName(step)} of ${runName(run)}`,
    body: [
      h("p", {}, consequence),
      json("Input", input, Infinity),
      note("Input hash ", h("code", {}, short(input_hash ?? ""))),
    ],
    verb,
    isGrave: decision === "deny",
    async perform({ reason }) {
      await tell(run, decision, { path, input_hash, reason });
      return `${done} ${path}.`;
    },
  });
}

/**
 * @param {Run} run
 * @param {Effect} effect
 */
export function resolve(run, effect) {
  /** @type {(value: string, label: string, consequence: string) => Content} */
  const finding = (value, label, consequence) =>
    choice(label, consequence, { type: "radio", name: "as", value, required: true });
  const usualStatus = effect.kind === "command" ? "0" : "200";
  ask({
    title: `Resolve ${short(effect.key)} of ${runName(run)}`,
    body: [
      h("div.preview", {}, effectList([effect])),
      note("Its key is ", h("code", {}, effect.key)),
      h(
        "fieldset",
        {},
        h("legend", {}, "Look at the target, and do not guess. What did you find?"),
        finding("done", "It happened", "The step gets the answer that you give."),
        finding("resend", "It did not: send it again", "If it did happen, it happens twice."),
        finding("fail", "It did not: fail it", "The step gets an error."),
      ),
      effect.kind !== "file" &&
        h(
          "div.fields.answer",
          {},
          field("Body of the answer", { name: "body" }),
          field("Status", { name: "status", type: "number", placeholder: usualStatus }),
        ),
    ],
    verb: "Resolve",
    async perform({ as, status, body, reason }) {
      const answer = as === "done" && { status: status && Number(status), body };
      await tell(run, "resolve", { key: effect.key, as, ...answer, reason });
      return `Resolved ${short(effect.key)}.`;
    },
  });
}

/** @param {Lane} lane */
export function pauseLane({ name }) {
  ask({
    title: `Pause the lane ${name}`,
    body: [
      h("p", {}, "Its steps are held in all runs, also in those that start later."),
      nowChoice(false),
    ],
    verb: "Pause the lane",
    async perform({ now, reason }) {
      /** @type {DrainedLane} */
      const { pause, effects } = await post("/lanes/pause", {
        lane: name,
        now: Boolean(now),
        reason,
      });
      return `Paused ${name} in ${duration(pause.total_ms)}${doubts(effects)}.`;
    },
  });
}

/** @param {Lane} lane */
export function resumeLane({ name, waiting }) {
  ask({
    title: `Resume the lane ${name}`,
    body: h("p", {}, `${count(waiting, "waiting step")} can then go on.`),
    verb: "Resume the lane",
    async perform({ reason }) {
      await post("/lanes/resume", { lane: name, reason });
      return `Resumed ${name}.`;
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
function nowChoice(checked) {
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
function doubts(effects) {
  const { length } = effects.filter((effect) => effect.status === "in-doubt");
  return length > 0 ? `, with ${count(length, "effect")} in doubt` : "";
}
