// Ways to go on with a run that has stopped. They follow the advice that the command prints.

import { get, post } from "./api.js";
import { ask, choice, complain, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, runName, statusOf, stepName } from "./format.js";
import { delay } from "./live.js";
import { advice, note, problem } from "./parts.js";
import { effectList } from "./records.js";

/** @import { Answers } from "./dialog.js" */
/** @import { ResumedRun, Run, Step } from "./shapes.d.ts" */

/** @type {Record<string, string>} */
const LIMITS = { fuel: "Fuel", memory: "Memory", timeout: "Timeout" };
/** A run that stops again mostly does so at once. */
const LOOKS_MS = [100, 300, 600];

/**
 * The limit that the advice would raise.
 * @param {Run} run
 */
function limitToRaise({ advice }) {
  const flag = / --(?:(fuel|memory|timeout) |run-budget (\w+)=)(\w+)$/;
  const [, limit, budget, value] =
    advice.choices.map((it) => it.command.match(flag)).find(Boolean) ?? [];
  return value ? { limit, budget, value } : null;
}

/**
 * Whether the page has a way of resuming that can get the run any further.
 * @param {Run} run
 */
export function canResume(run) {
  if (!["paused", "blocked", "failed"].includes(statusOf(run)) || run.advice.look_first)
    return false;
  const isPlain = (/** @type {{ command: string }} */ { command }) =>
    command.startsWith("stepwell resume") && !/ --(amend|plugin|restart) /.test(command);
  return run.advice.choices.some(isPlain);
}

/** @param {Run} run */
export function resume(run) {
  const raise = limitToRaise(run);
  const canBeForced = run.advice.choices.some(({ command }) => command.endsWith(" --force"));
  const risk = "Go on although a check or a lease says that the run should not.";
  ask({
    title: `Resume ${runName(run)}`,
    body: [
      h("p", {}, "It goes on from its last checkpoint. Writes that were made are not sent again."),
      problem(run.message),
      raise &&
        field(raise.limit ? LIMITS[raise.limit] : `Budget of ${raise.budget}`, {
          name: "amount",
          value: raise.value,
          required: true,
          ...(isCount(raise) && { type: "number", min: 1 }),
        }),
      canBeForced && choice("Force", risk, { name: "force" }),
      !raise &&
        advice(run.advice.choices.filter(({ command }) => command.startsWith("stepwell resume"))),
    ],
    verb: "Resume",
    perform({ reason, force, amount }) {
      const value = raise && isCount(raise) ? Number(amount) : amount;
      const more = raise?.limit
        ? { [raise.limit]: value }
        : raise && { run_budget: { [raise.budget]: value } };
      return goOn(run, { reason, force: Boolean(force), ...more });
    },
  });
}

/** @param {{ limit: string, budget: string }} raise */
function isCount({ limit, budget }) {
  return limit === "fuel" || Boolean(budget);
}

/**
 * @param {Run} run
 * @param {Step} step
 */
export async function restart(run, step) {
  const request = { restart: [step.path] };
  /** @type {ResumedRun | void} */
  const preview = await post(`/runs/${run.id}/resume`, { ...request, dry_run: true }).catch(
    complain,
  );
  if (!preview) return;
  const { may_repeat } = preview;
  ask({
    title: `Restart ${stepName(step)} of ${runName(run)}`,
    body: [
      h(
        "p",
        {},
        "Its stopped round begins again, or all of it if it has finished. The run then goes on.",
      ),
      may_repeat.length > 0
        ? [
            problem(`${count(may_repeat.length, "write")} may repeat under a new key:`),
            effectList(may_repeat),
          ]
        : note("No write is set aside."),
    ],
    verb: "Restart",
    isGrave: may_repeat.length > 0,
    perform: (/** @type {Answers} */ { reason }) => goOn(run, { ...request, reason }),
  });
}

/**
 * Resumes a run, and says what has come of that.
 * @param {Run} run
 * @param {object} request
 */
async function goOn({ id }, request) {
  /** @type {Run} */
  let run = await post(`/runs/${id}/resume`, request);
  for (const wait of LOOKS_MS) {
    if (!["queued", "running"].includes(statusOf(run))) break;
    await delay(wait);
    run = await get(`/runs/${id}`).catch(() => run);
  }
  const again = run.reason ? ` again: ${run.advice.meaning}` : "";
  return `Resumed ${runName(run)}. It is ${statusOf(run)}${again}.`;
}
