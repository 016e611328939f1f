// The part of the address after `#`: a page, perhaps a run, and the filters of a list.

import { decoded } from "./format.js";

let shown = "";

/** Takes up the browser's address. `hashchange` comes late, and no repaint may get ahead of it. */
export function takeAddress() {
  shown = location.hash;
}

export function address() {
  const [path, ...query] = shown.slice(2).split("?");
  const [page, ...run] = path.split("/");
  const filters = new URLSearchParams(query.join("?"));
  return { page: page || "runs", run: decoded(run.join("/")), filters };
}

/**
 * A link that keeps the filters.
 * @param {string} page
 * @param {string} [run]
 */
export function linkTo(page, run, filters = address().filters) {
  const query = filters.size > 0 ? `?${filters}` : "";
  return `#/${page}${run ? `/${encodeURIComponent(run)}` : ""}${query}`;
}

/**
 * Adds no entry to the browser's history, since each keystroke comes here.
 * @param {string} name
 * @param {string} value
 */
export function setFilter(name, value) {
  const { page, run, filters } = address();
  if (value) filters.set(name, value);
  else filters.delete(name);
  history.replaceState(null, "", linkTo(page, run, filters));
  takeAddress();
}
