// Small pieces that several views share.

import { h } from "./dom.js";
import { clock, count, statusOf } from "./format.js";

/** @import { Content } from "./dom.js" */
/** @import { Summary } from "./shapes.d.ts" */

/** Characters of a value that are shown. A plugin may return megabytes. */
const VALUE_CHARS = 20_000;

/** @type {Record<string, string>} */
const TONES = {
  running: "busy",
  started: "busy",
  pausing: "held",
  paused: "held",
  cancelling: "held",
  approval: "warn",
  blocked: "bad",
  failed: "bad",
  "in-doubt": "bad",
  done: "good",
};

/**
 * The class that colours a status.
 * @param {string} status
 */
export function tone(status) {
  return TONES[status] ?? "calm";
}

/**
 * @param {string} status
 * @param {string | null} [detail] The reason of a stop, or what is waited for.
 */
export function badge(status, detail) {
  const colour = tone(status === "waiting" && detail ? detail : status);
  return h(`span.badge.${colour}`, {}, detail ? `${status}: ${detail}` : status);
}

/** @param {Summary} run */
export function runBadge(run) {
  const status = statusOf(run);
  const waitsFor = status === "waiting" ? run.waits_for : null;
  if (status === run.undo) return badge(status, "undo");
  return badge(status, run.orphaned ? "orphaned" : (run.reason ?? waitsFor));
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {"plain" | "primary" | "danger"} [kind]
 */
export function button(label, onclick, kind = "plain") {
  return h(`button.${kind}`, { key: label, type: "button", onclick }, label);
}

/**
 * @param {string} title
 * @param {Content[]} content
 */
export function section(title, ...content) {
  return h("section.card", { key: title, "aria-label": title }, h("h2", {}, title), content);
}

/**
 * A box that scrolls, also by keyboard.
 * @param {string} selector
 * @param {string} label
 * @param {Content[]} content
 */
export function scroller(selector, label, ...content) {
  const props = { key: label, tabindex: 0, role: "group", "aria-label": label };
  return h(`${selector}.scroller`, props, content);
}

/**
 * @param {string} label
 * @param {unknown} value
 * @param {number} [most] How many characters to show.
 */
export function json(label, value, most = VALUE_CHARS) {
  const text = JSON.stringify(value, null, 2);
  const left = text.length - most;
  return [
    scroller("pre", label, text.slice(0, most)),
    left > 0 && note(`${count(left, "more character")}: stepwell show --json has them all.`),
  ];
}

/** @param {Content[]} content */
export function note(...content) {
  return h("p.note", {}, content);
}

/** @param {string | null} message */
export function problem(message) {
  return message && h("p.problem", { role: "alert" }, message);
}

/** @param {string} at */
export function time(at) {
  return h("time", { datetime: at, title: at }, clock(at));
}
