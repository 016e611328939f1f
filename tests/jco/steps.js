// The plugin's steps. A plan calls `sayHello` as PLUGIN.say-hello. The types are in stepwell.d.ts.

/** @type {Step} */
export const greet = {
  summary: "Greets each guest in a file, and returns how many there were.",
  schema: {
    type: "object",
    properties: {
      names: { type: "array", items: { type: "string" } },
      gap_ms: { type: "integer", minimum: 0 },
    },
    required: ["names"],
    additionalProperties: false,
  },
  run({ imports, input, state: greeted = 0 }) {
    if (greeted === input.names.length) return { done: greeted };
    const line = new TextEncoder().encode(`Hello, ${input.names[greeted]}!\n`);
    imports.files.append("out", "greetings.txt", line);
    // This ends the round. The count is saved, and the next round gets it.
    return { again: greeted + 1, afterMs: input.gap_ms };
  },
};
