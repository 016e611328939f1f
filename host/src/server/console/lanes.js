// All lanes, each with its switch.

import { pauseLane, resumeLane } from "./acts.js";
import { get, messageOf } from "./api.js";
import { draw, h } from "./dom.js";
import { ago, count, runName } from "./format.js";
import { paced } from "./live.js";
import { badge, note, problem } from "./parts.js";

/** @import { Content } from "./dom.js" */
/** @import { Lane } from "./shapes.d.ts" */

export class LanesView {
  #pane;
  #canAct;
  #isClosed = false;
  /** @type {Lane[] | undefined} */
  #lanes;
  /**
   * The server puts busy lanes first. Each then keeps its place, so no switch moves under a hand.
   * @type {Map<string, number>}
   */
  #places = new Map();
  #text = "";
  /** @type {string | null} */
  #error = null;

  reload = paced(500, async () => {
    this.#error = await this.#load().then(() => null, messageOf);
    this.#paint();
  });

  /**
   * @param {HTMLElement} pane
   * @param {boolean} canAct
   */
  constructor(pane, canAct) {
    this.#pane = pane;
    this.#canAct = canAct;
    draw(pane);
    this.#paint();
    this.reload();
  }

  /** Lanes have no events. */
  poll() {
    this.reload();
  }

  close() {
    this.#isClosed = true;
  }

  async #load() {
    /** @type {Lane[]} */
    const lanes = await get("/lanes");
    const places = this.#places;
    for (const { name } of lanes) places.set(name, places.get(name) ?? places.size);
    this.#lanes = lanes.sort((a, b) => Number(places.get(a.name)) - Number(places.get(b.name)));
  }

  #paint() {
    if (this.#isClosed) return;
    /** @param {{ target: HTMLInputElement }} event */
    const oninput = ({ target }) => {
      this.#text = target.value.trim().toLowerCase();
      this.#paint();
    };
    const label = "Find a lane";
    const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
    const lanes = this.#lanes?.filter(({ name }) => name.toLowerCase().includes(this.#text));
    const rows = lanes?.map((lane) => this.#row(lane));
    draw(
      this.#pane,
      h(
        "article",
        {},
        h("header.heading", {}, h("h1", {}, "Lanes"), h("div.buttons", {}, search)),
        note("A lane that is switched off holds its steps in all runs, also in later ones."),
        problem(this.#error),
        rows?.length ? h("ul.card.lanes", {}, rows) : note(rows ? "No lanes." : "Loading…"),
      ),
    );
  }

  /** @param {Lane} lane */
  #row(lane) {
    const { name, paused, pauses, limit, running, waiting, recent_writes, last_write } = lane;
    const toggle = h("button.switch", {
      role: "switch",
      "aria-label": name,
      "aria-checked": String(!paused),
      onclick: () => (paused ? resumeLane(lane) : pauseLane(lane)),
    });
    const holds = pauses.map(({ run, at, actor, reason }) =>
      note(
        `Paused ${run ? `for ${runName(run)} ` : ""}by ${actor} ${ago(at)}`,
        reason && h("q", {}, reason),
      ),
    );
    const lastWrite =
      last_write && note(`Last write ${ago(last_write.at)}: `, h("code", {}, last_write.summary));
    /** @type {(amount: number, text: string) => Content} */
    const figure = (amount, text) => h(amount > 0 ? "li" : "li.idle", {}, text);
    return h(
      "li",
      { key: name },
      this.#canAct && toggle,
      h("div", {}, h("strong", {}, name), " ", paused && badge("paused"), holds, lastWrite),
      h(
        "ul.figures",
        {},
        figure(running, `${running}${limit === null ? "" : ` of ${limit}`} running`),
        figure(waiting, `${waiting} waiting`),
        figure(recent_writes, `${count(recent_writes, "write")} in 1 h`),
      ),
    );
  }
}
