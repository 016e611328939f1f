// The list of runs, with those that need a person first.

import { get, messageOf } from "./api.js";
import { draw, h } from "./dom.js";
import { ago, needsPerson, runName, statusOf } from "./format.js";
import { paced } from "./live.js";
import { button, note, problem, runBadge } from "./parts.js";
import { Shelf } from "./shelf.js";

/** @import { Content } from "./dom.js" */
/** @import { Summary } from "./shapes.d.ts" */

/** @type {Record<string, string>} */
const STATUS_FILTERS = {
  "Any status": "",
  Unfinished: "queued,running,waiting,pausing,paused,cancelling,blocked,failed",
  Queued: "queued",
  Running: "running,pausing,cancelling",
  Waiting: "waiting",
  Paused: "paused",
  Blocked: "blocked",
  Failed: "failed",
  Done: "done",
  Cancelled: "cancelled",
};

export class RunsView {
  #pane;
  #filter = { status: "", plan: "", text: "" };
  #shelves = this.#newShelves();
  /**
   * Those that the server can start, and those of any run seen.
   * @type {Set<string>}
   */
  #plans = new Set();
  #current = "";
  /** @type {string | null} */
  #error = null;

  paint = paced(100, () => this.#paint());

  /** @param {HTMLElement} pane */
  constructor(pane) {
    this.#pane = pane;
  }

  reload() {
    const { needy, all } = this.#shelves;
    const plans = get("/plans").then((/** @type {string[]} */ names) => {
      for (const name of names) this.#plans.add(name);
    });
    return this.#paintAfter(Promise.all([needy.reload(), all.reload(), plans]));
  }

  /** @param {Summary} run */
  update(run) {
    this.#shelves.needy.update(run);
    this.#shelves.all.update(run);
    this.paint();
  }

  /** @param {string} handle The run that is open beside the list. */
  mark(handle) {
    this.#current = handle;
    this.paint();
  }

  #newShelves() {
    const { status, plan } = this.#filter;
    const query = { ...(status && { status }), ...(plan && { plan }) };
    /** @param {Summary} run */
    const selects = (run) =>
      (!status || status.split(",").includes(statusOf(run))) && (!plan || plan === run.plan);
    return {
      needy: new Shelf(
        { ...query, needs_person: "true" },
        (run) => selects(run) && needsPerson(run),
      ),
      all: new Shelf(query, selects),
    };
  }

  /** @param {Promise<unknown>} loading */
  async #paintAfter(loading) {
    this.#error = await loading.then(() => null, messageOf);
    this.paint();
  }

  #paint() {
    const { needy, all } = this.#shelves;
    for (const run of [...needy.runs, ...all.runs]) this.#plans.add(run.plan);
    const others = all.runs.filter((run) => !needsPerson(run));
    draw(
      this.#pane,
      this.#filters(),
      problem(this.#error),
      this.#group("Needs a person", needy, needy.runs),
      this.#group("Other runs", all, others),
    );
  }

  #filters() {
    /** @type {(name: "status" | "plan", label: string, options: string[][]) => Content} */
    const menu = (name, label, options) => {
      /** @param {{ target: HTMLSelectElement }} event */
      const onchange = ({ target }) => {
        this.#filter[name] = target.value;
        this.#shelves = this.#newShelves();
        this.reload();
      };
      const items = options.map(([text, value]) => h("option", { key: value, value }, text));
      return h("select", { "aria-label": label, onchange }, items);
    };
    /** @param {{ target: HTMLInputElement }} event */
    const oninput = ({ target }) => {
      this.#filter.text = target.value.trim();
      this.paint();
    };
    // The text sifts only the runs that are loaded, but the server finds any by its name or id.
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      const { text } = this.#filter;
      if (text) location.hash = `#/runs/${encodeURIComponent(text)}`;
    };
    const plans = [...this.#plans].sort().map((plan) => [plan, plan]);
    const label = "Find a run by name or id";
    return h(
      "form.filters",
      { role: "search", onsubmit },
      h("input", { type: "search", placeholder: label, "aria-label": label, oninput }),
      menu("status", "Status", Object.entries(STATUS_FILTERS)),
      menu("plan", "Plan", [["Any plan", ""], ...plans]),
    );
  }

  /** @param {Summary[]} runs */
  #sift(runs) {
    const text = this.#filter.text.toLowerCase();
    return runs.filter(({ id, name }) => id.includes(text) || name?.toLowerCase().includes(text));
  }

  /**
   * @param {string} title
   * @param {Shelf} shelf
   * @param {Summary[]} runs
   */
  #group(title, shelf, runs) {
    const rows = this.#sift(runs).map((run) => this.#row(run));
    const amount = shelf.isLoaded && h("span.amount", {}, `${rows.length}${shelf.edge ? "+" : ""}`);
    const none = this.#filter.text
      ? "None here. Enter finds a whole name among all runs."
      : "None.";
    return h(
      "section.group",
      { key: title, "aria-label": title },
      h("h2", {}, title, amount),
      h("ul", {}, rows),
      rows.length === 0 && note(shelf.isLoaded ? none : "Loading…"),
      shelf.edge && button("Show older", () => this.#paintAfter(shelf.extend())),
    );
  }

  /** @param {Summary} run */
  #row(run) {
    const isCurrent = this.#current === run.id || this.#current === run.name;
    const link = h(
      "a.row",
      { href: `#/runs/${run.id}`, "aria-current": isCurrent && "true" },
      h("strong", {}, runName(run)),
      runBadge(run),
      h("span.note", {}, run.plan),
      h("time.note", { datetime: run.created_at, title: run.created_at }, ago(run.created_at)),
    );
    return h("li", { key: run.id }, link);
  }
}
