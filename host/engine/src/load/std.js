/** Runs `code` as the body of an async function, which sees `input` and the context's names. */
export function js({ code, input }, context) {
  return globalThis[Symbol.for("stepwell.stepOfCode")](code)(input, context);
}

js.inputSchema = {
  type: "object",
  properties: {
    code: { type: "string", description: "The body of an async function, in JavaScript." },
    input: { description: "Any value, which the code sees as `input`." },
  },
  required: ["code"],
  additionalProperties: false,
};
