//! The operator's verbs. They talk to the store alone, so they work when no worker is alive.

mod attend;
mod audit;
pub mod build;
mod doctor;
mod find;
mod inspect;
mod lanes;
mod lint;
mod load;
mod record;
mod replay;
mod report;
mod resolve;
mod resume;
pub mod scaffold;
mod shapes;
mod staged;
mod start;
mod steer;
mod stop;
mod timeline;
mod undo;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::time::Instant;

pub use self::audit::{ListedAct, ListedEffect};
pub use self::doctor::{Diagnosis, PlanHealth, Problem};
pub use self::inspect::{Inspection, inspect};
pub use self::lanes::{LaneReport, LaneStop};
pub use self::load::{LoadedPlan, load_plan};
pub use self::record::{Record, Scene};
pub use self::replay::{Difference, Replay};
pub use self::resume::{ResumeReport, Resumed, WaysOut};
pub use self::shapes::{EffectReport, Report, StepReport, Summary};
pub use self::start::{Order, Started};
pub use self::steer::check_input_hash;
pub use self::timeline::Timeline;
pub use self::undo::{UndoPreview, UndoReport};
use crate::base::Timestamp;
use crate::run::{Act, Change, Drain, Machine, Run, StopRequest};
pub use crate::store::WorkerReport;
use crate::store::{Commit, Store};

/// One operator's hands on one store.
#[derive(Clone)]
pub struct Control {
    pub store: Arc<dyn Store>,
    /// Who is acting, for the record.
    pub actor: String,
    /// Why, for the record.
    pub reason: Option<String>,
}

/// An act that the run's state forbids. This is an answer, not a fault.
#[derive(Debug)]
pub struct Forbidden(pub String);

/// An error that lies in what was asked for, and not with the host.
#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    /// There is no such run, lane or plan.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Invalid(String),
    /// Another run has the name.
    #[error("{0}")]
    Taken(String),
}

/// What comes of an act, unless the store fails.
pub type Verdict<T> = Result<T, Forbidden>;

impl Control {
    fn act(&self, action: impl Into<String>) -> Act {
        let (actor, reason) = (self.actor.clone(), self.reason.clone());
        Act { at: Timestamp::now(), actor, action: action.into(), reason }
    }

    /// Commits changes that were decided on `run`, unless anything but its mail has changed since.
    async fn try_commit(&self, run: &Run, changes: Vec<Change>) -> Result<bool> {
        Ok(self.store.commit(Commit::decided_on(run, changes)).await?.applied)
    }

    /// Posts a letter that was drafted for `run`, unless its owner, request or mail has changed since.
    async fn try_post(&self, run: &Run, changes: Vec<Change>) -> Result<bool> {
        Ok(self.store.commit(Commit::posted_to(run, changes)).await?.applied)
    }

    /// What a run's worker would commit to let go of it, by the same rules: with a lost round
    /// counted, the mail read and a stop carried out, but with no round started.
    async fn stand_in(&self, run: &Run, stop: Option<StopRequest>) -> Result<Vec<Change>> {
        let (snapshot, now) = (self.store.snapshot(run.id).await?, Timestamp::now());
        // One that is left over from another process has no budget here.
        let left_over =
            snapshot.run.request.map(|request| request.starting_at(Timestamp::steady()));
        let drain = stop.or(left_over).map(|request| Drain::new(request, Timestamp::steady()));
        let mut machine = Machine::new(snapshot, now);
        stop.into_iter().for_each(|request| machine.stop(request.goal));
        let mut changes = machine.checkpoint().changes;
        changes.extend(
            machine.release(now, drain.and_then(|drain| drain.report(Timestamp::steady()))),
        );
        Ok(changes)
    }

    async fn has_live_owner(&self, run: &Run) -> Result<bool> {
        match &run.worker {
            Some(worker) => self.store.is_alive(worker).await,
            None => Ok(false),
        }
    }
}

/// Does some work for each item, many at once so that their commits are grouped. Gives the results
/// in order.
async fn each<T, R, F>(items: Vec<T>, work: impl Fn(T) -> F) -> Result<Vec<R>>
where
    F: Future<Output = Result<R>>,
{
    const AT_ONCE: usize = 256;

    let (mut items, mut results) = (items.into_iter(), Vec::new());
    let mut under_way: FuturesOrdered<_> = items.by_ref().take(AT_ONCE).map(&work).collect();
    while let Some(result) = under_way.next().await {
        results.push(result?);
        under_way.extend(items.next().map(&work));
    }
    Ok(results)
}

/// Paces a loop that watches the store: keenly at first, and less so as the wait grows.
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    fn nap(&self) -> Duration {
        (self.0.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(100))
    }

    pub async fn wait(&self) {
        tokio::time::sleep(self.nap()).await;
    }
}
