//! The store in SQL. Every statement is here, once, and a [`Database`] only carries them.

mod acts;
mod children;
mod columns;
mod connections;
mod copy;
mod create;
mod db;
mod deltas;
mod doubts;
mod evidence;
mod handle;
mod hide;
mod ids;
mod keys;
mod labels;
mod lane_rules;
mod lanes;
mod lists;
mod locked_keys;
mod mail;
mod meters;
mod notifications;
mod once;
mod owners;
mod plans;
mod progress;
mod prune;
mod rates;
mod read;
mod readers;
mod records;
mod row_write;
mod schedules;
mod sends;
mod shared;
pub mod tables;
mod tokens;
mod traces;
mod transcript;
mod tx;
mod value;
mod write;
mod writer;

pub use self::connections::Connections;
pub use self::copy::{Purpose, copy};
pub(super) use self::db::params;
pub use self::db::{
    ALL_RUNS, Database, Db, HEALTHY_COMMIT, IfAbsent, Need, OUTAGE_PATIENCE, Params, Registration,
    RunSeq, Work, WriteConnection, WriteError, check_format, patience_until,
};
pub use self::handle::{CommitHook, Store};
pub use self::meters::Reservation;
pub use self::rates::RateRequest;
pub use self::readers::READERS;
pub use self::row_write::RowWrite;
pub use self::sends::{SendRequest, SendVerdict};
pub use self::value::{Damaged, Row, ToValue, Value};
