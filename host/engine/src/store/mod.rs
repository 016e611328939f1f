//! Where runs are kept. A store holds no rules: it applies [`Commit`]s under a [`Guard`].

mod address;
mod commit;
mod lane;
mod location;
mod open;
mod poller;
mod postgres;
mod query;
#[cfg(test)]
#[path = "../../../../tests/simulation/database.rs"]
pub mod simulated;
mod sql;
mod sqlite;
#[cfg(test)]
pub mod tests;
mod worker_locks;

pub use self::commit::{
    Commit, FIRST_EPOCH, Guard, KeyHolder, KeyTerm, KeyedRun, Mark, NewRun, Receipt,
};
pub use self::lane::{Lane, LaneChange, LaneOrder};
pub use self::location::Location;
pub use self::open::{copy, open, scratch};
pub use self::poller::Poller;
pub use self::query::{
    Backlog, Copied, Detail, Drilled, EffectFilter, EffectSet, LaneEffect, LanePause, Listed,
    OnceFilter, OnceReport, Pruned, Reading, RunFilter, RunLabel, Selection, WorkerReport,
};
pub use self::sql::{CommitHook, IfAbsent, Purpose, Registration, Store, WriteError};
pub use self::sql::{RateRequest, Reservation, SendRequest, SendVerdict};
