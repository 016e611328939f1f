// Keeps the page current: the server's event stream, and a pace for reloading.

import { hasToken, request } from "./api.js";

/** @import { Summary } from "./shapes.d.ts" */

const RETRY_MS = 1500;
/** Several of the server's keep-alives. A connection that is silent for this long is dead. */
const SILENCE_MS = 8000;

/**
 * @typedef {object} Listener
 * @property {(run: Summary) => void} onRun
 * @property {() => void} onReset Changes may have been missed. Every stream begins with this.
 * @property {(isLive: boolean) => void} onConnection
 */

/**
 * Follows the stream, and reconnects for as long as there is a token. A hidden tab lets go of it:
 * a browser allows a server six connections, and six streams would leave none for a pause.
 * @param {Listener} listener
 */
export async function follow(listener) {
  while (hasToken()) {
    if (document.hidden) {
      await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
      continue;
    }
    const connection = new AbortController();
    const { signal } = connection;
    addEventListener("visibilitychange", () => connection.abort(), { signal });
    await Promise.allSettled([listen(listener, connection)]);
    connection.abort();
    if (!document.hidden && hasToken()) {
      listener.onConnection(false);
      await delay(RETRY_MS);
    }
  }
}

/**
 * `EventSource` cannot send the token in a header, so this reads the stream itself.
 * @param {Listener} listener
 * @param {AbortController} connection
 */
async function listen(listener, connection) {
  const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let watchdog = watch();
  const { body } = await request("/events", { signal: connection.signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  listener.onConnection(true);

  let unfinished = "";
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
    clearTimeout(watchdog);
    watchdog = watch();
    const events = (unfinished + chunk).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events) {
      const name = field(event, "event");
      if (name === "run") listener.onRun(JSON.parse(field(event, "data")));
      if (name === "reset") listener.onReset();
    }
  }
}

/**
 * @param {string} event
 * @param {string} name
 */
function field(event, name) {
  const lines = event.split("\n").filter((line) => line.startsWith(`${name}:`));
  return lines.map((line) => line.slice(name.length + 1).trim()).join("\n");
}

/**
 * Wraps work so that it runs one at a time, with a rest after each. All calls that come meanwhile
 * are served by one further run.
 * @param {number} restMs
 * @param {() => unknown} work
 */
export function paced(restMs, work) {
  let isBusy = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isBusy) return;
    isBusy = true;
    try {
      while (isDue) {
        isDue = false;
        await work();
        await delay(restMs);
      }
    } finally {
      isBusy = false;
    }
  };
}

/** @param {number} ms */
export function delay(ms) {
  return new Promise((wake) => setTimeout(wake, ms));
}
