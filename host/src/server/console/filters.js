// The form that narrows a list of runs. Its values live in the address, and the server applies them.

import { address, setFilter } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";

/** @import { Content } from "./dom.js" */
/** @import { Count } from "./shapes.d.ts" */

const STATUSES = [
  ["Any status", ""],
  ["Unfinished", "queued,running,waiting,pausing,paused,cancelling,blocked,failed"],
  ["Queued", "queued"],
  ["Running", "running,pausing,cancelling"],
  ["Waiting", "waiting"],
  ["Paused", "paused"],
  ["Blocked", "blocked"],
  ["Failed", "failed"],
  ["Done", "done"],
  ["Cancelled", "cancelled"],
];
const NAMES = ["search", "status", "plan", "label", "since", "until"];
/** New plans are rare, and to find them takes a count of all runs. */
const PLANS_LAST_MS = 10_000;

let known = { at: -Infinity, plans: /** @type {string[]} */ ([]) };

/** The plans of all runs in the store. */
export async function plansOfRuns() {
  if (performance.now() - known.at > PLANS_LAST_MS) {
    /** @type {Count} */
    const { by_plan } = await get("/count");
    known = { at: performance.now(), plans: Object.keys(by_plan) };
  }
  return known.plans;
}

/** @param {Record<string, string | number | boolean>} [more] */
export function query(more = {}) {
  const set = [...address().filters].filter(([name]) => NAMES.includes(name));
  const others = Object.entries(more).map(([name, value]) => [name, String(value)]);
  return new URLSearchParams([...set, ...others]);
}

/**
 * @param {string[]} plans
 * @param {{ reload: () => unknown, paint: () => void }} view
 */
export function filterForm(plans, view) {
  const { filters } = address();
  /** @type {(name: string, read?: (typed: string) => string) => (event: Event) => void} */
  const setting =
    (name, read = (typed) => typed.trim()) =>
    ({ target }) => {
      setFilter(name, read(/** @type {HTMLInputElement} */ (target).value));
      // The links on the page carry the filters, and must not wait for the server.
      view.paint();
      view.reload();
    };
  /** @type {(name: string, label: string, options: string[][]) => Content} */
  const menu = (name, label, options) => {
    const chosen = filters.get(name) ?? "";
    const all = options.some(([, it]) => it === chosen) ? options : [...options, [chosen, chosen]];
    const items = all.map(([text, value]) => h("option", { key: value, value }, text));
    return h("select", { "aria-label": label, onchange: setting(name), current: chosen }, items);
  };
  /** @type {(name: string, label: string) => Content} */
  const time = (name, label) => {
    const onchange = setting(name, (typed) => typed && `${typed.slice(0, 16)}:00Z`);
    const current = filters.get(name)?.slice(0, 16) ?? "";
    return h("label.field", {}, label, h("input", { type: "datetime-local", onchange, current }));
  };
  const search = "Find by name or id";
  const hidden = ["label", "since", "until"].filter((name) => filters.has(name));
  return h(
    "form.filters",
    { role: "search", onsubmit: (/** @type {Event} */ event) => event.preventDefault() },
    h("input", {
      type: "search",
      placeholder: search,
      "aria-label": search,
      oninput: setting("search"),
      current: filters.get("search") ?? "",
    }),
    menu("status", "Status", STATUSES),
    menu("plan", "Plan", [["Any plan", ""], ...plans.map((plan) => [plan, plan])]),
    h(
      "details",
      {},
      h("summary", {}, "Label and time", hidden.length > 0 && ` (${hidden.length} set)`),
      h(
        "label.field",
        {},
        "Label",
        h("input", {
          placeholder: "customer=acme",
          onchange: setting("label"),
          current: filters.get("label") ?? "",
        }),
      ),
      time("since", "From (UTC)"),
      time("until", "Until (UTC)"),
    ),
  );
}
