/**
 * Greets each guest in a file, and returns how many there were.
 * @param {{ names: string[], gap_ms?: number }} party
 * @param {import("stepwell").Context} context
 */
export async function greet({ names, gap_ms = 0 }, { files, sleep }) {
  for (const name of names) {
    await files.append("out", "greetings.txt", `Hello, ${name}!\n`);
    await sleep(gap_ms);
  }
  return names.length;
}

greet.inputSchema = {
  type: "object",
  properties: {
    names: { type: "array", items: { type: "string" } },
    gap_ms: { type: "integer", minimum: 0 },
  },
  required: ["names"],
  additionalProperties: false,
};
