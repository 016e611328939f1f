//! A store with something in between that can watch its callers, and hold them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;

use super::{
    Backlog, Commit, Detail, Drilled, EffectFilter, Lane, LaneEffect, LaneOrder, Listed, Location,
    Mark, NewRun, Presence, Pruned, Reading, Receipt, RunFilter, Store, WorkerReport,
};
use crate::base::{Digest, Timestamp};
use crate::plan::Plan;
use crate::run::{
    Act, Effect, Letter, LogLine, Round, Run, RunId, Snapshot, Status, Step, WorkerId,
};

#[async_trait]
pub trait Tap: Send + Sync {
    /// Comes before every call.
    async fn enter(&self) {}

    /// Takes a commit to the store, or does not.
    async fn commit(&self, store: &dyn Store, commit: Commit) -> Result<Receipt>;
}

pub struct Tapped {
    pub store: Arc<dyn Store>,
    pub tap: Arc<dyn Tap>,
}

macro_rules! pass_on {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        #[async_trait]
        impl Store for Tapped {
            fn location(&self) -> &Location {
                self.store.location()
            }

            async fn commit(&self, commit: Commit) -> Result<Receipt> {
                self.tap.enter().await;
                self.tap.commit(&*self.store, commit).await
            }

            $(async fn $method(&self, $($argument: $type),*) -> Result<$result> {
                self.tap.enter().await;
                self.store.$method($($argument),*).await
            })+
        }
    };
}

pass_on! {
    create(plan: Arc<Plan>, plugins: Vec<(Digest, Bytes)>, runs: Vec<NewRun>) -> bool;
    claim(worker: &WorkerId, limit: usize, now: Timestamp) -> Vec<(RunId, u64)>;
    enlist() -> Box<dyn Presence>;
    is_alive(worker: &WorkerId) -> bool;
    may_wake(worker: &WorkerId) -> bool;
    withdraw_sender(id: RunId, worker: &WorkerId) -> ();
    add_claimer(worker: &WorkerId) -> ();
    has_claimer() -> bool;
    workers() -> Vec<WorkerReport>;
    next_due() -> Option<Timestamp>;
    notices(worker: &WorkerId) -> Vec<(RunId, Mark)>;
    mail(id: RunId, after: u64) -> Vec<(u64, Letter)>;
    backlog(id: RunId, letter_id: Option<String>) -> Backlog;
    order_lane(order: LaneOrder) -> ();
    unstall_lanes() -> ();
    lanes(writes_since: Timestamp) -> BTreeMap<String, Lane>;
    runs(filter: RunFilter, limit: usize) -> Vec<Run>;
    census() -> Vec<(Status, u64)>;
    run(id: RunId) -> Run;
    snapshot(id: RunId) -> Snapshot;
    detail(id: RunId, latest: usize) -> Detail;
    ledger(id: RunId, step: u32, round: u32) -> Vec<Effect>;
    unsettled(target: &str) -> Vec<(RunId, Effect)>;
    meters(id: RunId, now: Timestamp) -> BTreeMap<String, Reading>;
    logs(id: RunId, after: u64, limit: usize) -> Vec<(u64, LogLine)>;
    plugin(hash: Digest) -> Bytes;
    effects(filter: EffectFilter, limit: usize) -> Vec<Listed<LaneEffect>>;
    acts(run: Option<RunId>, limit: usize) -> Vec<Listed<Act>>;
    plan(hash: Digest) -> Arc<Plan>;
    steps(id: RunId, from: u32, limit: usize) -> Vec<Step>;
    rounds(id: RunId, step: u32, from: u32, limit: usize) -> Vec<Round>;
    note_drill(plan: String, hash: Digest, drilled: Drilled) -> ();
    drills() -> BTreeMap<String, Option<Drilled>>;
    damage() -> Vec<String>;
    prune(ended_before: Timestamp, act: Act) -> Pruned;
}
