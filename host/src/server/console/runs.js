// The list of runs, newest first.

import { address, linkTo } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { filterForm, plansOfRuns, query } from "./filters.js";
import { ago, count, runName } from "./format.js";
import { button, note, runBadge } from "./parts.js";
import { may } from "./session.js";
import { start } from "./start.js";
import { Limit } from "./view.js";

/** @import { Count, Summary } from "./shapes.d.ts" */
/** @import { Page } from "./view.js" */
/** @typedef {[Summary[], Count, Count, string[]]} Loaded */

/**
 * @param {{ reload: () => unknown, paint: () => void }} view
 * @returns {Page<Loaded>}
 */
export function runsPage(view) {
  const limit = new Limit(50);
  return {
    load: () =>
      Promise.all([
        get(`/runs?${query({ limit: limit.amount })}`),
        get(`/count?${query()}`),
        get(`/count?${query({ needs_person: true })}`),
        plansOfRuns(),
      ]),
    head: (loaded) => filterForm(loaded?.[3] ?? [], view),
    body: ([runs, all, needy]) => [
      needy.runs > 0 &&
        h(
          "a.needy",
          { href: linkTo("inbox") },
          `${count(needy.runs, "run")} ${needy.runs === 1 ? "needs" : "need"} a person`,
        ),
      h(
        "section.group",
        {},
        h(
          "header",
          {},
          h("h2", {}, count(all.runs, "run")),
          may("start") && button("Start a run", start),
        ),
        h("ul", {}, runs.map(row)),
        runs.length === 0 && note(query().size > 0 ? "No run fits these filters." : "None yet."),
        runs.length >= limit.step && all.runs > runs.length && limit.more(view),
      ),
    ],
  };
}

/** @param {Summary} run */
function row(run) {
  const isCurrent = [run.id, run.name].includes(address().run);
  const link = h(
    "a.row",
    { href: linkTo("runs", run.id), "aria-current": isCurrent && "true" },
    h("strong", {}, runName(run)),
    runBadge(run),
    h("span.note", {}, run.plan),
    h("time.note", { datetime: run.created_at, title: run.created_at }, ago(run.created_at)),
  );
  return h("li", { key: run.id }, link);
}
