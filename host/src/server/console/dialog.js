// Asks before an act, and tells how it went.

import { actor, keepActor, messageOf } from "./api.js";
import { byId, draw, h } from "./dom.js";
import { button, problem } from "./parts.js";

/** @import { Content } from "./dom.js" */

const NOTICE_MS = 8000;

/** Sends `acted` when an act has ended, however it went. */
export const acts = new EventTarget();

let noticeTimer = 0;
let isNamed = false;

/**
 * Only someone whose token has no name is asked for one.
 * @param {{ name: string | null }} session
 */
export function identify({ name }) {
  isNamed = name !== null;
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Content} body It is fixed when the dialog opens: what is confirmed is what was read.
 * @property {string} verb
 * @property {boolean} [isGrave]
 * @property {(answers: Answers) => Promise<string>} perform Gives what to announce.
 *
 * @typedef {Record<string, string | undefined>} Answers The fields that are not empty, by name.
 */

/**
 * Opens a dialog. It can be closed while its act is under way, which may take a pause's budget.
 * @param {Question} question
 */
export function ask({ title, body, verb, isGrave, perform }) {
  if (document.querySelector("dialog[open]")) return;
  const pane = document.activeElement?.closest("main > section");
  const dialog = document.createElement("dialog");
  let isBusy = false;

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function submit(event) {
    event.preventDefault();
    if (isBusy) return;
    const fields = [...new FormData(event.target)].filter(([, value]) => value !== "");
    const answers = /** @type {Answers} */ (Object.fromEntries(fields));
    keepActor(answers.actor?.trim() ?? "");
    isBusy = true;
    paint(null);
    try {
      announce(await perform(answers));
      dialog.close();
    } catch (error) {
      isBusy = false;
      if (dialog.open) paint(messageOf(error));
      else complain(error);
    }
    acts.dispatchEvent(new Event("acted"));
  }

  /** @param {string | null} error */
  function paint(error) {
    const confirm = h(
      `button.${isGrave ? "danger" : "primary"}`,
      { "aria-disabled": isBusy && "true" },
      isBusy ? "Working…" : verb,
    );
    const record = [
      field("Reason (optional)", { name: "reason" }),
      !isNamed && field("Your name (optional)", { name: "actor", value: actor(), maxlength: 64 }),
    ];
    draw(
      dialog,
      h(
        "form",
        { onsubmit: submit },
        h("h2", { id: "question" }, title),
        body,
        h("div.fields", { key: "record" }, record),
        problem(error),
        h("footer", {}, [button("Close", () => dialog.close()), confirm]),
      ),
    );
  }

  dialog.setAttribute("aria-labelledby", "question");
  dialog.onclose = () => {
    dialog.remove();
    // The act may have done away with the button that opened the dialog.
    if (document.activeElement === document.body && pane instanceof HTMLElement) {
      pane.focus({ preventScroll: true });
    }
  };
  paint(null);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {Record<string, unknown>} attributes
 */
export function field(label, attributes) {
  return h("label.field", {}, label, h("input", { autocomplete: "off", ...attributes }));
}

/**
 * A checkbox or a radio button.
 * @param {string} label
 * @param {string} consequence
 * @param {Record<string, unknown>} attributes
 */
export function choice(label, consequence, attributes) {
  const words = h("span", {}, h("strong", {}, label), " ", h("small", {}, consequence));
  return h("label.choice", {}, h("input", { type: "checkbox", ...attributes }), words);
}

/** @param {string} message */
function announce(message) {
  clearTimeout(noticeTimer);
  draw(byId("notice"), h("p", {}, message));
  noticeTimer = setTimeout(() => draw(byId("notice")), NOTICE_MS);
}

/**
 * Shows an error until it is dismissed.
 * @param {unknown} error
 */
export function complain(error) {
  clearTimeout(noticeTimer);
  const dismiss = button("Dismiss", () => draw(byId("notice")));
  draw(byId("notice"), h("p.problem", {}, messageOf(error), dismiss));
}
