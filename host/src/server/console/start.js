// Starting a run, and the fields that a schedule has in common with that.

import { linkTo } from "./address.js";
import { get, post } from "./api.js";
import { ask, complain, field, jsonField, jsonIn, menuField } from "./dialog.js";
import { h } from "./dom.js";
import { runName } from "./format.js";

/** @import { Answers } from "./dialog.js" */
/** @import { Run } from "./shapes.d.ts" */

export async function start() {
  const fields = await runFields();
  if (!fields) return;
  ask({
    title: "Start a run",
    body: [fields, field("Name (optional)", { name: "name" })],
    verb: "Start",
    async perform(answers) {
      /** @type {Run} */
      const run = await post("/runs", { ...runTerms(answers), name: answers.name });
      location.hash = linkTo("runs", run.id);
      return `This is the run ${runName(run)}.`;
    },
  });
}

/** There are none if no plan can be started, and then this says so. */
export async function runFields() {
  /** @type {string[] | void} */
  const plans = await get("/plans").catch(complain);
  if (plans?.length === 0) complain("This server has no plans. Start it with --plans FOLDER.");
  if (!plans?.length) return;
  return [
    h(
      "div.fields",
      {},
      menuField("Plan", "plan", plans),
      field("Labels (optional)", { name: "labels", placeholder: "customer=acme, region=eu" }),
    ),
    jsonField("Input", "input", "{}"),
  ];
}

/** @param {Answers} answers */
export function runTerms({ plan, input, labels, reason }) {
  const pairs = (labels?.split(",") ?? []).map((label) => {
    const [key, ...value] = label.trim().split("=");
    if (value.length === 0) throw new Error("Write each label like customer=acme.");
    return [key, value.join("=")];
  });
  return { plan, input: jsonIn("input", input), labels: Object.fromEntries(pairs), reason };
}
