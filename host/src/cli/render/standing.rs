//! Where a run stands: what happened, and what to type.

use super::{Shell, advice, count, table};
use crate::base::units::Span;
use crate::control::{EffectReport, Report};
use crate::run::{EffectStatus, PauseReport, Reason, Status};

pub fn standing(report: &Report, shell: &Shell) -> String {
    let parts = [headline(report), table("  ", facts(report)), advice::advice(report, shell)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn headline(report: &Report) -> String {
    let summary = &report.summary;
    let (steps, used) = (count(summary.totals.steps, "step"), summary.totals.used);
    let what = match (summary.status, summary.reason) {
        (_, Some(Reason::InDoubt))
            if report.effects.iter().all(|e| e.status != EffectStatus::InDoubt) =>
        {
            "nothing is in doubt any more".to_owned()
        }
        (_, Some(reason)) => meaning(reason).to_owned(),
        (Status::Done, _) => {
            format!("{steps}, {}, {}", count(used.rounds, "round"), count(used.effects, "effect"))
        }
        _ if summary.orphaned => {
            format!("its worker has died, after {} of {steps}", report.finished_steps)
        }
        _ => format!("{} of {steps} finished", report.finished_steps),
    };
    format!("{}: {what}", summary.status)
}

fn meaning(reason: Reason) -> &'static str {
    match reason {
        Reason::Error => "a step gave an error",
        Reason::Trap => "a step's code trapped",
        Reason::BadInput => "a step's input is wrong",
        Reason::BadOutput => "a step's output is wrong",
        Reason::OutOfFuel => "a step ran out of fuel",
        Reason::Timeout => "a step timed out",
        Reason::Memory => "a step ran out of memory",
        Reason::Limit => "a step passed a cap of the host",
        Reason::Budget => "the run's budget is used up",
        Reason::Crashed => "a round keeps losing its worker",
        Reason::InDoubt => "a write may or may not have happened",
        Reason::Diverged => "a step did not repeat what its ledger holds",
        Reason::MissingSecret => "a secret is missing",
    }
}

fn facts(report: &Report) -> Vec<[String; 2]> {
    let summary = &report.summary;
    let mut facts = Vec::new();
    let mut add = |label: &str, text: String| facts.push([label.to_owned(), text]);

    let doubts = || report.effects.iter().filter(|effect| effect.status == EffectStatus::InDoubt);
    let has_doubts = doubts().next().is_some();
    for step in report.steps.iter().filter(|step| step.status.is_trouble()) {
        add("step", step.path.clone());
        // Once the effect is resolved, this is no longer true.
        if step.reason == Some(Reason::InDoubt) && !has_doubts {
            continue;
        }
        for (index, line) in step.message.iter().flat_map(|message| message.lines()).enumerate() {
            add(if index == 0 { "cause" } else { "" }, line.to_owned());
        }
    }
    if let (Status::Paused | Status::Cancelled, Some(pause)) = (summary.status, summary.pause) {
        add("took", latency(pause));
    }
    if summary.status == Status::Cancelled {
        let was_made = |effect: &&EffectReport| effect.write && effect.status == EffectStatus::Done;
        for effect in report.effects.iter().filter(was_made) {
            let answer = effect.answer.as_deref().unwrap_or_default();
            add("wrote", format!("{}  {}  {answer}", effect.key.short(), effect.summary));
        }
    }
    for effect in doubts() {
        let (key, summary, at) = (effect.key.short(), &effect.summary, effect.at);
        add("in doubt", format!("{key}  {summary}  sent {at}"));
    }
    facts
}

fn latency(pause: PauseReport) -> String {
    let PauseReport { signal_ms, drain_ms, checkpoint_ms, total_ms, budget_ms } = pause;
    let budget = Span(std::time::Duration::from_millis(budget_ms));
    format!(
        "{total_ms} ms of {budget}: signal {signal_ms}, drain {drain_ms}, checkpoint {checkpoint_ms}"
    )
}
