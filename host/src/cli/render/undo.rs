//! What an undo runs, and lists of writes.

use stepwell_engine::Report;
use stepwell_engine::operator::{EffectReport, UndoPreview};
use stepwell_rules::base::Json;

use super::run::cell;
use super::standing::doubt_rows;
use super::table::{headed, table};
use super::{Shell, count};

/// A list of writes shows this many of its latest.
const WRITES: usize = 100;

pub fn undo(UndoPreview { undo_steps, writes_without_undo }: &UndoPreview) -> String {
    let rows = undo_steps.iter().map(|step| {
        let input = step.input.as_ref().map_or("(a reference is missing)", Json::as_str);
        [
            step.path.clone(),
            step.uses.clone(),
            step.status.to_string(),
            step.items.map_or_else(
                || cell(input),
                |items| format!("one for each of {}", count(items as u64, "item")),
            ),
        ]
    });
    let steps = match undo_steps.len() {
        0 => "No step that started has an undo.".to_owned(),
        _ => headed(["UNDO", "USES", "STATUS", "INPUT"], rows),
    };
    let partial = undo_steps.iter().filter(|step| step.is_partial && step.items.is_none()).map(|step| {
        let id = &step.of;
        format!("\n{id} did not finish, so its undo sees null for its output, and only its last checkpoint.")
    });
    let steps = steps + &partial.collect::<String>();
    match writes_without_undo.len() {
        0 => steps,
        _ => format!("{steps}\n\nThese writes have no undo:\n{}", writes(writes_without_undo)),
    }
}

/// How a dry run ends.
pub fn dry_run(report: &Report, shell: &Shell) -> String {
    let command = |verb| [shell.command(verb, &report.summary.handle, "")];
    let cancel = (!report.summary.status.is_final()).then(|| command("cancel"));
    let doubts = match table("  ", doubt_rows(report)) {
        rows if rows.is_empty() => rows,
        rows => format!("These may or may not have happened, and no undo can tell:\n{rows}\n\n"),
    };
    let commands = table("  ", cancel.into_iter().chain([command("undo")]));
    format!("{doubts}Nothing was changed. To undo:\n{commands}")
}

pub fn writes(writes: &[EffectReport]) -> String {
    let (earlier, latest) = writes.split_at(writes.len().saturating_sub(WRITES));
    let row = |write: &EffectReport| {
        let answer = write.answer.clone().unwrap_or_else(|| write.status.to_string());
        [write.key.short(), write.step.clone(), answer, write.summary.clone()]
    };
    let listed = table("  ", latest.iter().map(row));
    match earlier.len() {
        0 => listed,
        more => format!(
            "{listed}\n  … and {}; `effects --run RUN --writes` lists them",
            count(more as u64, "earlier write")
        ),
    }
}
