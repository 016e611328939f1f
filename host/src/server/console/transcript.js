// The conversations of a run's agents.

import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, note, time } from "./parts.js";

/** @import { Conversation, InnerCall, Turn, TurnCall } from "./shapes.d.ts" */

/** @param {Conversation} conversation */
export function transcript({ step, model, system, task, is_continued, earlier_turns, turns }) {
  return h(
    "div.transcript",
    { key: step, role: "group", "aria-label": `Transcript of ${step}` },
    h("h3", {}, step, " ", h("small", {}, model)),
    is_continued && note("It goes on from an earlier conversation."),
    system !== null && said("system", system),
    said("task", task),
    earlier_turns > 0 && note(`Show all has ${count(earlier_turns, "earlier turn")}.`),
    h("ol", {}, turns.map(turn)),
  );
}

/** @param {Turn} turn */
function turn({ number, at, reasoning, text, input_tokens, output_tokens, calls, notes }) {
  const tokens = `${input_tokens} tokens in, ${output_tokens} out`;
  return h(
    "li",
    { key: number },
    h("h4", {}, `Turn ${number} `, h("small", {}, time(at), ` · ${tokens}`)),
    reasoning !== "" && said("thinks", reasoning),
    text !== "" && said("says", text),
    calls.map(call),
    notes.map((line) => said("note", line)),
  );
}

/** @param {TurnCall} made */
function call(made) {
  /** @param {InnerCall} inner */
  const innerCall = (inner) => [asked(inner.tool, inner.input ?? ""), outcome(inner)];
  const earlier = count(made.earlier_calls, "earlier call");
  return [
    asked(made.tool, made.arguments),
    made.calls.length > 0 &&
      h(
        "div.inner",
        {},
        made.earlier_calls > 0 && note(`Show all has ${earlier}.`),
        made.calls.map(innerCall),
      ),
    outcome(made),
  ];
}

/** @type {(tool: string, input: string) => ReturnType<typeof h>} */
const asked = (tool, input) => said("calls", h("strong", {}, tool), "\n", h("code", {}, input));

/** @param {TurnCall | InnerCall} call */
function outcome({ step, status, waits_for, result }) {
  if (status === null) return said("note", "This call was not made.");
  if (status === "done") return said("gets", h("code", {}, result));
  return said("", badge(status, waits_for), " ", result ?? step);
}

/**
 * @param {string} label
 * @param {Parameters<typeof h>[2][]} content
 */
function said(label, ...content) {
  return h("div.said", { "data-label": label }, h("span", {}, label), h("p", {}, content));
}
