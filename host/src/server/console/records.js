// What a run has on record: its effects, its log and the acts on it. Each is oldest first.

import { h } from "./dom.js";
import { count, short } from "./format.js";
import { badge, note, runLink, scroller, time } from "./parts.js";

/** @import { Effect, LogLine, Run, RunLabel } from "./shapes.d.ts" */

/**
 * @param {Effect[]} effects
 * @param {(effect: Effect) => unknown} [onOpen]
 */
export function effectList(effects, onOpen) {
  const rows = effects.map((effect) => effectRow(effect, onOpen && (() => onOpen(effect))));
  return effects.length > 0 && h("ol.records", {}, rows);
}

/**
 * @param {Effect} effect
 * @param {(() => unknown) | undefined} onclick
 */
function effectRow({ key, step, write, status, sends, at, summary, answer, ...effect }, onclick) {
  const remarks = [
    `${write ? "write" : "read"} ${short(key)} by ${step}`,
    sends > 1 && `sent ${sends} times`,
    effect.set_aside && "set aside",
    effect.note,
  ];
  const call = h("code", {}, summary);
  const what = [
    onclick ? h("button.link", { type: "button", onclick }, call) : call,
    h("small", {}, remarks.filter(Boolean).join(" · ")),
  ];
  // An effect is done once it has any answer, but a 500 must not look like a success.
  const isRefusal = /^([45]\d\d|exit [1-9].*)$/.test(answer ?? "");
  const outcome = isRefusal
    ? h("span.badge.warn", {}, `answered ${answer}`)
    : badge(status, answer);
  return h("li", { key }, time(at), h("div", {}, what), outcome);
}

/**
 * @param {LogLine[]} lines
 * @param {number} dropped How many lines came before these.
 */
export function logList(lines, dropped) {
  if (lines.length === 0) return note("Nothing is logged.");
  const rows = lines.map(({ cursor, at, level, step, message }) =>
    h(
      "li",
      { key: cursor, "data-level": level },
      time(at),
      h("span.level", {}, level),
      h("span.source", {}, step),
      h("span.message", {}, message),
    ),
  );
  return [
    dropped > 0 && note(`stepwell logs has ${count(dropped, "earlier line")}.`),
    scroller("div.log", "Lines of the log", h("ol", {}, rows)),
  ];
}

/** @param {(Run["history"][number] & { run?: RunLabel | null })[]} acts */
export function historyList(acts) {
  const rows = acts.map(({ at, actor, action, reason, run }) => {
    const what = h(
      "div",
      {},
      run && [runLink(run), " "],
      h("code", {}, action),
      reason && h("q", {}, reason),
    );
    return h("li", {}, time(at), what, h("small", {}, actor));
  });
  return h("ol.records", {}, rows);
}
