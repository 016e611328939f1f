// What an effect has sent, and what came back.

import { get } from "./api.js";
import { complain, show } from "./dialog.js";
import { h } from "./dom.js";
import { count, short } from "./format.js";
import { note, scroller } from "./parts.js";

/** @import { Answer, Effect, Exchange, Request } from "./shapes.d.ts" */

/**
 * @param {{ id: string }} run
 * @param {Effect} effect
 * @returns {Promise<Exchange>}
 */
export function loadExchange(run, { key }) {
  return get(`/runs/${run.id}/effect?key=${key}`);
}

/**
 * @param {{ id: string }} run
 * @param {Effect} effect
 */
export async function showExchange(run, effect) {
  const exchange = await loadExchange(run, effect).catch(complain);
  if (!exchange) return;
  const { key, step, status, request, answer } = exchange;
  show(`Effect ${short(key)} of ${step}`, [
    note(status, exchange.note && `: ${exchange.note}`),
    h("h3", {}, "Request"),
    requestOf(request),
    h("h3", {}, "Answer"),
    answer
      ? message("Answer", answer.error ?? String(answer.status ?? "ok"), answer)
      : note("None."),
  ]);
}

/** @param {Request} request */
export function requestOf(request) {
  return message("Request", `${request.method} ${request.url}`, request);
}

/**
 * @param {string} label
 * @param {string} first
 * @param {Request | Answer} message
 */
function message(label, first, { headers, body, body_base64, body_bytes, is_cut }) {
  const lines = Object.entries(headers).map(([name, value]) => `\n${name}: ${value}`);
  const head = [h("strong", {}, first), h("small", {}, lines.join(""))];
  return [
    scroller("pre", label, head, body_bytes > 0 && `\n\n${body_base64 ?? body}`),
    body_base64 && note("The body is not text, and is shown in Base64."),
    is_cut && note(`This is the start of a body of ${count(body_bytes, "byte")}.`),
  ];
}
