// One act on each of many things, of which some may be refused.

import { messageOf } from "./api.js";
import { count } from "./format.js";

/** A browser allows a server six connections, and the page needs some for itself. */
const AT_ONCE = 3;

/**
 * Gives what to announce, or throws what was refused.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Promise<unknown>} act
 * @param {string} done What the act is called once it is made.
 */
export async function actOnEach(items, act, done) {
  const [queue, refusals] = [items.values(), /** @type {string[]} */ ([])];
  const work = async () => {
    for (const item of queue) await act(item).catch((error) => refusals.push(messageOf(error)));
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return tally(done, items.length, refusals);
}

/**
 * @param {string} done
 * @param {number} total
 * @param {string[]} refusals
 */
export function tally(done, total, refusals) {
  if (refusals.length === 0) return total === 1 ? `${done}.` : `${done} all ${total}.`;
  if (total === 1) throw new Error(refusals[0]);
  const summary = `${done} ${total - refusals.length} of ${total}`;
  throw new Error(
    [`${summary}, with ${count(refusals.length, "refusal")}:`, ...refusals].join("\n"),
  );
}
