// All that needs a person, across runs, with acts on many at once.

import { linkTo } from "./address.js";
import { get, post } from "./api.js";
import { approvalsOf, decide, mayApprove, subjectOf } from "./approvals.js";
import { actOnEach } from "./bulk.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { doubtsOf, factsOf, mayResolve, resolve } from "./doubts.js";
import { filterForm, plansOfRuns, query } from "./filters.js";
import { count, runName, short } from "./format.js";
import { button, note, runBadge, section } from "./parts.js";
import { canResume } from "./resume.js";
import { may } from "./session.js";
import { heading, Limit } from "./view.js";

/** @import { Content } from "./dom.js" */
/** @import { Count, Run } from "./shapes.d.ts" */
/** @import { Page } from "./view.js" */
/**
 * @template {{ run: Run }} T
 * @typedef {object} Group
 * @property {string} title
 * @property {T[]} items
 * @property {(item: T) => string} id
 * @property {(item: T) => string} name
 * @property {(item: T) => Content} content
 * @property {[label: string, isOffered: (item: T) => boolean, act: (items: T[]) => unknown][]} acts
 */

/**
 * @param {{ reload: () => unknown, paint: () => void }} view
 * @returns {Page<[Run[], Count, string[]]>}
 */
export function inboxPage(view) {
  const limit = new Limit(250);
  /** @type {Set<string>} */
  const selected = new Set();
  return {
    load: () =>
      Promise.all([
        get(`/inbox?${query({ limit: limit.amount })}`),
        get(`/count?${query({ needs_person: true })}`),
        plansOfRuns(),
      ]),
    head: (loaded) => [heading("Inbox"), filterForm(loaded?.[2] ?? [], view)],
    body([runs, all]) {
      /** @type {<T extends { run: Run }>(group: Group<T>) => Content} */
      const list = (group) => listOf(group, selected, () => view.paint());
      const stopped = runs.filter(
        (run) => !run.advice.look_first && (run.reason || run.waits_for === "operator"),
      );
      return [
        runs.length === 0 && note("Nothing needs a person."),
        all.runs > runs.length &&
          note(`These are the latest ${runs.length} of ${count(all.runs, "run")}.`),
        list({
          title: "Writes in doubt",
          items: runs.flatMap(doubtsOf).filter(({ effect }) => effect.write && !effect.set_aside),
          id: ({ effect }) => `${effect.key} ${effect.sends}`,
          name: ({ effect }) => short(effect.key),
          content: factsOf,
          acts: [["Resolve", mayResolve, resolve]],
        }),
        list({
          title: "Waiting for approval",
          items: runs.flatMap(approvalsOf),
          id: ({ run, id, hash }) => `${run.id} ${id} ${hash}`,
          name: ({ title }) => title,
          content: subjectOf,
          acts: [
            ["Approve", mayApprove, (items) => decide(items, "approve")],
            ["Deny", () => may("approve"), (items) => decide(items, "deny")],
          ],
        }),
        list({
          title: "Stopped",
          items: stopped.map((run) => ({ run })),
          id: ({ run }) => run.id,
          name: ({ run }) => run.advice.meaning ?? "a step has stopped",
          content: ({ run }) =>
            h("p.message", {}, run.message ?? run.steps.find((it) => it.reason)?.message),
          acts: [
            [
              "Resume",
              ({ run }) => may("operate") && canResume(run),
              (items) => actOnRuns(items, "resume"),
            ],
            ["Cancel", () => may("operate"), (items) => actOnRuns(items, "cancel")],
          ],
        }),
        runs.length >= limit.step && all.runs > runs.length && limit.more(view),
      ];
    },
  };
}

/**
 * @template {{ run: Run }} T
 * @param {Group<T>} group
 * @param {Set<string>} selected
 * @param {() => void} paint
 */
function listOf({ title, items, id, name, content, acts }, selected, paint) {
  if (items.length === 0) return null;
  const selectable = new Set(items.filter((item) => acts.some(([, isOffered]) => isOffered(item))));
  const chosen = [...selectable].filter((item) => selected.has(id(item)));
  /** @type {(label: string, some: T[]) => Content} */
  const checkbox = (label, some) => {
    const current = some.every((item) => selected.has(id(item)));
    const onchange = () => {
      for (const item of some) selected[current ? "delete" : "add"](id(item));
      paint();
    };
    return h("input", { type: "checkbox", "aria-label": label, current, onchange });
  };
  const buttons = acts.map(([label, isOffered, act]) => {
    const targets = chosen.filter(isOffered);
    return targets.length > 0 && button(`${label} ${targets.length}`, () => act(targets));
  });
  const rows = items.map((item) =>
    h(
      "li",
      { key: id(item) },
      selectable.has(item) && checkbox(`Select ${runName(item.run)}, ${name(item)}`, [item]),
      h(
        "div.item",
        {},
        h(
          "p",
          {},
          h("a", { href: linkTo("runs", item.run.id) }, runName(item.run)),
          ` · ${item.run.plan} · ${name(item)}`,
        ),
        content(item),
      ),
    ),
  );
  const all =
    selectable.size > 0 &&
    h("label.choice", {}, checkbox("Select all", [...selectable]), "Select all");
  return section(
    title,
    h("div.toolbar", {}, all, note(count(items.length, "item")), h("div.buttons", {}, buttons)),
    h("ul.inbox", {}, rows),
  );
}

/**
 * @param {{ run: Run }[]} items
 * @param {"resume" | "cancel"} act
 */
function actOnRuns(items, act) {
  const [verb, done, consequence] =
    act === "resume"
      ? [
          "Resume",
          "Resumed",
          "Each goes on with the limits that it has. One that stops again comes back here.",
        ]
      : ["Cancel", "Cancelled", "This is final, and undoes nothing."];
  const rows = items.map(({ run }) =>
    h(
      "li",
      {},
      h("strong", {}, runName(run)),
      `${run.plan}, ${count(run.totals.effects, "effect")}`,
      runBadge(run),
    ),
  );
  ask({
    title: `${verb} ${count(items.length, "run")}`,
    body: [h("p", {}, consequence), h("ol.records", {}, rows)],
    verb: act === "cancel" ? "Cancel the runs" : verb,
    isGrave: act === "cancel",
    perform: ({ reason }) =>
      actOnEach(items, ({ run }) => post(`/runs/${run.id}/${act}`, { reason }), done),
  });
}
