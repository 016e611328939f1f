//! The `once` values that a transaction has locked, and what it has found of them all at once.

use std::collections::HashMap;

use anyhow::Result;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_sandbox::clock;

use super::db::{ALL_RUNS, Db, RunSeq, params};
use super::keys;
use super::row_write::{RowWrite, built_once};

/// A run, and the number of one of its steps.
pub type StepId = (RunSeq, u32);

/// For most keys, what was found is all that there is to ask.
#[derive(Default)]
pub struct Keys {
    found: HashMap<Digest, Found>,
    /// How many it has kept for a time.
    pub expiring: u64,
}

#[derive(PartialEq)]
pub enum Found {
    Free,
    /// This step has it, and no other waits for it.
    Unawaited(StepId),
}

impl Keys {
    /// Locks them in the order given. One without a row gets a row that has expired.
    pub fn lock(&mut self, db: &dyn Db, keys: Vec<Digest>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        const INTO: &str = "taken_keys (key, run, step, handle, expires_at)";
        let lock = built_once!(RowWrite::insert_or_lock(INTO, "key", 5));
        let nobody: StepId = (ALL_RUNS, 0);
        for key in &keys {
            db.write_row(ALL_RUNS, lock, params![key, nobody.0, nobody.1, "", Timestamp(0)])?;
        }
        // A statement of its own sees the waiters of whoever had the lock before.
        let sql = format!(
            "SELECT key, run, step, coalesce(expires_at <= $2, FALSE) FROM taken_keys AS own
             WHERE key {} AND (expires_at <= $2
                 OR (result IS NULL AND NOT EXISTS (SELECT 1 FROM once_waiters WHERE key = own.key)))",
            db.is_among(1)
        );
        for (key, run, step, is_free) in db.all(&sql, params![keys, clock::now()])? {
            self.found
                .insert(key, if is_free { Found::Free } else { Found::Unawaited((run, step)) });
        }
        Ok(())
    }

    /// A finding serves once, since its use changes the key.
    pub fn take_finding(&mut self, key: &Digest) -> Option<Found> {
        self.found.remove(key)
    }

    pub fn sweep(&self, db: &dyn Db) -> Result<()> {
        if self.expiring > 0 { keys::sweep(db, self.expiring) } else { Ok(()) }
    }
}
