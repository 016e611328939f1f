// The script's clock and its timers. Time moves only when the host says so.

import { native } from "./native";

export interface Timer {
  id: number;
  due: number;
  fire(): void;
}

/** About 140,000 years, which keeps every time a safe integer. */
const LONGEST = 2 ** 52;

/** The next to fire is last. */
const timers: Timer[] = [];
let latestId = 0;
let latestDueId = 0;
let time = 0;

export const now = (): number => time;
export const nextTimer = (): Timer | undefined => timers.at(-1);

export function moveClock(to: number): void {
  time = Math.max(time, to);
  native.setNow(time);
}

/** How many timers fire after this one. */
function placeOf({ due, id }: Timer): number {
  let [low, high] = [0, timers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((timers[middle].due - due || timers[middle].id - id) > 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function addTimer(ms: unknown, fire: () => void): Timer {
  const delay = Math.min(Math.ceil(Math.max(Number(ms) || 0, 0)), LONGEST);
  const timer = { id: ++latestId, due: time + delay, fire };
  timers.splice(placeOf(timer), 0, timer);
  return timer;
}

export function removeTimer(timer: Timer | undefined): void {
  const place = timer ? placeOf(timer) : -1;
  if (timer && timers[place] === timer) timers.splice(place, 1);
}

/** Timers that are set from now on wait for the host's next news, so `sleep(0)` is a checkpoint. */
export function holdNewTimers(): void {
  latestDueId = latestId;
}

export function fireTimers(until: number): void {
  moveClock(until);
  for (let next; (next = nextTimer()) && next.due <= until && next.id <= latestDueId;) {
    timers.pop();
    next.fire();
    native.runJobs();
  }
}
