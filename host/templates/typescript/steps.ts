import type { Context } from "stepwell";

interface Party {
  names: string[];
  gap_ms?: number;
}

/** Greets each guest in a file, and returns how many there were. */
export async function greet({ names, gap_ms = 0 }: Party, { files, sleep }: Context) {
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
