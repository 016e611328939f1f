//! One transaction, and what it has learnt. Many commits share it, and each asks the same things.

use std::collections::HashMap;

use anyhow::{Context, Result};
use stepwell_rules::run::{RunId, Status, Totals};

use super::db::{Db, RunSeq, params};
use super::lane_rules::Rules;
use super::value::ToValue;
use crate::store::Mark;

pub struct Tx<'a> {
    pub db: &'a dyn Db,
    held: HashMap<RunId, Held>,
    pub rules: Rules,
}

/// A run that no other transaction can change until this one ends.
#[derive(Clone, Copy)]
pub struct Held {
    pub seq: RunSeq,
    pub mark: Mark,
    pub revision: u64,
    pub status: Status,
    pub totals: Totals,
}

impl<'a> Tx<'a> {
    pub fn new(db: &'a dyn Db) -> Self {
        Self { db, held: HashMap::new(), rules: Rules::default() }
    }

    /// Takes runs in one go, and in an order that cannot deadlock with another process.
    pub fn hold_all(&mut self, ids: Vec<RunId>) -> Result<()> {
        if ids.len() > 1 {
            self.take(&format!("id {} ORDER BY id", self.db.is_among(1)), &ids)
        } else {
            Ok(())
        }
    }

    pub fn hold(&mut self, id: RunId) -> Result<&mut Held> {
        if !self.held.contains_key(&id) {
            self.take("id = $1", &id)?;
        }
        self.held.get_mut(&id).with_context(|| format!("run {id} is not there"))
    }

    /// Must follow every change to a run's [`Mark`].
    pub fn forget(&mut self, run: RunSeq) {
        self.held.retain(|_, held| held.seq != run);
    }

    fn take(&mut self, condition: &str, ids: &dyn ToValue) -> Result<()> {
        let sql = format!(
            "SELECT id, seq, epoch, request, mail, rounds, effects, fuel, EXISTS (SELECT 1 FROM lane_rules),
                    revision, status
             FROM runs WHERE {condition} {}", self.db.lock_rows() );
        self.db.query(&sql, params![ids], &mut |row| {
            let mark = Mark { epoch: row.at(2)?, request: row.at(3)?, mail: row.at(4)? };
            let totals = Totals { rounds: row.at(5)?, effects: row.at(6)?, fuel: row.at(7)? };
            let (revision, status) = (row.at(9)?, row.at(10)?);
            self.held.insert(row.at(0)?, Held { seq: row.at(1)?, mark, revision, status, totals });
            self.rules.are_none = !row.at(8)?;
            Ok(())
        })
    }
}
