//! Steps that wait for word from outside, and the commands that give it.

use stepwell_engine::operator::StepReport;
use stepwell_rules::base::{Json, text};
use stepwell_rules::run::Awaited;

use super::{Shell, table};

/// Bytes of an input that are shown for approval. `show --json` has all of it.
const INPUT_BYTES: usize = 4096;

/// A step's path, and its tool if it is a call. It is not escaped.
pub fn title(StepReport { path, tool, .. }: &StepReport) -> String {
    tool.as_ref()
        .filter(|tool| *tool != path)
        .map_or(path.clone(), |tool| format!("{path} ({tool})"))
}

/// What follows "waiting". It is not escaped.
pub fn awaited(step: &StepReport) -> String {
    let until = step.wake_at.map(|time| format!("until {time}")).unwrap_or_default();
    match step.waits_for {
        Some(Awaited::Approval) => format!("for approval {until}").trim_end().to_owned(),
        Some(Awaited::Confirm) => "for its `confirm`".to_owned(),
        Some(Awaited::Lane) => format!("for its lane {}", step.lane),
        Some(Awaited::Checks) => "for its checks".to_owned(),
        Some(Awaited::Items) => "for its items".to_owned(),
        Some(Awaited::Rate) => format!("for the rate of its grant, {until}"),
        Some(Awaited::Calls) => "for its tool calls".to_owned(),
        Some(Awaited::Once) => match &step.waits_for_run {
            Some(run) => format!("for the same call in run {run}"),
            None => "for its `once` value".to_owned(),
        },
        Some(Awaited::Signal) => {
            format!("for the signal {} {until}", step.signals.join(" or ")).trim_end().to_owned()
        }
        Some(Awaited::Timer | Awaited::Operator) | None => until,
    }
}

/// The input that an approval is for. It is not escaped.
pub(super) fn input(step: &StepReport) -> String {
    let input = step.input.as_ref().map_or("null", Json::as_str);
    let cut = if input.len() > INPUT_BYTES { " (cut; `show --json` has all of it)" } else { "" };
    format!("{}{cut}", text::clip(input, INPUT_BYTES))
}

/// What to show under a step that has begun to wait, if anything.
pub fn wait_advice(step: &StepReport, run: &str, shell: &Shell) -> Option<String> {
    let input = table("  ", step.input_hash.map(|_| ["input".to_owned(), input(step)]));
    let advice = format!("{input}\n{}", shell.choices(&step.choices(run)));
    Some(advice.trim_matches('\n').to_owned()).filter(|advice| !advice.is_empty())
}
