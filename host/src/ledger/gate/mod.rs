//! The gate of one attempt: every request of its guest comes through here, one at a time.

mod live;
mod replay;

use std::sync::Arc;

use anyhow::Result;

pub use self::live::LiveGate;
pub use self::replay::ReplayGate;
use super::call::{Call, Refusal};
use super::{Halt, Permits, Request};
use crate::plan::Plan;
use crate::run::{Answer, Attempt, Ending, ErrorCode, Hold, Launch, Level};

pub trait Gate {
    /// The plan that the round runs under.
    fn plan(&self) -> &Arc<Plan>;

    /// Answers a request. The future must be driven to its end, which the leash bounds.
    async fn call(&mut self, request: Request) -> Result<Answer, Halt>;

    /// Notes a lease, or with no `hold` its release. Either is saved with the run's next commit.
    fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<(), Halt>;

    /// Adds a line to the step's log.
    fn log(&mut self, level: Level, message: &str);

    /// Commits the reads and log lines so far, so that a long round can be watched.
    async fn flush(&mut self) -> Result<()>;

    /// The guest has returned. This is `ending`, unless the guest has diverged from its ledger.
    fn returned(&mut self, ending: Ending) -> Ending;

    /// Ends the attempt, and hands over what the checkpoint must store.
    fn close(self, ending: Ending) -> Attempt;
}

fn permit(plan: &Plan, launch: &Launch, request: Request) -> Result<Call, Refusal> {
    let call = Permits { plan, held: &launch.task.grants }.permit(request)?;
    if call.is_write() && launch.step.role().is_check() {
        let message = format!("a check may only read, and `{}` is a write", call.summary());
        return Err(Refusal::new(ErrorCode::Denied, message));
    }
    Ok(call)
}
