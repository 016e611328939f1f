// Where the time of the last pause went, against its budget.

import { h } from "./dom.js";
import { duration, percent } from "./format.js";

/** @import { PauseReport } from "./shapes.d.ts" */

/** @param {PauseReport} pause */
export function pauseBar({ signal_ms, drain_ms, checkpoint_ms, total_ms, budget_ms }) {
  const layers = Object.entries({ signal: signal_ms, drain: drain_ms, checkpoint: checkpoint_ms });
  const whole = Math.max(budget_ms, total_ms, 1);
  const isOver = total_ms > budget_ms;
  const budget = `a budget of ${duration(budget_ms)}`;
  const verdict = `${duration(total_ms)}${isOver ? ", over" : " of"} ${budget}`;
  const bars = layers.map(([layer, ms]) =>
    h(`i.${layer}`, { style: { width: percent(ms / whole) } }),
  );
  const limit = h("i.limit", { style: { left: percent(budget_ms / whole) } });
  const legend = layers.map(([layer, ms]) =>
    h("li", {}, h(`i.${layer}`), `${layer} `, h("strong", {}, duration(ms))),
  );
  return [
    h("div.budget", { role: "img", "aria-label": verdict }, bars, limit),
    h("ul.legend", {}, legend, h(`li.verdict.${isOver ? "bad" : "good"}`, {}, verdict)),
  ];
}
