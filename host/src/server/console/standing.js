// What a run needs of an operator: why it has stopped, what is in doubt, and what awaits approval.

import { skip } from "./acts.js";
import { linkTo } from "./address.js";
import { approvalsOf, decide, mayApprove, subjectOf } from "./approvals.js";
import { h } from "./dom.js";
import { doubtsOf, factsOf, mayResolve, resolve, verdictsOf } from "./doubts.js";
import { clock, count, isFinal, itemCounts, short, statusOf, stepName } from "./format.js";
import { advice, button, note, time } from "./parts.js";
import { restart } from "./resume.js";
import { isAmong, may } from "./session.js";

/** @import { Approval } from "./approvals.js" */
/** @import { Content } from "./dom.js" */
/** @import { Doubt } from "./doubts.js" */
/** @import { Run, Step } from "./shapes.d.ts" */

/** Of each kind of thing that waits, this many are listed. The inbox has all that need a person. */
const WAITS = 5;

/** @param {Run} run */
export function standing(run) {
  const [doubts, approvals] = [doubtsOf(run), approvalsOf(run)];
  const isOver = isFinal(statusOf(run));
  const unlisted = Math.max(doubts.length - WAITS, 0) + Math.max(approvals.length - WAITS, 0);
  const inbox = linkTo("inbox", "", new URLSearchParams({ search: run.id }));
  return [
    doubts.slice(0, WAITS).map(doubt),
    !isOver && !(run.reason === "in-doubt" && doubts.length > 0) && stop(run),
    approvals.slice(0, WAITS).map(approval),
    unlisted > 0 &&
      !isOver &&
      h("a", { href: inbox }, `The inbox has ${count(unlisted, "more item")}.`),
    !isOver && waits(run),
    run.steps.map((step) => items(run, step)),
  ];
}

/**
 * The acts on one step that its status and its run's allow.
 * @param {Run} run
 * @param {Step} step
 */
export function stepButtons(run, step) {
  const { path, status, rounds, attempts } = step;
  if (!may("operate") || isFinal(statusOf(run)) || /\/(check|confirm)\./.test(path)) return [];
  const isChild = path.includes("/") && !path.endsWith("/undo");
  const isStopping =
    ["failed", "blocked"].includes(status) && (!isChild || step.reason === run.reason);
  const isOpen = isStopping || ["pending", "queued", "waiting", "paused"].includes(status);
  const isStopped = ["paused", "blocked", "failed"].includes(statusOf(run));
  const canRestart = isOpen ? rounds + attempts > 0 && !step.items : status === "done" && !isChild;
  return [
    isStopped && canRestart && button("Restart", () => restart(run, step)),
    isOpen && isAmong(run.approvers[path]) && button("Skip", () => skip(run, step)),
  ];
}

/**
 * @param {{ key: string, tone: string, title: string, buttons?: Content }} head
 * @param {Content[]} content
 */
function callout({ key, tone, title, buttons }, ...content) {
  const head = h("header", {}, h("h2", {}, title), buttons && h("div.buttons", {}, buttons));
  return h(`section.card.callout.${tone}`, { key, "aria-label": title }, head, content);
}

/** @param {Doubt} it */
function doubt(it) {
  const title = `A ${it.effect.write ? "write" : "read"} may or may not have happened`;
  const buttons = mayResolve(it) && button("Resolve", () => resolve([it]), "primary");
  return callout(
    { key: it.effect.key, tone: "bad", title, buttons },
    factsOf(it),
    it.run.worker && note("It can be resolved once the run has stopped or is paused."),
  );
}

/** @param {Run} run */
function stop(run) {
  const { reason, message, steps } = run;
  if (!reason) return null;
  if (reason === "in-doubt" || reason === "resolved") {
    const verdicts = verdictsOf(run)
      .slice(0, WAITS)
      .map((it) =>
        note(
          `${short(it.effect.key)} ${it.effect.answer ? `gets the answer ${it.effect.answer}` : "goes again"}. `,
          mayResolve(it) && button("Correct", () => resolve([it])),
        ),
      );
    const title = "Nothing is in doubt any more";
    return callout(
      { key: "stop", tone: "good", title },
      verdicts,
      note("Resume the run to go on."),
    );
  }
  const title = (run.advice.meaning ?? reason).replace(/^./, (first) => first.toUpperCase());
  const step = steps.findLast((step) => step.reason === reason && step.message === message);
  const buttons = step && stepButtons(run, step);
  return callout(
    { key: "stop", tone: "bad", title: step ? `${title}: ${stepName(step)}` : title, buttons },
    message && h("p.message", {}, message),
    advice(run.advice.choices),
  );
}

/** @param {Approval} it */
function approval(it) {
  const buttons = [
    mayApprove(it) && button("Approve", () => decide([it], "approve"), "primary"),
    may("approve") && button("Deny", () => decide([it], "deny")),
  ];
  const title = `${it.title} waits for approval`;
  const until = it.step?.wake_at;
  return callout(
    { key: `approve ${it.id}`, tone: "warn", title, buttons },
    subjectOf(it),
    until && note("It counts as denied at ", time(until), "."),
  );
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
    stopped.map((step) =>
      note(h("strong", {}, stepName(step)), ` ${step.status}: ${step.message}`),
    ),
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
    case "confirm":
      return ["for its confirm, which looks whether its write has happened", until && `, ${until}`];
    case "timer":
      return until;
    default:
      return null;
  }
}
