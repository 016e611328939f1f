// A plan's steps as boxes, each to the right of those that it needs.

import { h } from "./dom.js";
import { button, note, scroller, tone } from "./parts.js";

/** @import { Graph } from "./shapes.d.ts" */

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [150, 42, 36, 10];
/** Characters of a name that fit in a box. */
const NAME_CHARS = 18;

/**
 * @param {Graph} graph
 * @param {(from: number) => void} onMove
 */
export function graph({ from, total, steps }, onMove) {
  const needsOf = (/** @type {number} */ index) =>
    steps[index].needs.map((position) => position - from).filter((at) => at in steps);
  /** @type {number[]} */
  const columns = [];
  /** @type {(index: number) => number} */
  const columnOf = (index) =>
    (columns[index] ??= Math.max(-1, ...needsOf(index).map(columnOf)) + 1);
  /** @type {number[]} */
  const heights = [];
  const places = steps.map((_, index) => {
    const column = columnOf(index);
    heights[column] = (heights[column] ?? 0) + 1;
    return { x: column * (WIDTH + GAP_X) + 1, y: (heights[column] - 1) * (HEIGHT + GAP_Y) + 1 };
  });

  const edges = places.flatMap((end, index) =>
    needsOf(index).map((need) => {
      const [x, y, endY] = [
        places[need].x + WIDTH,
        places[need].y + HEIGHT / 2,
        end.y + HEIGHT / 2,
      ];
      return h("path", {
        d: `M${x} ${y} C${x + GAP_X} ${y} ${end.x - GAP_X} ${endY} ${end.x} ${endY}`,
      });
    }),
  );
  const boxes = steps.map(({ id, uses, status }, index) => {
    const after = needsOf(index).map((need) => steps[need].id);
    const label = `${id} (${uses}): ${status}${after.length > 0 ? `, after ${after.join(", ")}` : ""}`;
    const { x, y } = places[index];
    return h(
      `g.${tone(status)}`,
      { key: id, role: "listitem", "aria-label": label, transform: `translate(${x} ${y})` },
      h("title", {}, label),
      h("rect", { width: WIDTH, height: HEIGHT, rx: 6 }),
      h(
        "text",
        { x: 10, y: 17 },
        id.length > NAME_CHARS ? `${id.slice(0, 8)}…${id.slice(-9)}` : id,
      ),
      h("text.status", { x: 10, y: 33 }, status),
    );
  });
  const size = {
    width: heights.length * (WIDTH + GAP_X) - GAP_X + 2,
    height: Math.max(...heights) * (HEIGHT + GAP_Y) - GAP_Y + 2,
  };
  const end = from + steps.length;
  const [first, last, all] = [from + 1, end, total].map((number) => number.toLocaleString("en"));
  return [
    scroller("div", "Graph of the steps", h("svg.graph", { ...size, role: "list" }, edges, boxes)),
    total > steps.length &&
      h(
        "div.toolbar",
        {},
        note(`Steps ${first} to ${last} of ${all}.`),
        from > 0 && button("Earlier steps", () => onMove(Math.max(0, from - steps.length))),
        end < total && button("Later steps", () => onMove(end)),
      ),
  ];
}
