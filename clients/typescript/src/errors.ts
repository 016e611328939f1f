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

/** A run has stopped without a result. `run.advice` says what can be done. */
export class RunStoppedError extends StepwellError {
  constructor(readonly run: Run) {
    const standing = `run ${run.name ?? run.id} is ${run.status}`;
    super([standing, run.reason, run.message].filter(Boolean).join(": "));
  }
}
