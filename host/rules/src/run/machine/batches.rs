//! The tool calls that are under way, by the round that waits for them.

use std::collections::HashMap;
use std::ops::Range;

use crate::run::{CallResult, Step, Wait};

#[derive(Default)]
pub(super) struct Calls {
    /// By the number of the step that waits for them.
    pub batches: HashMap<u32, Batch>,
    /// The number of each call that has not ended, by its path.
    pub numbers: HashMap<String, u32>,
}

/// The calls of one round.
pub(super) struct Batch {
    pub numbers: Range<u32>,
    pub results: Vec<Option<CallResult>>,
    pub missing: usize,
    pub bytes: usize,
}

impl Calls {
    /// Keeps up with a step that is active.
    pub fn follow(&mut self, step: &Step) {
        if step.caller().is_some() && !self.numbers.contains_key(&step.path) {
            self.numbers.insert(step.path.clone(), step.number);
        }
        if let Some(Wait::Calls(numbers)) = &step.wait {
            let batch = || {
                let (numbers, missing) = (numbers.clone(), numbers.len());
                Batch { numbers, results: vec![None; missing], missing, bytes: 0 }
            };
            self.batches.entry(step.number).or_insert_with(batch);
        }
    }
}
