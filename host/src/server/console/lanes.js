// All lanes, each with its switch and its limit.

import { doubts, nowChoice } from "./acts.js";
import { get, post } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { ago, count, duration, runName } from "./format.js";
import { badge, button, note } from "./parts.js";
import { may } from "./session.js";
import { heading } from "./view.js";

/** @import { Content } from "./dom.js" */
/** @import { DrainedLane, Lane, RunLabel } from "./shapes.d.ts" */
/** @import { Page } from "./view.js" */

/** A plan has a lane for each of its steps, and may have thousands. */
const SHOWN = 200;

/**
 * @param {{ paint: () => void }} view
 * @returns {Page<Lane[]>}
 */
export function lanesPage(view) {
  /**
   * The server puts busy lanes first. Each then keeps its place, so no switch moves under a hand.
   * @type {Map<string, number>}
   */
  const places = new Map();
  let text = "";
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => {
    text = target.value.trim().toLowerCase();
    view.paint();
  };
  const label = "Find a lane";
  return {
    async load() {
      /** @type {Lane[]} */
      const lanes = await get("/lanes");
      for (const { name } of lanes) places.set(name, places.get(name) ?? places.size);
      return lanes.sort((a, b) => Number(places.get(a.name)) - Number(places.get(b.name)));
    },
    head: () => [
      heading(
        "Lanes",
        h("input", { type: "search", placeholder: label, "aria-label": label, oninput }),
      ),
      note("A lane that is switched off holds its steps in all runs, also in later ones."),
    ],
    body(lanes) {
      const found = lanes.filter(({ name }) => name.toLowerCase().includes(text));
      return [
        found.length > 0
          ? h("ul.card.rows", {}, found.slice(0, SHOWN).map(row))
          : note("No lanes."),
        found.length > SHOWN &&
          note(`Search to see the other ${count(found.length - SHOWN, "lane")}.`),
      ];
    },
  };
}

/** @param {Lane} lane */
function row(lane) {
  const { name, paused, pauses, limit, running, waiting, recent_writes, last_write } = lane;
  const toggle = h("button.switch", {
    role: "switch",
    "aria-label": name,
    "aria-checked": String(!paused),
    onclick: () => (paused ? resumeLane(lane, null) : pauseLane(lane)),
  });
  const holds = pauses.map(({ run, at, actor, reason }) =>
    note(
      `Paused ${run ? `for ${runName(run)} ` : ""}by ${actor} ${ago(at)}`,
      reason && h("q", {}, reason),
      run &&
        may("operate") && [" ", button(`Lift for ${runName(run)}`, () => resumeLane(lane, run))],
    ),
  );
  const lastWrite =
    last_write && note(`Last write ${ago(last_write.at)}: `, h("code", {}, last_write.summary));
  /** @type {(amount: number, text: string) => Content} */
  const figure = (amount, text) => h(amount > 0 ? "li" : "li.idle", {}, text);
  return h(
    "li",
    { key: name },
    may("operate") && toggle,
    h("div", {}, h("strong", {}, name), " ", paused && badge("paused"), holds, lastWrite),
    h(
      "ul.figures",
      {},
      figure(running, `${running}${limit === null ? "" : ` of ${limit}`} running`),
      figure(waiting, `${waiting} waiting`),
      figure(recent_writes, `${count(recent_writes, "write")} in 1 h`),
    ),
    may("operate") && button("Limit", () => limitLane(lane)),
  );
}

/** @param {Lane} lane */
function pauseLane({ name }) {
  ask({
    title: `Pause the lane ${name}`,
    body: [
      h("p", {}, "Its steps are held in all runs, also in those that start later."),
      nowChoice(false),
    ],
    verb: "Pause the lane",
    async perform({ now, reason }) {
      /** @type {DrainedLane} */
      const { pause, effects } = await post("/lanes/pause", {
        lane: name,
        now: Boolean(now),
        reason,
      });
      return `Paused ${name} in ${duration(pause.total_ms)}${doubts(effects)}.`;
    },
  });
}

/**
 * @param {Lane} lane
 * @param {RunLabel | null} run The one run whose own pause is lifted, if not that of all.
 */
function resumeLane({ name, pauses }, run) {
  const others = pauses.filter((it) => it.run?.id !== run?.id && (!run || !it.run));
  const held = others.map((it) => (it.run ? runName(it.run) : "all runs"));
  ask({
    title: `Resume the lane ${name}${run ? ` for ${runName(run)}` : ""}`,
    body: h(
      "p",
      {},
      held.length > 0
        ? `It stays paused for ${held.join(", ")}.`
        : "The steps that this pause holds can then go on.",
    ),
    verb: "Resume the lane",
    async perform({ reason }) {
      await post("/lanes/resume", { lane: name, run: run?.id, reason });
      return `Resumed ${name}.`;
    },
  });
}

/** @param {Lane} lane */
function limitLane({ name, limit }) {
  ask({
    title: `Limit the lane ${name}`,
    body: field("Rounds in flight, across all runs", {
      name: "limit",
      type: "number",
      min: 1,
      max: 1e9,
      value: limit,
      placeholder: "no limit",
    }),
    verb: "Set the limit",
    async perform({ limit, reason }) {
      await post("/lanes/limit", { lane: name, limit: limit ? Number(limit) : null, reason });
      return limit ? `Limited ${name} to ${limit}.` : `${name} has no limit.`;
    },
  });
}
