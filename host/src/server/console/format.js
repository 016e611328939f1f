// Numbers, times and runs, in words.

/** @import { Items, Step, Summary } from "./shapes.d.ts" */

/** @type {[number, string][]} */
const UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

/** @param {number} ms */
export function duration(ms) {
  const [size, unit] = UNITS.find(([size]) => ms >= size) ?? [1, "ms"];
  const amount = ms / size;
  return `${Number(amount.toFixed(size > 1 && amount < 10 ? 1 : 0))} ${unit}`;
}

/** @param {string} time */
export function ago(time) {
  const ms = Date.now() - Date.parse(time);
  const [size, unit] = UNITS.find(([size]) => ms >= size) ?? [0, ""];
  return ms < 60_000 ? "just now" : `${Math.floor(ms / size)} ${unit} ago`;
}

/**
 * In UTC, as the commands print it, and with the date unless that is today's.
 * @param {string | number} time
 */
export function clock(time) {
  const [date, rest] = new Date(time).toISOString().split("T");
  const isToday = new Date().toISOString().startsWith(date);
  return `${isToday ? "" : `${date} `}${rest.slice(0, 8)}`;
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} amount */
export function compact(amount) {
  return amount.toLocaleString("en", { notation: "compact" });
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${(fraction * 100).toFixed(3)}%`;
}

/**
 * The start of a key or hash, as the commands take it.
 * @param {string} digest
 */
export function short(digest) {
  return digest.slice(0, 8);
}

/**
 * An id starts with the time, so it is the end that tells runs apart.
 * @param {{ id: string, name: string | null }} run
 */
export function runName({ id, name }) {
  return name ?? id.slice(-8);
}

/** @param {Step} step */
export function stepName({ path, tool }) {
  return tool && tool !== path ? `${path} (${tool})` : path;
}

/**
 * How many items a step has, and where they stand.
 * @param {Items} items
 */
export function itemCounts(items) {
  const { total, done, reused, errors, skipped, failed, blocked, under_way, pending } = items;
  const parts = Object.entries({
    done: done - reused - errors,
    reused,
    "with an error": errors,
    skipped,
    failed,
    blocked,
    "under way": under_way,
    pending,
  }).flatMap(([what, amount]) => (amount > 0 ? [`${amount.toLocaleString("en")} ${what}`] : []));
  return [count(total, "item"), parts.join(", ")].filter(Boolean).join(": ");
}

/**
 * The run's own status, unless an undo is unfinished. Lists select by this, and acts apply to it.
 * @param {Summary} run
 */
export function statusOf({ status, undo }) {
  return undo && !isFinal(undo) ? undo : status;
}

/** @param {string} status */
export function isFinal(status) {
  return status === "done" || status === "cancelled";
}

/**
 * A part of the address. One that is not well encoded stands as it is.
 * @param {string} text
 */
export function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
