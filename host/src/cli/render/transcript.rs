//! An agent's conversation.

use stepwell_engine::operator::{Conversation, InnerCall, Turn, TurnCall};
use stepwell_rules::base::text;
use stepwell_rules::run::{Awaited, StepStatus};

use super::count;

pub fn conversation(
    Conversation { step, model, system, task, is_continued, earlier_turns, turns }: &Conversation,
) -> String {
    let tokens = turns.iter().fold(0, |sum: u64, turn| {
        sum.saturating_add(turn.input_tokens).saturating_add(turn.output_tokens)
    });
    let continued = if *is_continued { ", after an earlier conversation" } else { "" };
    let heading = format!(
        "{step}: {model}, {}, {}{continued}",
        count(turns.len() as u64, "turn"),
        count(tokens, "token")
    );
    let mut lines = vec![text::escape(&heading).into_owned()];
    lines.extend(system.iter().map(|system| said(2, "system", system)));
    lines.push(said(2, "task", task));
    lines
        .extend((*earlier_turns > 0).then(|| {
            format!("\n--full has {}.", count(u64::from(*earlier_turns), "earlier turn"))
        }));
    lines.extend(turns.iter().flat_map(turn));
    lines.join("\n")
}

fn turn(
    Turn { number, at, reasoning, text, input_tokens, output_tokens, calls, notes }: &Turn,
) -> Vec<String> {
    let mut lines =
        vec![format!("\nturn {number} at {at}: {input_tokens} tokens in, {output_tokens} out")];
    let texts = [("thinks", reasoning), ("says", text)]
        .into_iter()
        .filter(|(_, text)| !text.trim().is_empty());
    lines.extend(texts.map(|(label, text)| said(2, label, text)));
    lines.extend(calls.iter().flat_map(call));
    lines.extend(notes.iter().map(|note| said(2, "note", note)));
    lines
}

fn call(
    TurnCall { tool, arguments, step, status, waits_for, result, calls, earlier_calls, .. }: &TurnCall,
) -> Vec<String> {
    let inner = |InnerCall { tool, step, input, status, waits_for, result }: &InnerCall| {
        let asked = format!("{tool} {}", input.as_deref().unwrap_or_default());
        [said(6, "calls", &asked), outcome(6, step, *status, *waits_for, result.as_deref())]
    };
    let between = if arguments.trim().contains('\n') { '\n' } else { ' ' };
    let mut lines = vec![said(2, "calls", &format!("{tool}{between}{arguments}"))];
    lines
        .extend((*earlier_calls > 0).then(|| {
            format!("      --full has {}.", count(*earlier_calls as u64, "earlier call"))
        }));
    lines.extend(calls.iter().flat_map(inner));
    lines.push(match step.as_ref().zip(*status) {
        Some((step, status)) => outcome(2, step, status, *waits_for, result.as_deref()),
        None => said(2, "note", "this call was not made"),
    });
    lines
}

fn outcome(
    indent: usize,
    step: &str,
    status: StepStatus,
    waits_for: Option<Awaited>,
    result: Option<&str>,
) -> String {
    match (status, waits_for, result) {
        (StepStatus::Done, _, result) => said(indent, "gets", result.unwrap_or_default()),
        (_, Some(awaited), _) => said(indent, "waits", &format!("for {awaited}, as {step}")),
        (status, None, result) => said(indent, status.as_str(), result.unwrap_or(step)),
    }
}

/// Every line of the text is indented past its label, so that none can pass for a part of the transcript.
fn said(indent: usize, label: &str, text: &str) -> String {
    const LABEL: usize = 9;
    let lines: Vec<_> = text.trim().lines().map(text::escape).collect();
    format!(
        "{:indent$}{label:LABEL$} {}",
        "",
        lines.join(&format!("\n{:1$}", "", indent + LABEL + 1))
    )
}
