//! What operators have said about the writes that a step's grants hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Delay, DelayCause, Step, StepStatus, Wait};
use crate::base::{Digest, Timestamp};

/// One request under one key, and no other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldWrite {
    pub key: Digest,
    /// A hash of the request and its grant.
    #[serde(rename = "input_hash")]
    pub seal: Digest,
}

/// It counts until its round ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub write: HeldWrite,
    /// What the step is told, unless the write is approved.
    pub denial: Option<String>,
}

impl Delay {
    fn held_write(&self) -> Option<HeldWrite> {
        if let DelayCause::Approval(write) = self.cause { Some(write) } else { None }
    }
}

impl Step {
    /// The writes that still wait for a decision, each with the time at which it counts as denied.
    pub fn held_writes(&self) -> impl Iterator<Item = (HeldWrite, Option<Timestamp>)> {
        let is_current =
            !self.is_over() && !self.status.is_trouble() && self.status != StepStatus::Cancelled;
        let held = self.delays.iter().filter(move |_| is_current).filter_map(|delay| {
            Some((delay.held_write()?, Some(delay.until).filter(|&until| until < Timestamp::LAST)))
        });
        held.filter(|(write, _)| !self.has_decision_on(*write))
    }

    pub fn has_decision_on(&self, write: HeldWrite) -> bool {
        self.decisions.iter().any(|decision| decision.write == write)
    }

    /// Has a step whose round is parked wait for decisions, if that is what it needs.
    pub(super) fn await_decisions(&mut self) {
        let held: Vec<_> = self.delays.iter().filter_map(Delay::held_write).collect();
        // One may have come during the attempt.
        if held.iter().any(|&write| self.has_decision_on(write)) {
            self.set_status(StepStatus::Queued);
        } else if !held.is_empty() && self.status == StepStatus::Waiting {
            self.wait_for(Wait::Writes);
            self.wake_at.take_if(|at| *at == Timestamp::LAST);
        }
    }

    /// Gives another turn to a step that waits on a write, since that may have changed.
    pub(super) fn reconsider_writes(&mut self) {
        if matches!(self.wait, Some(Wait::Writes | Wait::Confirm { .. }))
            && self.status == StepStatus::Waiting
        {
            self.set_status(StepStatus::Queued);
        }
    }
}
