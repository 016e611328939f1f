// One paged list of runs, newest first, which events keep current.

import { request } from "./api.js";

/** @import { Summary } from "./shapes.d.ts" */

const PAGE = 50;
/** The most that the API gives at once. */
const LARGEST_PAGE = 1000;

export class Shelf {
  /** @type {Summary[]} */
  runs = [];
  isLoaded = false;
  /**
   * The id at which the loaded pages end, if there are older runs.
   * @type {string | undefined}
   */
  edge;

  #query;
  #selects;
  #room = PAGE;
  /**
   * The changes that have come while a page is on its way, and that it may not have.
   * @type {Summary[] | undefined}
   */
  #overtaking;

  /**
   * @param {Record<string, string>} query
   * @param {(run: Summary) => boolean} selects The same choice as the query's, for events.
   */
  constructor(query, selects) {
    this.#query = query;
    this.#selects = selects;
  }

  /** Loads afresh as many runs as were asked for so far. */
  reload() {
    this.#room = Math.min(this.#room, LARGEST_PAGE);
    return this.#load(this.#room);
  }

  /** Adds the next page. */
  extend() {
    this.#room += PAGE;
    return this.#load(PAGE, this.edge);
  }

  /** @param {Summary} run */
  update(run) {
    this.#overtaking?.push(run);
    this.runs = this.runs.filter(({ id }) => id !== run.id);
    if (!this.#selects(run) || (this.edge && run.id < this.edge)) return;
    // Ids sort by time.
    this.runs.push(run);
    this.runs.sort((a, b) => (a.id < b.id ? 1 : -1));
    if (this.runs.length > this.#room) {
      this.runs.pop();
      this.edge = this.runs.at(-1)?.id;
    }
  }

  /**
   * @param {number} limit
   * @param {string} [before]
   */
  async #load(limit, before) {
    /** @type {Summary[]} */
    const overtaking = (this.#overtaking = []);
    const query = { ...this.#query, limit: String(limit), ...(before && { before }) };
    try {
      const response = await request(`/runs?${new URLSearchParams(query)}`);
      /** @type {Summary[]} */
      const page = await response.json();
      if (this.#overtaking !== overtaking) return;
      this.runs = before ? [...this.runs.filter(({ id }) => id >= before), ...page] : page;
      this.edge = response.headers.get("link")?.includes('"next"') ? page.at(-1)?.id : undefined;
      this.isLoaded = true;
    } finally {
      if (this.#overtaking === overtaking) this.#overtaking = undefined;
    }
    for (const run of overtaking) this.update(run);
  }
}
