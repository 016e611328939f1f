// What a run needs of an operator: why it has stopped, what is in doubt, and what awaits approval.

import { decide, resolve } from "./acts.js";
import { h } from "./dom.js";
import { clock, isFinal, itemCounts, short, statusOf, stepName } from "./format.js";
import { button, json, note, time } from "./parts.js";

/** @import { Content } from "./dom.js" */
/** @import { Effect, Run, Step } from "./shapes.d.ts" */

/** Of steps that wait for something other than a person, this many are listed. */
const WAITS = 5;

/**
 * @param {Run} run
 * @param {{ canAct: boolean, canApprove: boolean }} rights
 */
export function standing(run, { canAct, canApprove }) {
  const doubts = doubtsOf(run);
  const isOver = isFinal(statusOf(run));
  const held = isOver ? [] : run.steps.filter((step) => step.input_hash);
  return [
    doubts.map((effect) => doubt(run, effect, canAct)),
    !isOver && !(run.reason === "in-doubt" && doubts.length > 0) && stop(run),
    held.map((step) => approval(run, step, canApprove)),
    !isOver && waits(run),
    run.steps.map((step) => items(run, step)),
  ];
}

/**
 * A read that was set aside has no consequences, and is left out.
 * @param {Run} run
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
 * @param {Run} run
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

/** @param {Run} run */
function stop({ reason, message, steps, advice }) {
  if (!reason) return null;
  if (reason === "in-doubt" || reason === "resolved") {
    const title = "Nothing is in doubt any more";
    return callout({ key: "stop", tone: "good", title }, note("Resume the run to go on."));
  }
  const title = (advice.meaning ?? reason).replace(/^./, (first) => first.toUpperCase());
  const step = steps.find((step) => step.reason === reason);
  return callout(
    { key: "stop", tone: "bad", title: step ? `${title}: ${stepName(step)}` : title },
    message && h("p.message", {}, message),
    advice.choices.map(({ command, why }) => note(h("code", {}, command), why && ` — ${why}`)),
  );
}

/**
 * @param {Run} run
 * @param {Step} step
 * @param {boolean} canApprove
 */
function approval(run, step, canApprove) {
  const title = `${stepName(step)} waits for approval`;
  const buttons = canApprove && [
    button("Approve", () => decide(run, step, "approve"), "primary"),
    button("Deny", () => decide(run, step, "deny")),
  ];
  const input = json(`The input of ${step.path}`, step.input);
  return callout({ key: `approve ${step.path}`, tone: "warn", title, buttons }, input);
}

/**
 * The items of a step with `each`, as counts and with those that have stopped.
 * @param {Run} run
 * @param {Step} step
 */
function items({ steps }, { path, items }) {
  if (!items) return null;
  const stopped = steps.filter((step) => step.reason && step.path.startsWith(`${path}/`));
  return callout(
    { key: `items ${path}`, tone: stopped.length > 0 ? "bad" : "calm", title: path },
    h("p", {}, itemCounts(items)),
    stopped.map((step) => note(h("strong", {}, stepName(step)), ` ${step.status}: ${step.message}`)),
  );
}

/** @param {Run} run */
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
 * Approvals have a place of their own, and children speak for the step that awaits them.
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
    case "rate":
      return `for the rate of its grant, ${until}`;
    case "timer":
      return until;
    default:
      return null;
  }
}
