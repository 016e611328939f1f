// What all pages have in common: they load from the server, and draw what came last.

import { messageOf } from "./api.js";
import { draw, h } from "./dom.js";
import { paced } from "./live.js";
import { button, note, problem } from "./parts.js";

/** @import { Content } from "./dom.js" */

const REST_MS = 300;
/** The most that the API gives at once. */
const LARGEST_PAGE = 1000;

/**
 * @template T
 * @typedef {object} Page
 * @property {() => Promise<T>} load
 * @property {(loaded: T | undefined) => Content} [head] Stands above any error.
 * @property {(loaded: T) => Content} body
 */

/** @template T */
export class View {
  #pane;
  #page;
  #isClosed = false;
  /** @type {T | undefined} */
  #loaded;
  /** @type {string | null} */
  #error = null;

  reload = paced(REST_MS, async () => {
    if (this.#isClosed) return;
    try {
      this.#loaded = await this.#page.load();
      this.#error = null;
    } catch (error) {
      this.#error = messageOf(error);
      // What the server says is gone must not stay on a page that is live.
      if (error instanceof Error && error.cause === 404) this.#loaded = undefined;
    }
    this.paint();
  });

  /**
   * @param {HTMLElement} pane
   * @param {(view: View<T>) => Page<T>} describe
   */
  constructor(pane, describe) {
    this.#pane = pane;
    this.#page = describe(this);
    draw(pane);
    this.paint();
    this.reload();
  }

  paint() {
    if (this.#isClosed) return;
    const loaded = this.#loaded;
    const body = loaded === undefined ? !this.#error && note("Loading…") : this.#page.body(loaded);
    draw(this.#pane, h("article", {}, this.#page.head?.(loaded), problem(this.#error), body));
  }

  close() {
    this.#isClosed = true;
  }
}

/** How many items of a list are asked for. */
export class Limit {
  /** @param {number} step */
  constructor(step) {
    this.step = step;
    this.amount = step;
  }

  /**
   * Stands under a list that has more than was loaded.
   * @param {{ reload: () => unknown }} view
   */
  more(view) {
    if (this.amount >= LARGEST_PAGE) return note("There are more. Narrow the list to see them.");
    return button("Show older", () => {
      this.amount = Math.min(this.amount + this.step, LARGEST_PAGE);
      view.reload();
    });
  }
}

/**
 * @param {string} title
 * @param {Content[]} controls
 */
export function heading(title, ...controls) {
  return h("header.heading", {}, h("h1", {}, title), h("div.buttons", {}, controls));
}
