// Runs in a JavaScript plugin before its own code. Each function is copied there as text, beside
// the bundle's own names, which may hide the globals.

/**
 * The engine ends a body whose stream has failed as if it were whole, so the host would send a part.
 * This reads a stream to its end first.
 */
export function sendWholeBodies() {
  const { fetch: send, ReadableStream, Request, Response } = globalThis;
  globalThis.fetch = async function fetch(resource, options) {
    const body = options?.body ?? (resource instanceof Request ? resource.body : null);
    if (!(body instanceof ReadableStream)) return send(resource, options);
    return send(resource, { ...options, body: await new Response(body).arrayBuffer() });
  };
}

/**
 * Makes an error's `stack` name the author's files and lines, and not those of the bundle.
 *
 * @param {string} json The `Origins` of each line of the bundle.
 */
export function traceToSources(json) {
  const { Error, JSON, Number, Object } = globalThis;
  const stack = Object.getOwnPropertyDescriptor(Error.prototype, "stack");
  /** @type {{ files: string[], lines: import("./bundler.mjs").Origins[] } | undefined} */
  let table;
  /** @param {string} frame */
  const trace = (frame) => {
    const [, name, line, column] = /^(.*)@app\.js:(\d+):(\d+)$/.exec(frame) ?? [];
    const { files, lines } = (table ??= JSON.parse(json));
    const origins = lines[Number(line) - 1] ?? [];
    /** @param {number[]} origin */
    const isReached = ([from]) => from < Number(column);
    const origin = origins.findLast(isReached) ?? origins[0];
    return origin ? `${name}@${files[origin[1]]}:${origin[2]}\n` : "";
  };
  Object.defineProperty(Error.prototype, "stack", {
    ...stack,
    get() {
      return stack?.get?.call(this).split("\n").map(trace).join("");
    },
  });
}
