// Writes in doubt, and the verdicts on them.

import { post } from "./api.js";
import { tally } from "./bulk.js";
import { ask, choice, field } from "./dialog.js";
import { h } from "./dom.js";
import { requestOf } from "./exchange.js";
import { count, isFinal, runName, short, statusOf } from "./format.js";
import { note, time } from "./parts.js";
import { may } from "./session.js";

/** @import { Answers } from "./dialog.js" */
/** @import { Content } from "./dom.js" */
/** @import { Effect, Resolved, Run } from "./shapes.d.ts" */
/** @typedef {{ run: Run, effect: Effect }} Doubt */

/** @type {Record<string, { min: number, max: number, placeholder: string }>} */
const STATUSES = {
  http: { min: 200, max: 599, placeholder: "200" },
  command: { min: 0, max: 255, placeholder: "0" },
  mcp: { min: 0, max: 1, placeholder: "0" },
};

/**
 * A read that was set aside has no consequences, and is left out.
 * @param {Run} run
 * @returns {Doubt[]}
 */
export function doubtsOf(run) {
  const doubts = run.effects.filter(
    (it) => it.status === "in-doubt" && (it.write || !it.set_aside),
  );
  return doubts.map((effect) => ({ run, effect }));
}

/**
 * The verdicts that no step has gone on with.
 * @param {Run} run
 * @returns {Doubt[]}
 */
export function verdictsOf(run) {
  const isAtIt = (/** @type {Effect} */ { step }) =>
    run.steps.some(
      ({ path, reason }) => path === step && (reason === "resolved" || reason === "in-doubt"),
    );
  return run.effects
    .filter((it) => it.is_resolved && isAtIt(it))
    .map((effect) => ({ run, effect }));
}

/** @param {Doubt} doubt */
export function mayResolve({ run }) {
  return may("operate") && run.worker === null;
}

/** @param {Doubt} doubt */
export function factsOf({ effect: { key, step, at, summary, request, ...effect } }) {
  return [
    request ? requestOf(request) : h("p", {}, h("code", {}, summary)),
    note(`Sent by ${step} at `, time(at), ` as ${short(key)}`, effect.note && `: ${effect.note}`),
  ];
}

/** @param {Doubt[]} doubts */
export function resolve(doubts) {
  /** @type {(value: string, label: string, consequence: string) => Content} */
  const finding = (value, label, consequence) =>
    choice(label, consequence, { type: "radio", name: "as", value, required: true });
  const [{ run, effect }] = doubts;
  const goesOn = doubts.every((it) => !isFinal(statusOf(it.run)) && !it.effect.set_aside);
  const statuses = doubts.every((it) => it.effect.kind === effect.kind) && STATUSES[effect.kind];
  const verb = effect.is_resolved ? "Correct" : "Resolve";
  ask({
    title: `${verb} ${doubts.length > 1 ? count(doubts.length, "write") : `${short(effect.key)} of ${runName(run)}`}`,
    body: [
      doubts.map((it) =>
        h("div.item", {}, doubts.length > 1 && h("h3", {}, runName(it.run)), factsOf(it)),
      ),
      h(
        "fieldset",
        {},
        h("legend", {}, "Look at the target, and do not guess. What did you find?"),
        finding("done", "It happened", "Nothing is sent."),
        goesOn && finding("resend", "It did not: send it again", "If it did, it happens twice."),
        finding(
          "fail",
          "It did not: fail it",
          goesOn ? "The step gets an error." : "Nothing is sent.",
        ),
      ),
      statuses &&
        h(
          "div.fields.answer",
          {},
          field("Body of the answer", { name: "body", placeholder: "empty" }),
          field("Status", { name: "status", type: "number", ...statuses }),
          goesOn &&
            note(
              "With an empty body, a step that reads the answer, such as an id in it, will fail.",
            ),
        ),
      goesOn &&
        doubts.length > 1 &&
        choice("Resume", "Go on with the runs that have no doubt left.", { name: "resume" }),
    ],
    verb,
    perform: (answers) =>
      doubts.length > 1 ? tellOfMany(doubts, answers) : tellOfOne(doubts[0], answers),
  });
}

/** @param {Answers} answers */
function verdictIn({ as, status, body }) {
  return { as, ...(as === "done" && { status: status && Number(status), body }) };
}

/**
 * @param {Doubt} doubt
 * @param {Answers} answers
 */
async function tellOfOne({ run, effect: { key, is_resolved } }, answers) {
  const request = { key, ...verdictIn(answers), correct: is_resolved, reason: answers.reason };
  await post(`/runs/${run.id}/resolve`, request);
  return `Resolved ${short(key)}.`;
}

/**
 * @param {Doubt[]} doubts
 * @param {Answers} answers
 */
async function tellOfMany(doubts, { resume, reason, ...answers }) {
  const findings = doubts.map(({ effect: { key } }) => ({ key, ...verdictIn(answers) }));
  /** @type {Resolved[]} */
  const resolved = await post("/resolve", { findings, resume: Boolean(resume), reason });
  const refusals = resolved.flatMap(({ refusal }) => refusal ?? []);
  return tally("Resolved", doubts.length, refusals);
}
