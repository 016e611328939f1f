// Two lists about the whole store: its workers, and who has done what.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { note, runLink } from "./parts.js";
import { historyList } from "./records.js";
import { heading, Limit } from "./view.js";

/** @import { ListedAct, Worker } from "./shapes.d.ts" */
/** @import { Page } from "./view.js" */

/** How many of its runs are named beside a worker. */
const NAMED_RUNS = 20;

/** @returns {Page<Worker[]>} */
export function workersPage() {
  /** @param {Worker} worker */
  const row = ({ id, alive, heartbeat_age_ms: age, runs }) =>
    h(
      "li",
      { key: id },
      h(
        "div",
        {},
        h("strong", {}, id),
        age !== null && note(`Its last heartbeat was ${duration(age)} ago.`),
        note(
          count(runs.length, "run"),
          runs.slice(0, NAMED_RUNS).map((run) => [" ", runLink(run)]),
        ),
      ),
      h(`span.badge.${alive ? "good" : "bad"}`, {}, alive ? "alive" : "dead"),
    );
  return {
    load: () => get("/workers"),
    head: () => heading("Workers"),
    body: (workers) => h("ul.card.rows", {}, workers.map(row)),
  };
}

/**
 * @param {{ reload: () => unknown }} view
 * @returns {Page<ListedAct[]>}
 */
export function historyPage(view) {
  const limit = new Limit(100);
  return {
    load: () => get(`/history?limit=${limit.amount}`),
    head: () => heading("History"),
    body: (acts) => [
      acts.length > 0 ? h("div.card", {}, historyList(acts)) : note("Nobody has done anything."),
      acts.length >= limit.amount && limit.more(view),
    ],
  };
}
