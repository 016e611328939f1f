//! Where a drill can strike, and with what.

use std::fmt;

use stepwell_rules::run::{Effect, Step};
use stepwell_rules::words;

words! {
    /// What a drill does to a run.
    Fault {
        /// A pause, and then a resume.
        Pause = "pause",
        /// The worker dies, and another takes over.
        Crash = "crash",
        /// The run is cancelled.
        Cancel = "cancel",
        /// The round's timeout passes. At a send, no answer ever comes.
        Timeout = "timeout",
        /// A pause that outlasts the run's leases. It strikes only where the run holds one.
        Expiry = "expiry",
    }
}

words! {
    Event {
        /// A checkpoint that begins a round, and ends none.
        Start = "start",
        Intent = "intent",
        Send = "send",
        Outcome = "outcome",
        Checkpoint = "checkpoint",
    }
}

words! {
    Side {
        Before = "before",
        After = "after",
    }
}

/// A round, or an effect in it, as an operator names it in a case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub step: String,
    pub round: u32,
    pub ordinal: Option<u32>,
}

impl Place {
    pub fn of_round(step: &Step) -> Self {
        Self { step: step.path.clone(), round: step.round, ordinal: None }
    }

    pub fn part(&self) -> Part {
        if self.step.ends_with("/undo") { Part::Undo } else { Part::Steps }
    }

    pub fn is_in_check(&self) -> bool {
        self.step.contains("/check.")
    }

    pub fn of_effect(effect: &Effect) -> Self {
        Self { step: effect.path.clone(), round: effect.id.round, ordinal: Some(effect.id.ordinal) }
    }
}

/// A trial plays one part of a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Steps,
    Undo,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.step, self.round)?;
        self.ordinal.iter().try_for_each(|ordinal| write!(f, ".{ordinal}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Boundary {
    pub place: Place,
    pub event: Event,
    pub side: Side,
}

/// One fault at one boundary. It is written like `crash:after-send:create_pr@0.1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub boundary: Boundary,
    pub fault: Fault,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Boundary { place, event, side } = &self.boundary;
        write!(f, "{}:{side}-{event}:{place}", self.fault)
    }
}
