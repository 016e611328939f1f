// Getting a token: from the address, from a form, or from the server's provider of sign-in.

import { get, keepToken, messageOf, post } from "./api.js";
import { field } from "./dialog.js";
import { draw, h } from "./dom.js";
import { decoded } from "./format.js";
import { button, note, problem } from "./parts.js";

/** @import { Provider, SignedIn, SignIn } from "./shapes.d.ts" */

/** What this tab must remember while it is away at the provider. */
const ATTEMPT = "stepwell-sign-in";
const REDIRECT_URI = `${location.origin}/`;

/** Moves a token out of the address, where it would be shared with a link or a screen. */
export function takeToken() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (!token) return false;
  keepToken(decoded(token));
  history.replaceState(null, "", "#/runs");
  return true;
}

/** Gets a token if the provider has just sent the browser back, or throws why not. */
export async function takeCode() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? "{}");
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", `/${attempt.hash ?? ""}`);
  if (answer.get("state") !== attempt.state) throw new Error("This tab did not ask to sign in.");
  const code = answer.get("code");
  const why = answer.get("error_description") ?? answer.get("error");
  if (!code) throw new Error(`The provider has refused: ${why}`);
  /** @type {SignedIn} */
  const { token } = await post("/sign-in", {
    code,
    code_verifier: attempt.verifier,
    redirect_uri: REDIRECT_URI,
  });
  keepToken(token);
}

/**
 * Shows the ways to sign in, in place of all else.
 * @param {string | null} complaint
 */
export async function askToSignIn(complaint) {
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(String(new FormData(event.target).get("token")).trim());
    location.reload();
  };
  /** @type {(provider: Provider | null, error: string | null) => void} */
  const paint = (provider, error) => {
    /** @param {Provider} provider */
    const leave = (provider) => goTo(provider).catch((error) => paint(provider, messageOf(error)));
    const form = h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", {}, "Sign in"),
      problem(error),
      provider && button("Continue with single sign-on", () => leave(provider), "primary"),
      note("Give a token, or open the link that stepwell serve has printed."),
      field("Token", { name: "token", type: "password", required: true }),
      h(provider ? "button" : "button.primary", { key: "token" }, "Sign in"),
    );
    draw(main, form);
    /** @type {HTMLElement | null} */ (main.querySelector("button, input"))?.focus();
  };
  paint(null, complaint);
  await get("/sign-in").then(
    (/** @type {SignIn} */ { provider }) => provider && paint(provider, complaint),
    (error) => paint(null, complaint ?? messageOf(error)),
  );
}

/**
 * The code flow, with PKCE.
 * @param {Provider} provider
 */
async function goTo({ authorization_endpoint, client_id, scope }) {
  if (!isSecureContext) throw new Error("Single sign-on needs this page to be served over HTTPS.");
  const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));
  const [state, verifier] = [random(), random()];
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ state, verifier, hash: location.hash }));
  const url = new URL(authorization_endpoint);
  const query = {
    response_type: "code",
    client_id,
    scope,
    state,
    redirect_uri: REDIRECT_URI,
    code_challenge: base64url(new Uint8Array(challenge)),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

/** @param {Uint8Array} bytes */
function base64url(bytes) {
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
