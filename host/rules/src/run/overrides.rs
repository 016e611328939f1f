//! Limits that an operator has given to `resume`. They hold for the rest of the run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::plan::{Budget, Limits};

/// What one `resume` asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct NewLimits {
    pub fuel: Option<u64>,
    pub memory: Option<u64>,
    pub timeout: Option<Duration>,
    pub budget: Budget,
}

/// What all of a run's resumes have asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    fuel: Option<Override<u64>>,
    memory: Option<Override<u64>>,
    timeout: Option<Override<Duration>>,
    pub budget: Budget,
}

/// Exact for the steps that had begun, and a floor for later ones: what rescues one step must not
/// starve another that the plan gives more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Override<T> {
    amount: T,
    /// How many steps had begun.
    begun: u32,
}

impl Overrides {
    pub(super) fn with(self, new: NewLimits, begun: u32) -> Self {
        Self {
            fuel: new.fuel.map(|amount| Override { amount, begun }).or(self.fuel),
            memory: new.memory.map(|amount| Override { amount, begun }).or(self.memory),
            timeout: new.timeout.map(|amount| Override { amount, begun }).or(self.timeout),
            budget: new.budget.or(self.budget),
        }
    }

    /// The limits of the step with this number, to which the plan gives `planned`.
    pub fn apply(&self, step: u32, planned: Limits) -> Limits {
        fn choose<T: Ord>(given: Option<Override<T>>, step: u32, planned: T) -> T {
            match given {
                Some(Override { amount, begun }) if step < begun => amount,
                Some(Override { amount, .. }) => amount.max(planned),
                None => planned,
            }
        }
        Limits {
            fuel: choose(self.fuel, step, planned.fuel),
            memory: choose(self.memory, step, planned.memory),
            timeout: choose(self.timeout, step, planned.timeout),
            ..planned
        }
    }
}
