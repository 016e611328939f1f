//! One transaction, and what it has learnt. Many commits share it, and each asks the same things.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use stepwell_rules::run::{Change, RunId, Status, Totals};

use super::db::{Db, Need, RunSeq, params};
use super::lane_rules::Rules;
use super::locked_keys::Keys;
use super::meters::Meters;
use super::rates::Rates;
use super::row_write::{RowWrite, built_once};
use super::shared::{self, Shared};
use super::value::ToValue;
use crate::store::{Commit, Guard, Mark, RunLabel};

pub struct Tx<'a> {
    pub db: &'a dyn Db,
    /// Those that its jobs have said that they will hold.
    pub runs: Vec<RunId>,
    held: HashMap<RunId, Held>,
    /// Its one run as the transaction before it left it, which may be out of date.
    assumed: Option<(RunId, Held)>,
    labels: HashMap<RunSeq, RunLabel>,
    pub rules: Rules,
    pub meters: Meters,
    pub rates: Rates,
    pub keys: Keys,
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

impl Held {
    pub fn satisfies(&self, guard: Guard) -> bool {
        guard.holds(self.mark, self.revision, self.status)
    }
}

impl<'a> Tx<'a> {
    /// Takes `runs` and then what they share, in an order that cannot deadlock with another process.
    /// `latest` is what [`finish`](Self::finish) gave for the transaction before.
    pub fn begin(
        db: &'a dyn Db,
        runs: Vec<RunId>,
        shared: impl FnOnce() -> BTreeSet<Shared>,
        latest: Option<(RunId, Held)>,
    ) -> Result<Self> {
        let mut tx = Self {
            db,
            runs,
            held: HashMap::new(),
            assumed: None,
            labels: HashMap::new(),
            rules: Rules::default(),
            meters: Meters::default(),
            rates: Rates::default(),
            keys: Keys::default(),
        };
        // A local writer has the whole database, and its questions cost no round trips.
        if db.is_local() {
            return tx.hold_all().map(|()| tx);
        }
        let shared = shared();
        tx.assumed =
            latest.filter(|&(id, _)| tx.runs == [id] && shared.iter().all(Shared::is_lane));
        if tx.assumed.is_none() {
            tx.hold_all()?;
            shared::lock(&mut tx, &shared)?;
        }
        Ok(tx)
    }

    /// Writes what was gathered. Gives the run that the next transaction may assume, if there is one.
    pub fn finish(self) -> Result<Option<(RunId, Held)>> {
        self.meters.save(self.db)?;
        self.rates.save(self.db)?;
        self.keys.sweep(self.db)?;
        let is_lone = self.runs.len() == 1 && self.rules.are_none;
        Ok(self.held.into_iter().next().filter(|_| is_lone))
    }

    pub fn hold(&mut self, id: RunId) -> Result<Held> {
        if !self.held.contains_key(&id) {
            self.take("id = $1", &id)?;
        }
        self.held.get(&id).copied().with_context(|| format!("run {id} is not there"))
    }

    /// Holds the run of a commit and, if the guard holds, counts the commit in. Gives the run as it
    /// was found, and whether the commit applies.
    pub fn enter(&mut self, commit: &Commit) -> Result<(Held, bool)> {
        let applies = |held: &Held| held.satisfies(commit.guard);
        let revises =
            commit.changes.iter().any(Change::revises) || commit.spent != Totals::default();
        let assumed =
            self.assumed.take().map(|(_, held)| held).filter(|held| revises && applies(held));
        let found = assumed.map_or_else(|| self.hold(commit.run), Ok)?;
        if !applies(&found) || !revises {
            return Ok((found, applies(&found)));
        }
        let mut left = Held { revision: found.revision + 1, ..found };
        left.totals += commit.spent;
        self.held.insert(commit.run, left);

        let (Held { seq, revision, totals, .. }, Mark { epoch, request, mail }) =
            (left, found.mark);
        let values = params![
            seq,
            revision,
            totals.rounds,
            totals.effects,
            totals.fuel,
            epoch,
            request,
            mail,
            found.status
        ];
        if assumed.is_some() {
            // So the whole commit takes one round trip. Whatever changes totals raises the revision.
            self.rules.are_none = true;
            self.db.assume(seq, values)?;
        } else {
            let update =
                built_once!(RowWrite::update("runs", "seq", "revision, rounds, effects, fuel"));
            self.db.write_row(seq, update, &values[..5])?;
        }
        Ok((found, true))
    }

    /// Takes a run that no job has named. Its holder may be waiting for a row that this has, so to
    /// wait for it could deadlock.
    pub fn hold_other(&self, run: RunSeq) -> Result<()> {
        let sql = format!("SELECT 1 FROM runs WHERE seq = $1 {}", self.db.lock_free_rows());
        if self.db.exists(&sql, params![run])? { Ok(()) } else { self.db.require(Need::OnlyWriter) }
    }

    /// Must follow every change to what a [`Held`] says of a run.
    pub fn forget(&mut self, run: RunSeq) {
        self.held.retain(|_, held| held.seq != run);
    }

    /// What one of [`runs`](Self::runs) is called.
    pub fn label(&mut self, run: RunSeq) -> Result<&RunLabel> {
        if self.labels.is_empty() {
            let sql = format!(
                "SELECT seq, id, name, plan_name FROM runs WHERE id {}",
                self.db.is_among(1)
            );
            let found = self.db.all(&sql, params![self.runs])?.into_iter();
            self.labels
                .extend(found.map(|(seq, id, name, plan)| (seq, RunLabel { id, name, plan })));
        }
        self.labels.get(&run).context("a job has not named its run")
    }

    fn hold_all(&mut self) -> Result<()> {
        match self.runs[..] {
            [] => Ok(()),
            [id] => self.take("id = $1", &id),
            _ => self.take(&format!("id {} ORDER BY id", self.db.is_among(1)), &self.runs.clone()),
        }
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
