// What waits for approval: a step's input, or the bytes of a write.

import { post } from "./api.js";
import { actOnEach } from "./bulk.js";
import { ask, complain } from "./dialog.js";
import { h } from "./dom.js";
import { loadExchange, requestOf } from "./exchange.js";
import { count, isFinal, runName, short, statusOf, stepName } from "./format.js";
import { json, note } from "./parts.js";
import { isAmong, may } from "./session.js";

/** @import { Content } from "./dom.js" */
/** @import { Effect, Run, Step } from "./shapes.d.ts" */
/**
 * @typedef {object} Approval
 * @property {Run} run
 * @property {string} id The step's path, or the write's key.
 * @property {string} title
 * @property {string} hash
 * @property {Step} [step]
 * @property {Effect} [write]
 */

/**
 * @param {Run} run
 * @returns {Approval[]}
 */
export function approvalsOf(run) {
  if (isFinal(statusOf(run))) return [];
  const steps = run.steps.flatMap((step) =>
    step.input_hash
      ? { run, id: step.path, title: stepName(step), hash: step.input_hash, step }
      : [],
  );
  const writes = run.effects.flatMap((write) => {
    const step = run.steps.find(({ path }) => path === write.step);
    // One that is decided on stays held until its step goes on.
    const waits =
      write.status === "held" && (step?.held_writes.some(({ key }) => key === write.key) ?? true);
    const title = `The write ${short(write.key)} of ${write.step}`;
    const hash = write.request?.input_hash;
    return waits && hash ? { run, id: write.key, title, hash, write } : [];
  });
  return [...steps, ...writes];
}

/** @param {Approval} approval */
export function mayApprove({ run, id }) {
  return may("approve") && isAmong(run.approvers[id]);
}

/** @param {Approval} approval */
export function subjectOf(approval) {
  const { run, id, step, write } = approval;
  const approvers = run.approvers[id];
  return [
    step && json(`The input of ${id}`, step.input),
    write?.request && requestOf(write.request),
    approvers && note(`Only ${approvers.join(" or ")} may approve this.`),
  ];
}

/**
 * The hash goes with each decision, so the server refuses it for anything but what is shown.
 * @param {Approval[]} approvals
 * @param {"approve" | "deny"} decision
 */
export async function decide(approvals, decision) {
  const shown = await Promise.all(approvals.map(inFull)).catch(complain);
  if (!shown) return;
  const [verb, done, consequence] =
    decision === "approve"
      ? ["Approve", "Approved", "What is shown here will go on, and nothing else."]
      : ["Deny", "Denied", "A step fails without having run, and a write is not sent."];
  ask({
    title: approvals.length > 1 ? `${verb} ${count(approvals.length, "item")}` : verb,
    body: [h("p", {}, consequence), shown],
    verb,
    isGrave: decision === "deny",
    perform: ({ reason }) => {
      /** @param {Approval} approval */
      const tell = ({ run, id, hash, step }) =>
        post(`/runs/${run.id}/${decision}`, {
          [step ? "path" : "key"]: id,
          input_hash: hash,
          reason,
        });
      return actOnEach(approvals, tell, done);
    },
  });
}

/**
 * @param {Approval} approval
 * @returns {Promise<Content>}
 */
async function inFull({ run, title, hash, step, write }) {
  const request = write?.request?.is_cut
    ? (await loadExchange(run, write)).request
    : write?.request;
  return h(
    "div.item",
    {},
    h("h3", {}, `${title}, in ${runName(run)} `, h("small", {}, `hash ${short(hash)}`)),
    step && json("Input", step.input, Infinity),
    request && requestOf(request),
  );
}
