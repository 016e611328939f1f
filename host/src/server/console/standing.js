// What a run needs of an operator: why it has stopped, what is in doubt, and what awaits approval.

import { decide, resolve } from "./acts.js";
import { h } from "./dom.js";
import { clock, isFinal, short, statusOf, stepName } from "./format.js";
import { button, json, note, time } from "./parts.js";

/** @import { Content } from "./dom.js" */
/** @import { Effect, Report, Step } from "./shapes.d.ts" */

/** Of steps that wait for something other than a person, this many are listed. */
const WAITS = 5;

/**
 * For each reason of a stop: what it means, and the likeliest way on.
 * @type {Record<string, [string, string]>}
 */
const REASONS = {
  error: ["A step gave an error", "Mend the target, the secret or the plan, then resume."],
  trap: ["A step's code trapped", "Mend the plugin, then stepwell resume --plugin."],
  "bad-input": ["A step's input is wrong", "Correct the plan, then stepwell resume --amend."],
  "bad-output": ["A step's output is wrong", "Mend the plugin, then stepwell resume --plugin."],
  denied: ["An operator has denied a step", "It has not run. Resume to be asked again."],
  "out-of-fuel": ["A step ran out of fuel", "If it was not stuck: stepwell resume --fuel."],
  timeout: ["A step timed out", "Resume, or give it longer with stepwell resume --timeout."],
  memory: ["A step ran out of memory", "Give it more with stepwell resume --memory."],
  limit: ["A step passed a cap of the host", "Mend the plugin, or raise the cap."],
  budget: ["A budget is used up", "Raise it with stepwell resume --run-budget or --amend."],
  crashed: ["A round keeps losing its worker", "Find what kills the worker, then resume."],
  diverged: ["A step did not repeat its ledger", "Put the old code back, or restart the step."],
  precondition: ["The world is not as a step requires", "Put it right. Resume checks again."],
  "lease-expired": ["A lease has expired", "Find out whether another has had it."],
  "missing-secret": ["A secret is missing", "Set it where the run executes, then resume."],
  shortage: ["The machine ran short", "Free what ran out, then resume."],
  deadlock: ["Calls wait for each other", "Skip or cancel one of them, then resume."],
  restored: ["The store is a backup", "Find out what the run has sent since. Resume or cancel it."],
};

/**
 * @param {Report} run
 * @param {boolean} canAct
 */
export function standing(run, canAct) {
  const doubts = doubtsOf(run);
  const isOver = isFinal(statusOf(run));
  const held = isOver ? [] : run.steps.filter((step) => step.input_hash);
  return [
    doubts.map((effect) => doubt(run, effect, canAct)),
    !isOver && !(run.reason === "in-doubt" && doubts.length > 0) && stop(run),
    held.map((step) => approval(run, step, canAct)),
    !isOver && waits(run),
  ];
}

/**
 * A read that was set aside has no consequences, and is left out.
 * @param {Report} run
 */
export function doubtsOf({ effects }) {
  return effects.filter((it) => it.status === "in-doubt" && (it.write || !it.set_aside));
}

/**
 * @param {{ key: string, tone: string, title: string, buttons?: Content }} head
 * @param {Content[]} content
 */
function callout({ key, tone, title, buttons }, ...content) {
  const head = h("header", {}, h("h2", {}, title), buttons && h("div.buttons", {}, buttons));
  return h(`section.card.callout.${tone}`, { key, "aria-label": title }, head, content);
}

/**
 * @param {Report} run
 * @param {Effect} effect
 * @param {boolean} canAct
 */
function doubt(run, effect, canAct) {
  const title = `A ${effect.write ? "write" : "read"} may or may not have happened`;
  const buttons = canAct && button("Resolve", () => resolve(run, effect), "primary");
  const sent = [`Sent by ${effect.step} at `, time(effect.at), ` as ${short(effect.key)}`];
  return callout(
    { key: effect.key, tone: "bad", title, buttons },
    h("p", {}, h("code", {}, effect.summary)),
    note(sent, effect.note && `: ${effect.note}`),
  );
}

/** @param {Report} run */
function stop({ reason, message, steps }) {
  if (!reason) return null;
  if (reason === "in-doubt" || reason === "resolved") {
    const title = "Nothing is in doubt any more";
    return callout({ key: "stop", tone: "good", title }, note("Resume the run to go on."));
  }
  const [title, advice] = REASONS[reason] ?? [reason, ""];
  const step = steps.find((step) => step.reason === reason);
  return callout(
    { key: "stop", tone: "bad", title: step ? `${title}: ${stepName(step)}` : title },
    message && h("p.message", {}, message),
    note(advice),
  );
}

/**
 * @param {Report} run
 * @param {Step} step
 * @param {boolean} canAct
 */
function approval(run, step, canAct) {
  const title = `${stepName(step)} waits for approval`;
  const buttons = canAct && [
    button("Approve", () => decide(run, step, "approve"), "primary"),
    button("Deny", () => decide(run, step, "deny")),
  ];
  const input = json(`The input of ${step.path}`, step.input);
  return callout({ key: `approve ${step.path}`, tone: "warn", title, buttons }, input);
}

/** @param {Report} run */
function waits({ steps, leases: [lease], orphaned }) {
  const lines = steps
    .flatMap((step) => {
      const what = awaited(step);
      return what ? [h("p", {}, h("strong", {}, stepName(step)), " waits ", what, ".")] : [];
    })
    .slice(0, WAITS);
  if (orphaned) lines.push(h("p", {}, "Its worker has died. Any other will take it over."));
  if (lease) {
    const verb = Date.parse(lease.expires_at) < Date.now() ? "expired" : "expires";
    lines.push(h("p", {}, `The lease ${lease.name} ${verb} at `, time(lease.expires_at), "."));
  }
  return lines.length > 0 && h("div.card.callout.calm", {}, lines);
}

/**
 * Approvals have a place of their own, and checks and calls speak for the step that awaits them.
 * @param {Step} step
 * @returns {Content}
 */
function awaited({ waits_for, waits_for_run: other, lane, signals, wake_at }) {
  const until = wake_at && `until ${clock(wake_at)}`;
  switch (waits_for) {
    case "lane":
      return ["for its lane ", h("a", { href: "#/lanes" }, lane)];
    case "signal":
      return [`for the signal ${signals.join(" or ")}`, until && ` ${until}`];
    case "once":
      return [
        "for the same call in ",
        other ? h("a", { href: `#/runs/${encodeURIComponent(other)}` }, other) : "another run",
      ];
    case "timer":
      return until;
    default:
      return null;
  }
}
