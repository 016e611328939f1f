//! Which of a plan's steps may run, given those that have finished. Steps are known here by their
//! position in the plan.

use std::collections::HashMap;
use std::mem;

use super::Step;
use crate::plan::{self, Plan};

/// A finished step lets others pass only once all that it needs have passed too. So a step that is
/// skipped early, or one that is run again, still holds back all that comes after it.
pub struct Agenda {
    positions: HashMap<String, usize>,
    items: Vec<Item>,
    unfinished: usize,
}

struct Item {
    dependents: Vec<usize>,
    /// How many of the steps that it needs have not passed.
    unmet: usize,
    /// Its number, once it has a record.
    number: Option<u32>,
    is_finished: bool,
}

impl Agenda {
    pub fn new(plan: &Plan, begun: &[Step]) -> Self {
        let item = |(planned, dependents): (&plan::StepPlan, _)| Item {
            dependents,
            unmet: planned.needs.len(),
            number: None,
            is_finished: false,
        };
        let mut agenda = Self {
            positions: plan
                .steps
                .iter()
                .enumerate()
                .map(|(at, step)| (step.id.clone(), at))
                .collect(),
            items: plan.steps.iter().zip(plan::dependents(&plan.steps)).map(item).collect(),
            unfinished: plan.steps.len(),
        };
        for step in begun {
            let Some(position) = agenda.position(&step.path) else { continue };
            agenda.begin(position, step.number);
            if step.status.is_finished() {
                agenda.finish(position);
            }
        }
        agenda
    }

    pub fn position(&self, path: &str) -> Option<usize> {
        self.positions.get(path).copied()
    }

    pub fn number(&self, position: usize) -> Option<u32> {
        self.items[position].number
    }

    pub fn is_complete(&self) -> bool {
        self.unfinished == 0
    }

    /// Whether a step is unfinished, and waits for no other.
    pub fn is_due(&self, position: usize) -> bool {
        let item = &self.items[position];
        item.unmet == 0 && !item.is_finished
    }

    /// The steps that are due and have no record.
    pub(crate) fn due_to_begin(&self) -> impl Iterator<Item = usize> {
        (0..self.items.len()).filter(|&at| self.is_due(at) && self.number(at).is_none())
    }

    pub fn begin(&mut self, position: usize, number: u32) {
        self.items[position].number = Some(number);
    }

    /// Notes that a step has finished, and gives those that are due because of it.
    pub fn finish(&mut self, position: usize) -> Vec<usize> {
        self.items[position].is_finished = true;
        self.unfinished -= 1;
        let (mut due, mut passing) = (Vec::new(), Vec::new());
        passing.extend((self.items[position].unmet == 0).then_some(position));
        while let Some(passed) = passing.pop() {
            for dependent in mem::take(&mut self.items[passed].dependents) {
                let item = &mut self.items[dependent];
                item.unmet -= 1;
                if item.unmet == 0 {
                    if item.is_finished { &mut passing } else { &mut due }.push(dependent);
                }
            }
        }
        due
    }
}
