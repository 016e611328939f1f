//! Where a step with `each` stands. Only its items that are under way have to be in memory.

use serde::{Deserialize, Serialize};

use super::{Role, Step, StepStatus};
use crate::base::Json;
use crate::base::json::Part;
use crate::plan::{Task, TaskId};
use crate::syntax::reference::Root;

/// How far a step has come through the array that is its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// No item has a lower number, but for those from before a restart.
    pub first_number: u32,
    /// The byte at which the next item starts.
    pub offset: usize,
    /// Of the outputs of the items that have ended, with a comma after each.
    pub output_bytes: u64,
    pub counts: ItemCounts,
}

/// The items of a step with `each`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemCounts {
    pub total: u32,
    /// Those that have a record, ended or not.
    pub begun: u32,
    pub done: u32,
    pub skipped: u32,
    /// Of those that are done, how many have the result that `once` had kept.
    pub reused: u32,
    /// Of those that are done, how many have failed, which `optional` allows.
    pub errors: u32,
}

/// Finds the items of one step in a store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Items {
    pub parent: u32,
    pub first_number: u32,
    /// Of the array of their outputs.
    pub bytes: u64,
}

/// One entry in the input of the undo of a step with `each`.
#[derive(Debug, Serialize, Deserialize)]
pub struct UndoneItem {
    /// The item's path.
    pub of: String,
    pub index: u32,
    pub item: Json,
    pub output: Json,
    pub state: Json,
}

impl UndoneItem {
    pub(super) fn read(entry: Part<'_>) -> Option<Self> {
        serde_json::from_str(entry.as_str()).ok()
    }

    /// What its undo needs of an item, unless that has never started. `array` is its step's.
    pub fn of(item: Step, array: &Json, undo: &Task) -> Option<Self> {
        let Role::Item { index, span, .. } = &item.role else { return None };
        let roots: Vec<_> = undo.with.references().into_iter().map(|it| &it.root).collect();
        let if_used = |root: Root, value: Option<Json>| {
            value.filter(|_| roots.contains(&&root)).unwrap_or_else(Json::null)
        };
        let TaskId::Step(id) = item.task_id() else { return None };
        item.has_started().then(|| Self {
            of: item.path.clone(),
            index: *index,
            item: if_used(Root::Item, Some(array.item_at(span.clone()).into())),
            output: if_used(Root::Step(id.to_owned()), item.output.clone()),
            state: if_used(Root::State, item.state.clone()),
        })
    }
}

impl Cursor {
    pub(super) fn new(array: &Json, first_number: u32) -> Self {
        let counts =
            ItemCounts { total: array.item_spans(1).count() as u32, ..ItemCounts::default() };
        Self { first_number, offset: 1, output_bytes: 0, counts }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.counts.begun == self.counts.total
    }

    /// Takes in an item that has ended.
    pub(super) fn count(&mut self, item: &Step) {
        self.output_bytes += item.output.as_ref().map_or("null", Json::as_str).len() as u64 + 1;
        let (counts, is_done) = (&mut self.counts, item.status == StepStatus::Done);
        counts.done += u32::from(is_done);
        counts.skipped += u32::from(!is_done);
        counts.reused += u32::from(is_done && item.reused_from().is_some());
        counts.errors +=
            u32::from(is_done && item.trouble.is_some() && item.reused_from().is_none());
    }
}

impl Step {
    /// Where its items are, if it has `each` and has begun.
    pub fn items(&self) -> Option<Items> {
        let Cursor { first_number, output_bytes, .. } = self.cursor?;
        Some(Items { parent: self.number, first_number, bytes: output_bytes.max(1) + 1 })
    }
}
