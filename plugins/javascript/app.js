// An example plugin in JavaScript: reports an event, with its time and an id.

/**
 * @typedef {{ text: string }} Report
 * @typedef {{ name: string, summary: string, inputSchema: string }} StepInfo
 */

/** A failure of a step, in the shape that the bindings return as `err`. */
class Failure extends Error {
  /**
   * @param {string} message
   * @param {boolean} retry
   */
  constructor(message, retry) {
    super(message);
    this.payload = { message, retry };
  }
}

/** @param {Report} input */
async function report(input) {
  // All of these come from the host, and are the same on every attempt at the round.
  const event = { ...input, id: crypto.randomUUID(), at: Date.now() / 1000, sample: Math.random() };
  // A plain `fetch` goes through the ledger, and gets its idempotency key there.
  const { ok, status } = await fetch("http://api.grant/events", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(event),
  });
  if (!ok) throw new Failure(`the event was answered ${status}`, status >= 500);
  return event;
}

const EVENT = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };

/** @type {Record<string, { perform(input: any): unknown, summary: string, schema: object }>} */
const STEPS = {
  report: { perform: report, summary: "Reports an event to the grant `api`.", schema: EVENT },
};

/** The interface `steps` of plugin.wit. */
export const steps = {
  /** @returns {StepInfo[]} */
  describe() {
    return Object.entries(STEPS).map(([name, { summary, schema }]) => ({
      name,
      summary,
      inputSchema: JSON.stringify(schema),
    }));
  },

  /**
   * @param {string} name
   * @param {{ input: string }} context
   */
  async run(name, context) {
    try {
      const output = await STEPS[name].perform(JSON.parse(context.input));
      return { tag: "done", val: JSON.stringify(output ?? null) };
    } catch (error) {
      // Any other exception would be a trap, with no message.
      if (error instanceof Failure) throw error;
      throw new Failure(`${error}\n${error instanceof Error ? error.stack : ""}`.trim(), false);
    }
  },
};
