// Asks before an act, and tells how it went.

import { actor, keepActor, messageOf, parse } from "./api.js";
import { byId, draw, h } from "./dom.js";
import { delay } from "./live.js";
import { button, problem } from "./parts.js";
import { session } from "./session.js";

/** @import { Content } from "./dom.js" */

const NOTICE_MS = 8000;
const REFRESH_MS = 1000;

/** Sends `acted` when an act has ended, however it went. */
export const acts = new EventTarget();

let noticeTimer = 0;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Content} body It is fixed when the dialog opens: what is confirmed is what was read.
 * @property {() => Promise<Content>} [refresh] Keeps a body current that tells of what goes on.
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
export function ask({ title, body, refresh, verb, isGrave, perform }) {
  if (document.querySelector("dialog[open]")) return;
  const dialog = newDialog();
  let isBusy = false;
  /** @type {string | null} */
  let refusal = null;

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function submit(event) {
    event.preventDefault();
    if (isBusy) return;
    const fields = [...new FormData(event.target)].filter(([, value]) => value !== "");
    const answers = /** @type {Answers} */ (Object.fromEntries(fields));
    if (!session?.name) keepActor(answers.actor?.trim() ?? "");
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
    refusal = error;
    const confirm = h(
      `button.${isGrave ? "danger" : "primary"}`,
      { "aria-disabled": isBusy && "true" },
      isBusy ? "Working…" : verb,
    );
    const record = [
      field("Reason (optional)", { name: "reason" }),
      !session?.name &&
        field("Your name (optional)", { name: "actor", value: actor(), maxlength: 64 }),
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

  async function keepCurrent() {
    while (refresh && dialog.open) {
      await delay(REFRESH_MS);
      body = await refresh().catch(() => body);
      paint(refusal);
    }
  }

  // A form submits on Enter only from a field, and the focus may be on what is to be read.
  dialog.onkeydown = (event) => {
    const { key, repeat, target } = event;
    if (key !== "Enter" || !(target instanceof Element)) return;
    if (repeat) return event.preventDefault();
    if (!target.closest("input, textarea, button, summary, a"))
      dialog.querySelector("form")?.requestSubmit();
  };
  paint(null);
  dialog.showModal();
  // Otherwise Close may get the focus, and with it the Enter that is meant to confirm.
  /** @type {HTMLElement | null} */ (dialog.querySelector(".scroller, input, select"))?.focus();
  keepCurrent();
}

/**
 * Opens a dialog that only tells.
 * @param {string} title
 * @param {Content} body
 */
export function show(title, body) {
  if (document.querySelector("dialog[open]")) return;
  const dialog = newDialog();
  const footer = h(
    "footer",
    {},
    button("Close", () => dialog.close()),
  );
  draw(dialog, h("form", {}, h("h2", { id: "question" }, title), body, footer));
  dialog.showModal();
}

function newDialog() {
  const pane = document.activeElement?.closest("main > section");
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  dialog.onclose = () => {
    dialog.remove();
    // The act may have done away with the button that opened the dialog.
    if (document.activeElement === document.body && pane instanceof HTMLElement) {
      pane.focus({ preventScroll: true });
    }
  };
  return dialog;
}

/**
 * @param {string} label
 * @param {Record<string, unknown>} attributes
 */
export function field(label, attributes) {
  return h("label.field", {}, label, h("input", { autocomplete: "off", ...attributes }));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} values
 */
export function menuField(label, name, values) {
  const options = values.map((value) => h("option", { key: value, value }, value));
  return h("label.field", {}, label, h("select", { name, "aria-label": label }, options));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string} placeholder What counts if it is left empty.
 */
export function jsonField(label, name, placeholder) {
  const area = h("textarea", { name, placeholder, rows: 4, spellcheck: "false" });
  return h("label.field", {}, `${label}, as JSON`, area);
}

/**
 * @param {string} name
 * @param {string | undefined} typed
 */
export function jsonIn(name, typed) {
  try {
    return typed?.trim() ? parse(typed) : undefined;
  } catch (cause) {
    throw new Error(`The ${name} is not JSON. Write it like {"name": "text"}.`, { cause });
  }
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
