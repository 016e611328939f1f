//! A guest's only way out.

use std::sync::Arc;

use anyhow::Result;
use stepwell_rules::effect::{Answer, Request};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Attempt, Ending, Hold, Level, Reason, Trouble};

/// Serves one attempt. Every request of its guest comes through here.
// The one caller knows the gate's type, and so that its futures are `Send`.
#[allow(async_fn_in_trait)]
pub trait Gate {
    /// The plan that the round runs under.
    fn plan(&self) -> &Arc<Plan>;

    /// Answers a request. The future must be driven to its end, which the gate bounds itself.
    async fn call(&mut self, request: Request) -> Result<Answer, Halt>;

    /// The same for HTTP requests that are sent together. Their answers are in their order.
    async fn call_all(&mut self, requests: Vec<Request>) -> Result<Vec<Answer>, Halt>;

    /// Notes a lease, or with no `hold` its release. Either is saved with the run's next commit.
    async fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<(), Halt>;

    /// Adds a line to the step's log.
    fn log(&mut self, level: Level, message: &str);

    /// Commits the reads and log lines so far, so that a long round can be watched.
    async fn flush(&mut self) -> Result<()>;

    /// Runs the guest's work, unless a stop or the round's timeout cuts it.
    async fn until_cut<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt>;

    /// The guest has returned. This is `ending`, unless the guest has diverged from its ledger.
    fn returned(&mut self, ending: Ending) -> Ending;

    /// Ends the attempt, and hands over what the checkpoint must store.
    fn close(self, ending: Ending) -> Attempt;
}

/// Why the guest must not go on.
#[derive(Debug)]
pub enum Halt {
    /// The attempt is over, like this.
    End(Ending),
    /// The store failed, or the run has changed hands. Nothing more can be recorded.
    Fault(anyhow::Error),
}

impl Halt {
    pub fn blocked(reason: Reason, message: impl AsRef<str>) -> Self {
        Trouble::new(reason, message).into()
    }
}

impl From<Trouble> for Halt {
    fn from(trouble: Trouble) -> Self {
        Self::End(Ending::Stopped(trouble))
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(error)
    }
}
