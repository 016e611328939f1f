//! Runs in lists, and one run in detail.

use stepwell_engine::operator::{EffectReport, ItemsReport, StepReport};
use stepwell_engine::{Report, Summary};
use stepwell_rules::base::text;

use stepwell_rules::run::{Act, EffectStatus};

use super::table::{headed, paragraphs, table};
use super::{Shell, awaited, count, standing, title};

/// Bytes of a value or a message that fit in a table.
const CELL_BYTES: usize = 80;

/// Names a run as it starts.
pub fn introduction(summary: &Summary) -> String {
    let name = summary.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    text::escape(&format!("run {}{name} of {}", summary.id, summary.plan)).into_owned()
}

/// One run of a batch.
pub fn line(summary: &Summary) -> String {
    let message = summary.message.as_deref().and_then(|message| message.lines().next());
    let detail =
        summary.output.as_ref().map(|output| output.as_str()).or(message).unwrap_or_default();
    table("", [[summary.handle.clone(), status(summary), cell(detail)]])
}

pub fn list(summaries: &[Summary]) -> String {
    let row = |summary: &Summary| {
        let used = summary.totals.used;
        [
            summary.handle.clone(),
            summary.plan.clone(),
            status(summary),
            used.rounds.to_string(),
            used.effects.to_string(),
            summary.created_at.to_string(),
        ]
    };
    headed(["RUN", "PLAN", "STATUS", "ROUNDS", "EFFECTS", "CREATED"], summaries.iter().map(row))
}

/// All of a report.
pub fn details(report: &Report, shell: &Shell) -> String {
    let summary = &report.summary;
    let mut about = format!("{}, created {}", introduction(summary), summary.created_at);
    if let Some(worker) = &summary.worker {
        about += &format!(", on worker {}", text::escape(&worker.0));
    }
    if !summary.labels.is_empty() {
        let labels: Vec<_> =
            summary.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        about += &format!("\nlabels: {}", text::escape(&labels.join(", ")));
    }
    let left_out = |shown: usize, all: u64, noun: &str| match all.saturating_sub(shown as u64) {
        0 => String::new(),
        more => format!("\n… and {} more; --full shows all", count(more, noun)),
    };
    let planned = report.steps.iter().filter(|step| step.parent.is_none() && !step.role.is_undo());
    let steps =
        headed(["STEP", "STATUS", "ROUNDS", "FUEL", "DETAIL"], report.steps.iter().map(step_row))
            + &left_out(planned.count(), summary.totals.steps.into(), "step");
    let effects = headed(
        ["EFFECT", "STEP", "STATUS", "ANSWER", "SENDS", "AT", "CALL"],
        report.effects.iter().map(effect_row),
    ) + &left_out(report.effects.len(), summary.totals.used.effects, "effect");
    let history = headed(["WHEN", "WHO", "WHAT", "WHY"], report.history.iter().map(act_row));
    paragraphs([about, steps, effects, history, standing(report, shell)])
}

fn step_row(step: &StepReport) -> [String; 5] {
    let detail = match (&step.output, step.reason) {
        (_, None) if let Some(counts) = step.items => items(counts),
        (Some(output), _) if let Some(run) = &step.reused_from => {
            format!("reused from run {run}: {}", cell(output.as_str()))
        }
        (Some(output), _) => cell(output.as_str()),
        (_, Some(reason)) if step.stops_run() => reason.to_string(),
        (_, Some(reason)) => {
            format!("{reason}: {}", cell(step.message.as_deref().unwrap_or_default()))
        }
        _ => format!("{} {}", awaited(step), cell(step.message.as_deref().unwrap_or_default())),
    };
    [title(step), step.status.to_string(), step.rounds.to_string(), step.fuel.to_string(), detail]
}

/// How many items a step has, and where they stand.
pub fn items(counts: ItemsReport) -> String {
    let ItemsReport { total, pending, under_way, failed, blocked, done, skipped, reused, errors } =
        counts;
    let parts = [
        (done - reused - errors, "done"),
        (reused, "reused"),
        (errors, "with an error"),
        (skipped, "skipped"),
        (failed, "failed"),
        (blocked, "blocked"),
        (under_way, "under way"),
        (pending, "pending"),
    ];
    let parts = parts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("{number} {what}"));
    format!("{}: {}", count(total, "item"), parts.collect::<Vec<_>>().join(", "))
        .trim_end_matches(": ")
        .to_owned()
}

fn effect_row(effect: &EffectReport) -> [String; 7] {
    let unanswered = if effect.status == EffectStatus::Failed { "not sent" } else { "" };
    [
        effect.key.short(),
        effect.step.clone(),
        format!("{}{}", effect.status, if effect.set_aside { " (set aside)" } else { "" }),
        effect.answer.as_deref().unwrap_or(unanswered).to_owned(),
        effect.sends.to_string(),
        effect.at.to_string(),
        effect.summary.clone(),
    ]
}

pub(super) fn act_row(act: &Act) -> [String; 4] {
    [
        act.at.to_string(),
        act.actor.clone(),
        act.action.clone(),
        act.reason.clone().unwrap_or_default(),
    ]
}

fn status(summary: &Summary) -> String {
    let status = match summary.undo {
        Some(undo) => format!("{}, undo {undo}", summary.status),
        None => summary.status.to_string(),
    };
    match (summary.reason, summary.waits_for) {
        (Some(reason), _) => format!("{status} ({reason})"),
        _ if summary.orphaned => format!("{status} (orphaned)"),
        (_, Some(awaited)) => format!("{status} ({awaited})"),
        (None, None) => status,
    }
}

pub(super) fn cell(text: &str) -> String {
    text::clip(text, CELL_BYTES).into_owned()
}
