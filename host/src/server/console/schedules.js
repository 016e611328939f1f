// All schedules, and the acts on them.

import { get, post } from "./api.js";
import { ask, field, menuField } from "./dialog.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, button, note, runLink, time } from "./parts.js";
import { may } from "./session.js";
import { runFields, runTerms } from "./start.js";
import { heading } from "./view.js";

/** @import { Schedule } from "./shapes.d.ts" */
/** @import { Page } from "./view.js" */

/** @type {Record<string, [label: string, consequence: string, done: string]>} */
const ORDERS = {
  run: ["Run now", "A run starts now, whatever its pause and its overlap say.", "Started a run of"],
  pause: ["Pause", "No tick starts a run until it is resumed. Its runs go on.", "Paused"],
  resume: ["Resume", "It goes on with its next tick. Those in between do not fire.", "Resumed"],
  remove: ["Remove", "It is gone for good. Its runs go on.", "Removed"],
};

/** @returns {Page<Schedule[]>} */
export function schedulesPage() {
  return {
    load: () => get("/schedules"),
    head: () => heading("Schedules", may("operate") && button("Set a schedule", set)),
    body: (all) => (all.length > 0 ? h("ul.card.rows", {}, all.map(row)) : note("No schedules.")),
  };
}

/** @param {Schedule} schedule */
function row({ name, plan, cron, tz, every, paused, next, last_run, last_status, skipped }) {
  const orders = ["run", paused ? "resume" : "pause", "remove"];
  return h(
    "li",
    { key: name },
    h(
      "div",
      {},
      h("strong", {}, name),
      " ",
      paused && badge("paused"),
      note(`${plan}, `, cron ? [h("code", {}, cron), ` in ${tz}`] : `every ${every}`),
      !paused && next.length > 0 && note("Next at ", time(next[0]), " UTC"),
      last_run &&
        note(
          "Last run ",
          runLink({ id: last_run, name: null }),
          " ",
          last_status && badge(last_status),
        ),
      skipped > 0 && note(`${count(skipped, "tick")} skipped`),
    ),
    may("operate") &&
      h(
        "span.buttons",
        {},
        orders.map((it) => button(ORDERS[it][0], () => order(name, it))),
      ),
  );
}

/**
 * @param {string} name
 * @param {string} kind
 */
function order(name, kind) {
  const [verb, consequence, done] = ORDERS[kind];
  ask({
    title: `${verb}: ${name}`,
    body: h("p", {}, consequence),
    verb,
    isGrave: kind === "remove",
    async perform({ reason }) {
      await post(`/schedules/${kind}`, { name, reason });
      return `${done} ${name}.`;
    },
  });
}

async function set() {
  const fields = await runFields();
  if (!fields) return;
  ask({
    title: "Set a schedule",
    body: [
      field("Name of the schedule; one that has it already is replaced", {
        name: "name",
        required: true,
      }),
      h(
        "div.fields",
        {},
        field("When", { name: "when", required: true, placeholder: "0 3 * * * or @daily or 15m" }),
        field("Time zone of a cron line", { name: "tz", placeholder: "UTC" }),
      ),
      fields,
      menuField("If the run before is under way", "overlap", ["skip", "queue", "allow"]),
    ],
    verb: "Set",
    async perform({ name, when = "", tz, overlap, ...answers }) {
      const timing = /^\d\w+$/.test(when.trim()) ? { every: when.trim() } : { cron: when, tz };
      /** @type {Schedule} */
      const { next } = await post("/schedules", { name, overlap, ...timing, ...runTerms(answers) });
      return `Set ${name}. Its next tick is at ${next[0]}.`;
    },
  });
}
