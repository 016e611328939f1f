//! The rules of lanes. Lanes span runs and workers, so a store applies these as it commits.

use super::{Step, StepStatus, Wait};
use crate::words;

/// What operators have decided about a lane, as it bears on one run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LaneRule {
    pub is_paused: bool,
    /// On the rounds in flight, across all runs.
    pub limit: Option<u32>,
}

impl LaneRule {
    /// How many more rounds may begin.
    pub fn room(self, in_flight: u32) -> u32 {
        match self.limit {
            _ if self.is_paused => 0,
            Some(limit) => limit.saturating_sub(in_flight),
            None => u32::MAX,
        }
    }

    /// The same, if it does not depend on how many are in flight.
    pub fn fixed_room(self) -> Option<u32> {
        (self.is_paused || self.limit.is_none()).then(|| self.room(0))
    }
}

words! {
    /// What a step is to its lane. Most steps are nothing to it, and cost it nothing.
    LaneState {
        /// It has a round in flight.
        Running = "running",
        /// It waits for room.
        Held = "held",
        /// It was held, and has been sent word that there is room.
        Called = "called",
        /// It is between rounds, and must run its checks again if the lane is paused.
        Cleared = "cleared",
    }
}

impl Step {
    pub fn lane_state(&self) -> Option<LaneState> {
        match self.status {
            StepStatus::Running => Some(LaneState::Running),
            StepStatus::Waiting if self.wait == Some(Wait::Lane) => Some(LaneState::Held),
            StepStatus::Waiting | StepStatus::Queued if self.clearance.is_perishable() => {
                Some(LaneState::Cleared)
            }
            _ => None,
        }
    }

    /// Puts the step in a lane. If another was holding it, that is over.
    pub(super) fn move_to(&mut self, lane: &str) {
        if self.lane != lane && self.lane_state() == Some(LaneState::Held) {
            self.set_status(StepStatus::Queued);
        }
        lane.clone_into(&mut self.lane);
    }

    /// What becomes of a step whose lane has no room for the attempt that it was to make.
    #[must_use]
    pub fn held(mut self, is_first: bool) -> Self {
        self.withdraw(is_first);
        self.wait_for(Wait::Lane);
        self.clearance.lapse();
        self
    }
}
