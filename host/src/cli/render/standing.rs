//! Where a run stands: what happened, and what to type.

use std::time::Duration;

use stepwell_engine::Report;
use stepwell_engine::operator::{Advice, EffectReport, Reading};
use stepwell_engine::os::clock;
use stepwell_rules::base::text;
use stepwell_rules::base::units::Span;
use stepwell_rules::run::{Awaited, EffectStatus, PauseReport, Reason, Status};

use super::{Shell, awaited, count, items, table, title, wait};

/// Of steps that wait, this many are listed.
const WAITS: usize = 5;
/// Of a write's body. `effect` prints all of it.
const BODY_BYTES: usize = 200;

pub fn standing(report: &Report, shell: &Shell) -> String {
    let parts = [headline(report), table("  ", facts(report)), advice(&report.advice, shell)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn advice(Advice { look_first, choices, .. }: &Advice, shell: &Shell) -> String {
    let heading = if *look_first { "Look at the target, then one of:" } else { "Next:" };
    if choices.is_empty() {
        String::new()
    } else {
        format!("{heading}\n{}", shell.choices(choices))
    }
}

fn headline(report: &Report) -> String {
    let summary = &report.summary;
    let (steps, used) = (count(summary.totals.steps, "step"), summary.totals.used);
    let what = match (summary.progress(), summary.reason) {
        (_, Some(Reason::InDoubt)) if doubts(report).next().is_none() => {
            "nothing is in doubt any more".to_owned()
        }
        _ if let Some(meaning) = report.advice.meaning => meaning.to_owned(),
        _ if summary.undo.is_some() => {
            let died = if summary.orphaned { "its worker has died, after " } else { "" };
            format!(
                "{died}{} finished; the run is {}",
                count(report.finished_steps as u64, "undo"),
                summary.status
            )
        }
        (Status::Done, _) => {
            format!("{steps}, {}, {}", count(used.rounds, "round"), count(used.effects, "effect"))
        }
        _ if summary.orphaned => {
            format!("its worker has died, after {} of {steps}", report.finished_steps)
        }
        _ => format!("{} of {steps} finished", report.finished_steps),
    };
    format!("{}{}: {what}", if summary.undo.is_some() { "undo " } else { "" }, summary.progress())
}

fn doubts(report: &Report) -> impl Iterator<Item = &EffectReport> {
    // A read that was set aside has no consequences at all.
    let is_doubt = |effect: &&EffectReport| {
        effect.status == EffectStatus::InDoubt && (effect.write || !effect.set_aside)
    };
    report.effects.iter().filter(is_doubt)
}

fn facts(report: &Report) -> Vec<[String; 2]> {
    let summary = &report.summary;
    let mut facts = Vec::new();
    let mut add = |label: &str, text: String| facts.push([label.to_owned(), text]);

    let has_doubts = doubts(report).next().is_some();
    if summary.reason == Some(Reason::Restored) {
        add("cause", summary.message.clone().unwrap_or_default());
    }
    for step in report.current_steps().filter(|step| !step.status.is_finished()) {
        step.items
            .iter()
            .for_each(|&counts| add("each", format!("{}, {}", step.path, items(counts))));
    }
    let mut stopped = report.current_steps().filter(|step| step.stops_run());
    for step in stopped.by_ref().take(WAITS) {
        add("step", title(step));
        // Once the effect is resolved, this is no longer true.
        if step.reason == Some(Reason::InDoubt) && !has_doubts {
            continue;
        }
        for (index, line) in step.message.iter().flat_map(|message| message.lines()).enumerate() {
            add(if index == 0 { "cause" } else { "" }, line.to_owned());
        }
    }
    match stopped.count() {
        0 => {}
        more => add("and", format!("{more} more")),
    }
    // A step that waits for its children is told of by those, if they have to wait.
    let waiting = report.steps.iter().filter(|step| {
        step.waits_for.is_some_and(|awaited| {
            !matches!(awaited, Awaited::Checks | Awaited::Calls | Awaited::Items)
        })
    });
    for step in waiting.take(WAITS) {
        add("waiting", format!("{}, {}", title(step), awaited(step)));
        step.input_hash.iter().for_each(|_| add("input", wait::input(step)));
    }
    if !summary.progress().is_final() {
        if let Some(lease) = report.leases.first() {
            let left = lease.expires_at - clock::now();
            let when = match left.as_secs() {
                _ if left.is_zero() => "expired".to_owned(),
                seconds => format!("expires in {},", Span(Duration::from_secs(seconds))),
            };
            add("lease", format!("{} {when} at {}", lease.name, lease.expires_at));
        }
        if let [first, ..] = &report.queued_signals[..] {
            add(
                "queued",
                format!(
                    "{}, starting with {first}",
                    count(report.queued_signals.len() as u64, "signal")
                ),
            );
        }
    }
    for (grant, Reading { run, day }) in &report.meters {
        add("meter", format!("{grant}: {run} in this run, {day} today"));
    }
    if let (Status::Paused | Status::Cancelled, Some(pause)) = (summary.progress(), summary.pause) {
        add("took", latency(pause));
    }
    if summary.status == Status::Cancelled && summary.undo.is_none() {
        let was_made = |effect: &&EffectReport| effect.write && effect.status == EffectStatus::Done;
        for effect in report.effects.iter().filter(was_made) {
            let answer = effect.answer.as_deref().unwrap_or_default();
            add("wrote", format!("{}  {}  {answer}", effect.key.short(), effect.summary));
        }
    }
    let held = report.effects.iter().filter(|effect| effect.status == EffectStatus::Held);
    facts.extend(held.take(WAITS).flat_map(|effect| {
        [["held".to_owned(), format!("{}  {}", effect.key.short(), effect.summary)]]
            .into_iter()
            .chain(body_row(effect))
    }));
    facts.extend(doubt_rows(report));
    facts
}

/// The start of a write's body, which tells it from the others to the same place.
fn body_row(effect: &EffectReport) -> Option<[String; 2]> {
    let body = &effect.request.as_ref()?.body.text;
    (!body.is_empty()).then(|| [String::new(), text::clip(body, BODY_BYTES).into_owned()])
}

pub(super) fn doubt_rows(report: &Report) -> impl Iterator<Item = [String; 2]> {
    doubts(report).flat_map(|effect @ EffectReport { key, summary, at, .. }| {
        [["in doubt".to_owned(), format!("{}  {summary}  sent {at}", key.short())]]
            .into_iter()
            .chain(body_row(effect))
    })
}

pub(super) fn latency(pause: PauseReport) -> String {
    let PauseReport { signal_ms, drain_ms, checkpoint_ms, total_ms, budget_ms } = pause;
    let budget = Span(Duration::from_millis(budget_ms));
    format!(
        "{total_ms} ms of {budget}: signal {signal_ms}, drain {drain_ms}, checkpoint {checkpoint_ms}"
    )
}
