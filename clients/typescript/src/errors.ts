// What the client throws.

import type { Run } from "./shapes.js";

/** The base of all the others. */
export class StepwellError extends Error {
  override name = this.constructor.name;
}

/** The server cannot be reached, or cannot be started. */
export class ServerError extends StepwellError {}

/** A run has not stopped in the time that was given. It goes on. */
export class TimeoutError extends StepwellError {}

/** The server has refused a request. */
export class ApiError extends StepwellError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** A run has stopped without a result.  */
export class RunStoppedError extends StepwellError {
  /** `folder` is that of a private server's store. */
  constructor(
    readonly run: Run,
    folder?: string,
  ) {
    const handle = run.name ?? run.id;
    const cause = [`run ${handle} is ${run.status}`, run.reason, run.message].filter(Boolean);
    const show = ["stepwell", "show", handle, ...(folder ? ["--store", folder] : [])].map(quoted);
    super(`${cause.join(": ")}\nFor what can be done: ${show.join(" ")}`);
  }
}

function quoted(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
