// Small pieces that several views share.

import { h } from "./dom.js";
import { clock, count, runName, statusOf } from "./format.js";

/** @import { Content } from "./dom.js" */
/** @import { Choice, Summary } from "./shapes.d.ts" */

/** Characters of a value that are shown at first. A plugin may return megabytes. */
const VALUE_CHARS = 20_000;

/** @type {Record<string, string>} */
const TONES = {
  running: "busy",
  started: "busy",
  pausing: "held",
  paused: "held",
  cancelling: "held",
  approval: "warn",
  operator: "bad",
  held: "warn",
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
  const needsPerson = detail === "approval" || detail === "operator";
  const colour = tone(needsPerson ? detail : status);
  return h(`span.badge.${colour}`, {}, detail ? `${status}: ${detail}` : status);
}

/** @param {Summary} run */
export function runBadge(run) {
  const status = statusOf(run);

  if (status === run.undo) return badge(status, "undo");
  return badge(status, run.orphaned ? "orphaned" : (run.reason ?? run.waits_for));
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
 * @param {number} [most] How many characters to show at first.
 */
export function json(label, value, most = VALUE_CHARS) {
  return longText(label, JSON.stringify(value, null, 2), most);
}

/**
 * A value with its texts of several lines as people write them, and then as JSON.
 * @param {string} label
 * @param {unknown} value
 */
export function readable(label, value) {
  if (typeof value === "string") return longText(label, value, VALUE_CHARS);
  const members = Object.entries(value ?? {});
  const texts = Array.isArray(value)
    ? []
    : members.filter(([, it]) => typeof it === "string" && it.includes("\n"));
  if (texts.length === 0) return json(label, value);
  return [
    texts.map(([key, text]) => [h("h3", {}, key), longText(key, text, VALUE_CHARS)]),
    h("details", { key: "json" }, h("summary", {}, "All of it, as JSON"), json(label, value)),
  ];
}

/**
 * @param {string} label
 * @param {string} text
 * @param {number} most
 */
function longText(label, text, most) {
  const left = text.length - most;
  const summary = h("summary", {}, count(left, "more character"));
  return [
    scroller("pre", label, text.slice(0, most)),
    left > 0 && h("details", {}, summary, scroller("pre", `More of ${label}`, text.slice(most))),
  ];
}

/** @param {Choice[]} choices The commands that lead on. */
export function advice(choices) {
  return choices.map(({ command, why }) => note(h("code", {}, command), why && ` — ${why}`));
}

/** @param {{ id: string, name: string | null }} run */
export function runLink(run) {
  return h("a", { href: `#/runs/${run.id}` }, runName(run));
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
