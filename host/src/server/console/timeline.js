// A run's steps by lane and its calls by turn, each with its rounds and effects on one axis of time.

import { h } from "./dom.js";
import { showExchange } from "./exchange.js";
import { clock, compact, count, duration, percent, stepName } from "./format.js";
import { badge, json, note, tone } from "./parts.js";
import { effectList } from "./records.js";
import { Scale } from "./scale.js";
import { stepButtons } from "./standing.js";

/** @import { Content } from "./dom.js" */
/** @import { Interval } from "./scale.js" */
/** @import { Run, Span, Step, Timeline } from "./shapes.d.ts" */
/** @typedef {Span & Interval} Bar */

const TICKS = [0, 0.25, 0.5, 0.75, 1];
/** Narrower folds are not marked, since a run that polls has hundreds. */
const MARKED_FOLD = 0.01;

/**
 * @param {Run} run
 * @param {Timeline} timeline
 * @param {Map<string, Step>} opened The steps whose details are open.
 * @param {(step: Step, isOpen: boolean) => void} onToggle
 */
export function timeline(run, { spans, truncated }, opened, onToggle) {
  const bars = spans.map((span) => toBar(span, run.worker !== null));
  const scale = bars.length > 0 ? new Scale(bars) : null;
  const barsByStep = Map.groupBy(bars, (bar) => bar.step);

  /** @param {Step} step */
  const row = (step) => {
    const { path, status } = step;
    const tool = [step.tool, step.reused_from && "reused"].filter(Boolean).join(", ");
    /** @param {{ target: HTMLDetailsElement }} event */
    const ontoggle = ({ target }) => onToggle(step, target.open);
    const summary = h(
      "summary",
      {},
      h("span.step", { title: stepName(step) }, path, tool && h("small", {}, ` ${tool}`)),
      badge(status),
      h("span.track", { "aria-hidden": "true" }, scale && track(barsByStep.get(path) ?? [], scale)),
    );
    return h("details", { key: path, ontoggle }, summary, opened.has(path) && details(run, step));
  };
  const listed = new Set(run.steps.map((step) => step.path));
  const steps = [...run.steps, ...[...opened.values()].filter((step) => !listed.has(step.path))];
  const agents = new Set(steps.filter((step) => step.is_agent).map((step) => step.path));
  const lanes = [...Map.groupBy(steps, (step) => groupOf(step, agents))].map(([lane, steps]) =>
    h("div.lane", { key: lane }, h("h3", { title: lane }, lane), h("div", {}, steps.map(row))),
  );
  return [
    h("div.timeline", {}, scale && axis(scale), lanes),
    scale && legend(),
    truncated && note("Only the latest rounds and effects are drawn."),
  ];
}

/**
 * A call stands with the others of the round that has made it, and any other step with its lane.
 * @param {Step} step
 * @param {Set<string>} agents
 */
function groupOf({ path, lane }, agents) {
  const [, caller, round] = path.match(/^(.+?)\/(\d+)\.\d/) ?? [];
  if (!caller) return lane;
  return `${caller}, ${agents.has(caller) ? `turn ${Number(round) + 1}` : `round ${round}`}`;
}

/**
 * A span with no end is still growing only while a worker has the run.
 * @param {Span} span
 * @param {boolean} isAttended
 * @returns {Bar}
 */
function toBar(span, isAttended) {
  const isGrowing = isAttended && span.status !== "in-doubt";
  const end = span.end_ms ?? (isGrowing ? Date.now() : span.start_ms);
  return { ...span, from: span.start_ms, to: Math.max(end, span.start_ms + 1) };
}

/** @param {Scale} scale */
function axis(scale) {
  const start = scale.timeAt(0);
  const ticks = TICKS.map((place) => {
    const label = place === 0 ? clock(start) : `+${duration(scale.timeAt(place) - start)}`;
    return h("span", { style: { left: percent(place) } }, label);
  });
  return h("div.axis", { "aria-hidden": "true" }, ticks);
}

/**
 * @param {Bar[]} bars
 * @param {Scale} scale
 */
function track(bars, scale) {
  /** @type {(selector: string, interval: Interval, title: string) => Content} */
  const mark = (selector, { from, to }, title) => {
    const left = scale.place(from);
    const style = { left: percent(left), width: percent(scale.place(to) - left) };
    return h(selector, { style, title: `${title}, ${duration(to - from)}` });
  };
  return [
    scale.folds.map((fold) => fold.width >= MARKED_FOLD && mark("i.fold", fold, "idle")),
    bars.map((bar) => {
      const shape = bar.kind === "round" ? "round" : bar.write ? "write" : "read";
      return mark(`i.${shape}.${tone(bar.status)}`, bar, `${bar.label}: ${bar.status}`);
    }),
  ];
}

function legend() {
  const keys = [
    ["round.good", "round"],
    ["read", "read"],
    ["write", "write"],
    ["write.bad", "failed or in doubt"],
    ["fold", "idle, shortened"],
  ];
  const items = keys.map(([classes, label]) => h("li", {}, h(`i.${classes}`), label));
  return h("ul.legend", { "aria-hidden": "true" }, items);
}

/**
 * @param {Run} run
 * @param {Step} step
 */
function details(run, step) {
  const { path, reason, message, rounds, attempts, fuel } = step;
  /** @type {(title: string, value: unknown) => Content} */
  const value = (title, value) =>
    value !== null &&
    h("div", { key: title }, h("h4", {}, title), json(`${title} of ${path}`, value));
  return h(
    "div.details",
    {},
    note(
      `${count(rounds, "round")} ended, for ${compact(fuel)} fuel.`,
      attempts > 1 && ` The latest has had ${attempts} attempts.`,
    ),
    message && h("p.message", {}, reason && `${reason}: `, message),
    h(
      "div.values",
      {},
      value("Input", step.input),
      value("Output", step.output),
      value("Data", step.data),
    ),
    effectList(
      run.effects.filter((effect) => effect.step === path),
      (effect) => showExchange(run, effect),
    ),
    h("div.buttons", {}, stepButtons(run, step)),
  );
}
