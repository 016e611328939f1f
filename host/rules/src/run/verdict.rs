//! What becomes of one step when an attempt ends, or is found to have crashed.

use std::mem;
use std::time::Duration;

use serde_json::json;

use super::{
    Attempt, Ending, Launch, Level, LogLine, Reason, Round, Step, StepStatus, Trouble, Wait,
};
use crate::base::units::{MAX_COUNT, Span};
use crate::base::{Digest, Json, Timestamp};

/// A round that takes its worker down must not do so forever.
const MAX_CRASHES: u32 = 10;
/// Doubling stops here, unless the first delay is longer.
const MAX_BACKOFF: Duration = Duration::from_secs(3600);

impl Step {
    /// Moves the step on after an attempt. Gives the round's record if the round is over.
    pub(super) fn conclude(
        &mut self,
        launch: &Launch,
        attempt: &Attempt,
        now: Timestamp,
    ) -> Option<Round> {
        self.fuel = self.fuel.saturating_add(attempt.fuel).min(MAX_COUNT);
        self.has_open_writes = attempt.has_open_writes.unwrap_or(self.has_open_writes);
        match &attempt.ending {
            Ending::Parked(delays) => self.delays.clone_from(delays),
            Ending::Interrupted => {}
            Ending::Done(_) | Ending::Again(_) | Ending::Retry(_) | Ending::Stopped(_) => {
                self.delays.clear()
            }
        }
        match &attempt.ending {
            // The machine has made its output.
            Ending::Done(_) => self.status = StepStatus::Done,
            // The machine saves its state, and makes its calls.
            Ending::Again(checkpoint) => {
                (self.retries, self.crashes) = (0, 0);
                self.waits.open(checkpoint, now);
                self.wait_for(Wait::Set);
                self.wake_at = self.waits.timers.values().min().copied();
                if !self.waits.signals.is_empty() {
                    self.clearance.lapse();
                }
            }
            Ending::Parked(delays) => {
                self.wait_until(delays.first().map_or(now, |delay| delay.until), now);
                self.await_decisions();
            }
            Ending::Retry(trouble) if self.retries < launch.limits.retries => {
                self.retries += 1;
                self.take = self.take.wrapping_add(1);
                self.trouble = Some(trouble.clone());
                let retry_at = now + backoff(launch, self.retries);
                self.wait_until(retry_at.max(attempt.not_before.unwrap_or(now)), now);
            }
            Ending::Retry(trouble) | Ending::Stopped(trouble) => self.stop(trouble.clone()),
            Ending::Interrupted => self.status = StepStatus::Queued,
        }
        let (outcome, &Launch { plan, clock, .. }) = (attempt.ending.outcome()?, launch);
        let (step, round, restarts) = (self.number, self.round, self.restarts);
        (self.round, self.clock) = (round.saturating_add(1), None);
        self.decisions.clear();
        let (cue, fuel, took_ms) =
            (mem::take(&mut self.cue), attempt.fuel, attempt.took.as_millis() as u64);
        Some(Round {
            step,
            round,
            restarts,
            plan,
            clock,
            cue,
            fuel,
            took_ms,
            outcome,
            former_input: None,
        })
    }

    /// Makes the failure of an `optional` step its output.
    pub(super) fn accept_failure(&mut self) {
        let Some(Trouble { reason, message, data }) = &self.trouble else { return };
        let (reason, message) = (Json::from(json!(reason)), Json::from(json!(message)));
        let error = [("reason", &reason), ("message", &message)]
            .into_iter()
            .chain(data.iter().map(|data| ("data", data)));
        let error = Json::object(error.map(|(key, value)| (key, value.part())));
        self.output = Some(Json::object([("error", error.part())].into_iter()));
        self.status = StepStatus::Done;
    }

    /// Moves on a step that was `running` when its worker was lost.
    pub(super) fn crash(&mut self) {
        if self.crashes + 1 < MAX_CRASHES {
            self.crashes += 1;
            self.status = StepStatus::Queued;
        } else {
            let message = format!(
                "round {} was lost {MAX_CRASHES} times: its worker died, or logged an error of the store",
                self.round
            );
            self.stop(Trouble::new(Reason::Crashed, message));
        }
    }

    pub(super) fn stop(&mut self, trouble: Trouble) {
        let failed = trouble.reason.is_failure();
        self.set_status(if failed { StepStatus::Failed } else { StepStatus::Blocked });
        self.trouble = Some(trouble);
    }

    /// The step's trouble as a log line, which outlives the next attempt.
    pub(super) fn complaint(&self, now: Timestamp) -> Option<LogLine> {
        let Trouble { reason, message, .. } = self.trouble.as_ref()?;
        let (level, message) = match self.status {
            _ if matches!(self.wait, Some(Wait::Leftovers | Wait::Confirm { .. })) => return None,
            StepStatus::Failed | StepStatus::Blocked => {
                (Level::Error, format!("{} ({reason}): {message}", self.status))
            }
            _ => {
                let delay = Span(self.wake_at.unwrap_or(now) - now);
                (Level::Warn, format!("retry {} in {delay}: {message}", self.retries))
            }
        };
        Some(LogLine { at: now, step: self.path.clone(), round: self.round, level, message })
    }

    fn wait_until(&mut self, time: Timestamp, now: Timestamp) {
        self.wake_at = Some(time).filter(|&time| time > now);
        self.status = if time > now { StepStatus::Waiting } else { StepStatus::Queued };
    }
}

/// Doubles with each retry, plus up to a quarter so that runs which failed together spread out.
fn backoff(launch: &Launch, retry: u32) -> Duration {
    let first = launch.limits.backoff;
    let doubled = first.saturating_mul(2u32.saturating_pow(retry - 1)).min(MAX_BACKOFF.max(first));
    let jitter = Digest::of_parts([&launch.seed.0[..], &launch.step.take.to_le_bytes()]).0[0];
    doubled + doubled * u32::from(jitter) / 1024
}
