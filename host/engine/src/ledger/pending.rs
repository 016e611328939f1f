//! What an attempt has to record, until the next commit takes it.

use std::mem;
use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::{caps, text};
use stepwell_rules::run::{Change, Level, LogLine, Step, Totals};
use stepwell_sandbox::clock;
use tokio::time::Instant;

use super::{Deadlines, Deposed, OwnedRun};
use crate::store::{SendRequest, SendVerdict, WriteError};

/// How long an outcome is offered to a store that rejects it, before its effect is left in doubt.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(12);

pub struct PendingChanges<'a> {
    run: &'a OwnedRun,
    step: &'a Step,
    changes: Vec<Change>,
    new_effects: u64,
    logged_bytes: usize,
}

impl<'a> PendingChanges<'a> {
    pub fn new(run: &'a OwnedRun, step: &'a Step) -> Self {
        Self { run, step, changes: Vec::new(), new_effects: 0, logged_bytes: 0 }
    }

    /// The path of the step, for the host's own log.
    pub fn step(&self) -> &'a str {
        &self.step.path
    }

    /// Adds changes, which record `new_effects` effects for the first time.
    pub fn add(&mut self, changes: impl IntoIterator<Item = Change>, new_effects: u64) {
        self.changes.extend(changes);
        self.new_effects += new_effects;
    }

    pub fn log(&mut self, level: Level, message: &str) {
        let cap = self.run.plan.caps.log;
        if self.logged_bytes > cap.amount {
            return;
        }
        let message = text::clip(message, caps::MESSAGE_BYTES);
        self.logged_bytes += message.len() + caps::LOG_LINE_OVERHEAD;
        let (level, message) = match cap.check("this attempt's log", self.logged_bytes) {
            Ok(()) => (level, message.into_owned()),
            Err(over) => (Level::Warn, format!("the rest of its log is cut: {over}")),
        };
        let (step, round) = (self.step.path.clone(), self.step.round);
        self.changes.push(Change::Log(LogLine { at: clock::now(), step, round, level, message }));
    }

    /// Drops lines that lead up to a recorded effect, since they were stored with it.
    pub fn forget_repeated_lines(&mut self) {
        self.changes.retain(|change| !matches!(change, Change::Log(_)));
    }

    /// Commits what there is. Once this returns, it is synced and the run was still ours.
    pub async fn commit(&mut self) -> Result<()> {
        let (changes, effects) = self.take();
        self.run.commit(changes, Totals { effects, ..Totals::default() }).await.map(drop)
    }

    /// Commits what there is with an intent, which records `new_effects` effects for the first
    /// time. If `send` may not go, nothing is committed and the intent is forgotten.
    pub async fn commit_intent(
        &mut self,
        intent: impl IntoIterator<Item = Change>,
        new_effects: u64,
        send: Option<Box<SendRequest>>,
    ) -> Result<SendVerdict> {
        let (earlier, effects) = self.take();
        let changes = earlier.iter().cloned().chain(intent).collect();
        let spent = Totals { effects: effects + new_effects, ..Totals::default() };
        let receipt = self.run.commit_if(send, changes, spent).await?;
        let verdict = receipt.map(|receipt| receipt.verdict).unwrap_or_default();
        if !verdict.may_go() {
            self.add(earlier, effects);
        }
        Ok(verdict)
    }

    /// Commits an outcome, which cannot be had again. So it outwaits a store that is locked, full
    /// or out of reach, for as long as no stop has run out of time.
    pub async fn commit_outcome(&mut self, deadlines: &Deadlines) -> Result<()> {
        let (since, (changes, effects)) = (Instant::now(), self.take());
        let may_pass = |error: &anyhow::Error| match error.downcast_ref() {
            Some(WriteError::Unavailable(_) | WriteError::Full(_)) => !deadlines.is_past_drop(),
            _ => !error.is::<Deposed>() && since.elapsed() < OUTCOME_PATIENCE,
        };
        loop {
            match self.run.commit(changes.clone(), Totals { effects, ..Totals::default() }).await {
                Err(error) if may_pass(&error) => {
                    let (run, step) = (self.run.id, self.step());
                    tracing::warn!(%run, step, "holding on to an effect's answer: {error:#}");
                    tokio::time::sleep(
                        since.elapsed().clamp(OUTCOME_PATIENCE / 100, OUTCOME_PATIENCE / 3),
                    )
                    .await;
                }
                committed => return committed.map(drop),
            }
        }
    }

    /// The changes that are not committed, and how many new effects are among them.
    pub fn take(&mut self) -> (Vec<Change>, u64) {
        (mem::take(&mut self.changes), mem::take(&mut self.new_effects))
    }
}
