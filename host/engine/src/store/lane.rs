//! What an operator can tell a store about a lane, and learn from it.

use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{Act, RunId, StopRequest};

use super::query::LanePause;

#[derive(Clone, Debug)]
pub struct LaneOrder {
    pub lane: String,
    /// The one run that it is for, if not for all.
    pub run: Option<RunId>,
    pub change: LaneChange,
    pub act: Act,
}

#[derive(Clone, Copy, Debug)]
pub enum LaneChange {
    /// Steps that are running in the lane, or have passed checks, get a message with this request.
    Pause(StopRequest),
    Resume,
    Limit(Option<u32>),
}

#[derive(Debug, Default)]
pub struct Lane {
    /// For all runs, and for single runs that are not final.
    pub pauses: Vec<LanePause>,
    pub limit: Option<u32>,
    /// Rounds in flight on live workers.
    pub running: u32,
    /// Steps that it holds.
    pub waiting: u32,
    pub recent_writes: u32,
    /// The time and the summary of the latest of those.
    pub last_write: Option<(Timestamp, String)>,
}
