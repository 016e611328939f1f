//! What an attempt has to record, until the next commit takes it.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::gate::RunLink;
use crate::base::{Timestamp, caps, text, units::Size};
use crate::run::{Change, Level, LogLine, Step, Totals, Trouble, out_of};
use crate::store::{Commit, Guard};

/// The run is in other hands now, so this worker must forget it.
#[derive(Debug, thiserror::Error)]
#[error("the run was taken from this worker")]
pub struct Deposed;

/// The run's budget of effects, which its parallel steps share.
pub struct Allowance {
    budget: Option<u64>,
    used: AtomicU64,
}

impl Allowance {
    pub fn new(budget: Option<u64>, used: u64) -> Self {
        Self { budget, used: used.into() }
    }

    pub(super) fn take(&self) -> Result<(), Trouble> {
        let next = |used| (used < self.budget.unwrap_or(u64::MAX)).then_some(used + 1);
        let taken = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
        taken.map(drop).map_err(|_| out_of("effects", self.budget))
    }

    pub(super) fn give_back(&self) {
        self.used.fetch_sub(1, Ordering::Relaxed);
    }
}

pub struct Journal<'a> {
    link: &'a RunLink,
    step: &'a Step,
    changes: Vec<Change>,
    new_effects: u64,
    logged_bytes: usize,
}

impl<'a> Journal<'a> {
    pub fn new(link: &'a RunLink, step: &'a Step) -> Self {
        Self { link, step, changes: Vec::new(), new_effects: 0, logged_bytes: 0 }
    }

    /// Adds changes, which record `new_effects` effects for the first time.
    pub fn add(&mut self, changes: impl IntoIterator<Item = Change>, new_effects: u64) {
        self.changes.extend(changes);
        self.new_effects += new_effects;
    }

    pub fn log(&mut self, level: Level, message: &str) {
        if self.logged_bytes > caps::LOG_BYTES {
            return;
        }
        let message = text::clip(message, caps::MESSAGE_BYTES);
        self.logged_bytes += message.len() + caps::LOG_LINE_OVERHEAD;
        let (level, message) = if self.logged_bytes <= caps::LOG_BYTES {
            (level, message.into_owned())
        } else {
            let cap = Size(caps::LOG_BYTES as u64);
            (Level::Warn, format!("this attempt has logged {cap}, and the rest of its log is cut"))
        };
        let (step, round) = (self.step.path.clone(), self.step.round);
        self.changes.push(Change::Log(LogLine {
            at: Timestamp::now(),
            step,
            round,
            level,
            message,
        }));
    }

    /// Drops lines that lead up to a recorded effect, since they were stored with it.
    pub fn forget_repeated_lines(&mut self) {
        self.changes.retain(|change| !matches!(change, Change::Log(_)));
    }

    /// Commits what there is. Once this returns, it is synced and the run was still ours.
    pub async fn commit(&mut self) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let (changes, effects) = self.take();
        self.link.commit(changes, Totals { effects, ..Totals::default() }).await
    }

    /// The changes that are not committed, and how many new effects are among them.
    pub fn take(&mut self) -> (Vec<Change>, u64) {
        (mem::take(&mut self.changes), mem::take(&mut self.new_effects))
    }
}

impl RunLink {
    /// Commits as the run's owner, and passes on a stop request that the commit finds.
    pub async fn commit(&self, changes: Vec<Change>, spent: Totals) -> Result<()> {
        let commit = Commit { run: self.run, guard: Guard::Epoch(self.epoch), spent, changes };
        let receipt = self.store.commit(commit).await?;
        if !receipt.applied {
            return Err(Deposed.into());
        }
        receipt.request.into_iter().for_each(|request| self.signal.raise(request));
        Ok(())
    }
}
