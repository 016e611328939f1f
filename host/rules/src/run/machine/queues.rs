//! The active steps, sorted by what comes next for them.

use std::collections::{BTreeSet, VecDeque};

use crate::base::Timestamp;
use crate::run::{Awaited, Step, StepStatus};

/// A place in the queue of steps that could start a round now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ready {
    /// The step at this position of the plan, which has no record yet.
    Begin(usize),
    /// The step with this number.
    Continue(u32),
    /// The step with this number, which has `each`.
    Feed(u32),
}

#[derive(Default)]
pub struct Queues {
    pub ready: VecDeque<Ready>,
    timers: BTreeSet<(Timestamp, u32)>,
    waiting: BTreeSet<(Awaited, u32)>,
    /// The steps that `ready` has a [`Ready::Feed`] for.
    fed: BTreeSet<u32>,
    /// In the order in which they failed or were blocked.
    in_trouble: Vec<u32>,
}

impl Queues {
    pub fn add(&mut self, step: &Step) {
        let number = step.number;
        match step.status {
            StepStatus::Pending | StepStatus::Queued | StepStatus::Paused => {
                self.ready.push_back(Ready::Continue(number));
            }
            StepStatus::Waiting => {
                self.timers.extend(step.wake_at.map(|time| (time, number)));
                self.waiting.extend(step.awaits().map(|awaited| (awaited, number)));
            }
            StepStatus::Failed | StepStatus::Blocked => self.in_trouble.push(number),
            StepStatus::Running
            | StepStatus::Done
            | StepStatus::Skipped
            | StepStatus::Cancelled
            | StepStatus::Withdrawn => {}
        }
    }

    /// Quick for a step that waits. Others leave their queues early only by an operator's act.
    pub fn remove(&mut self, step: &Step) {
        let number = step.number;
        if let Some(awaited) = step.awaits() {
            self.timers.remove(&(step.wake_at.unwrap_or_default(), number));
            self.waiting.remove(&(awaited, number));
        } else {
            self.ready.retain(|next| *next != Ready::Continue(number));
            self.in_trouble.retain(|other| *other != number);
        }
    }

    /// Removes many steps at the cost of one.
    pub fn forget(&mut self, numbers: &BTreeSet<u32>) {
        self.ready
            .retain(|next| !matches!(next, Ready::Continue(number) if numbers.contains(number)));
        self.timers.retain(|(_, number)| !numbers.contains(number));
        self.waiting.retain(|(_, number)| !numbers.contains(number));
        self.in_trouble.retain(|number| !numbers.contains(number));
    }

    pub(crate) fn next_ready(&mut self) -> Option<Ready> {
        self.ready.pop_front().inspect(|next| {
            if let Ready::Feed(number) = next {
                self.fed.remove(number);
            }
        })
    }

    pub fn feed(&mut self, number: u32) {
        self.ready.extend(self.fed.insert(number).then_some(Ready::Feed(number)));
    }

    /// Stops the run for steps whose trouble was put off, unless it has stopped already.
    pub(crate) fn halt_for(&mut self, numbers: impl Iterator<Item = u32>) {
        if self.in_trouble.is_empty() {
            self.in_trouble.extend(numbers);
        }
    }

    /// Moves the latest arrival in the ready queue to its front.
    pub fn hurry(&mut self, number: u32) {
        if self.ready.back() == Some(&Ready::Continue(number)) {
            self.ready.rotate_right(1);
        }
    }

    pub fn next_timer(&self) -> Option<(Timestamp, u32)> {
        self.timers.first().copied()
    }

    /// Of all that steps are waiting for, what needs an operator most.
    pub fn awaited(&self) -> Option<Awaited> {
        self.waiting.first().map(|(awaited, _)| *awaited)
    }

    pub(crate) fn waiting_for(&self, awaited: Awaited) -> Vec<u32> {
        self.waiting.range((awaited, 0)..=(awaited, u32::MAX)).map(|(_, number)| *number).collect()
    }

    pub(crate) fn first_in_trouble(&self) -> Option<u32> {
        self.in_trouble.first().copied()
    }
}
