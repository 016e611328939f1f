// `AbortController` and `AbortSignal`, on the script's own timers.

import { Event, EventTarget } from "event-target-shim";

import { addTimer } from "../timers";

const ABORT = Symbol("abort");

export class AbortSignal extends EventTarget {
  aborted = false;
  reason: unknown;
  onabort: ((event: Event) => void) | null = null;

  static abort(reason?: unknown): AbortSignal {
    return new AbortSignal()[ABORT](reason);
  }

  static timeout(ms: number): AbortSignal {
    const signal = new AbortSignal();
    addTimer(ms, () => signal[ABORT](new DOMException("The operation timed out", "TimeoutError")));
    return signal;
  }

  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const any = new AbortSignal();
    for (const signal of signals) {
      if (signal.aborted) return any[ABORT](signal.reason);
      signal.addEventListener("abort", () => any[ABORT](signal.reason));
    }
    return any;
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  [ABORT](reason: unknown = new DOMException("The operation was aborted", "AbortError")): this {
    if (this.aborted) return this;
    [this.aborted, this.reason] = [true, reason];
    const event = new Event("abort");
    this.onabort?.(event);
    this.dispatchEvent(event);
    return this;
  }
}

export class AbortController {
  readonly signal = new AbortSignal();

  abort(reason?: unknown): void {
    this.signal[ABORT](reason);
  }
}
