//! Exit codes.

use stepwell_rules::run::Status;

pub const HELP: &str = "\
Exit codes of run, resume and wait: 0 done, 1 failed, 3 paused, 4 cancelled, 5 blocked.
Other commands exit 0, or 1 if the run's state forbids them or they find a fault.
2 is bad input or an error of the host.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Ok = 0,
    /// The run failed, its state forbids the act, or a fault was found.
    Refused = 1,
    Error = 2,
    Paused = 3,
    Cancelled = 4,
    Blocked = 5,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Failed => Self::Refused,
            Status::Paused => Self::Paused,
            Status::Cancelled => Self::Cancelled,
            Status::Blocked => Self::Blocked,
            Status::Done => Self::Ok,
            // The run was detached, and is on its way.
            Status::Queued
            | Status::Running
            | Status::Waiting
            | Status::Pausing
            | Status::Cancelling => Self::Ok,
        }
    }
}
