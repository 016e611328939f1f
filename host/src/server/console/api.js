// Requests to the API, and the token and name that go with them.

/** The token lasts as long as the tab. The name is no secret, and is kept. */
const TOKEN = "stepwell-token";
const ACTOR = "stepwell-actor";

/** Sends `refused` with the cause, when the server does not take the token. */
export const door = new EventTarget();

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
/** @param {string} token */
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

export const actor = () => localStorage.getItem(ACTOR) ?? "";
/** @param {string} name */
export const keepActor = (name) => localStorage.setItem(ACTOR, name);

/**
 * Gives a successful response, or throws an error whose message is fit to show.
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} [init]
 */
export async function request(path, init = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...init.headers, authorization: asBytes(`Bearer ${token}`) };
  const response = await fetch(`/api${path}`, { ...init, headers, cache: "no-store" }).catch(() => {
    const doubt = init.method === "POST" ? " It may have acted: look before you try again." : "";
    throw new Error(`The server did not answer.${doubt}`);
  });
  if (response.ok) return response;
  // A late refusal must not throw out a token that was given since.
  const isCurrent = token === sessionStorage.getItem(TOKEN);
  const body = await response.json().catch(() => null);
  // A person has filled in a field, and knows of no body, query or column.
  const cause = body?.error?.replace(
    /^the (body|query) is refused: | at line \d+ column \d+$/g,
    "",
  );
  const message = cause ?? `The server answered ${response.status}.`;
  if (response.status === 401 && token !== null && isCurrent) {
    door.dispatchEvent(new CustomEvent("refused", { detail: `You are signed out: ${message}.` }));
  }
  throw new Error(message, { cause: response.status });
}

/** @param {string} path */
export async function get(path) {
  return parse(await (await request(path)).text());
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body) {
  const headers = {
    "content-type": "application/json",
    ...(actor() && { "x-stepwell-actor": asBytes(actor()) }),
  };
  const response = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
  return parse(await response.text());
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * A header takes bytes, so this gives a character for each byte of the UTF-8.
 * @param {string} text
 */
function asBytes(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

/**
 * Keeps the digits of numbers that a double would round: an operator must approve the id that the
 * step will get, and not one near it.
 * @param {string} text
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const keepDigits = (_key, value, { source } = {}) => {
    if (typeof value !== "number" || !source || source === String(value)) return value;
    const mayBeRounded = source.length > 15 || /e/i.test(source);
    return mayBeRounded ? /** @type {any} */ (JSON).rawJSON(source) : value;
  };
  return JSON.parse(text, keepDigits);
}
