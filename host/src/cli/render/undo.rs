//! What an undo runs, and lists of writes.

use super::run::cell;
use super::{count, headed, table};
use crate::base::Json;
use crate::control::{EffectReport, UndoPreview};

/// A list of writes shows this many of its latest.
const WRITES: usize = 100;

pub fn undo(UndoPreview { undo_steps, writes_without_undo }: &UndoPreview) -> String {
    let rows = undo_steps.iter().map(|step| {
        let input = step.input.as_ref().map_or("(a reference is missing)", Json::as_str);
        [step.path.clone(), step.uses.clone(), step.status.to_string(), cell(input)]
    });
    let steps = match undo_steps.len() {
        0 => "No step that started has an undo.".to_owned(),
        _ => headed(["UNDO", "USES", "STATUS", "INPUT"], rows),
    };
    match writes_without_undo.len() {
        0 => steps,
        _ => format!("{steps}\n\nThese writes have no undo:\n{}", writes(writes_without_undo)),
    }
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
