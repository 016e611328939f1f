// Maps times to places on the timeline. A run may work for milliseconds and then wait a day for an
// approval, so long stretches in which nothing was in flight are folded.

/** The longest that an idle stretch is drawn, as a share of all the busy time. */
const FOLD = 0.12;

/** @typedef {{ from: number, to: number }} Interval Unix milliseconds. */
/** @typedef {Interval & { left: number, width: number }} Stretch With its place, from 0 to 1. */

export class Scale {
  /** @type {Stretch[]} */
  #stretches = [];
  /** @type {Stretch[]} */
  folds = [];

  /** @param {Interval[]} intervals When something was in flight. There is at least one. */
  constructor(intervals) {
    const busy = merge(intervals);
    const foldedLength = FOLD * sum(busy.map(({ from, to }) => to - from));
    const pieces = busy.flatMap(({ from, to }, index) => {
      const worked = { from, to, length: to - from };
      const next = busy[index + 1]?.from;
      if (next === undefined) return [worked];
      return [worked, { from: to, to: next, length: Math.min(next - to, foldedLength) }];
    });

    const whole = sum(pieces.map(({ length }) => length));
    let left = 0;
    for (const { from, to, length } of pieces) {
      const stretch = { from, to, left, width: length / whole };
      this.#stretches.push(stretch);
      if (length < to - from) this.folds.push(stretch);
      left += stretch.width;
    }
  }

  /** @param {number} time */
  place(time) {
    const { from, to, left, width } = this.#lastWhere((stretch) => stretch.from <= time);
    return left + (width * (time - from)) / (to - from);
  }

  /** @param {number} place */
  timeAt(place) {
    const { from, to, left, width } = this.#lastWhere((stretch) => stretch.left <= place);
    return from + ((to - from) * (place - left)) / width;
  }

  /** @param {(stretch: Stretch) => boolean} holds */
  #lastWhere(holds) {
    return this.#stretches.findLast(holds) ?? this.#stretches[0];
  }
}

/**
 * Joins intervals that touch, and gives them in order.
 * @param {Interval[]} intervals
 */
function merge(intervals) {
  /** @type {Interval[]} */
  const merged = [];
  for (const { from, to } of intervals.toSorted((a, b) => a.from - b.from)) {
    const last = merged.at(-1);
    if (last && from <= last.to) last.to = Math.max(last.to, to);
    else merged.push({ from, to });
  }
  return merged;
}

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
