//! Starts the runs of schedules. Every worker tries, and the store lets one of them.

use std::time::Duration;

use anyhow::{Error, Result};
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::run::{Act, RunId, Standing, Verb};
use stepwell_sandbox::clock;

use super::recover::RESPITE;
use crate::schedule::{LABEL, Schedule};
use crate::store::{KeyTerm, KeyedRun, NewRun, Store};

/// How soon a new schedule is noticed, or the end of a run that ticks are queued behind.
const POLL: Duration = Duration::from_millis(500);
/// A tick stays taken for this long past its catch-up, in case a clock is set back.
const CLOCK_ERROR: Duration = Duration::from_secs(24 * 3600);

pub async fn fire_for_ever(store: &Store) {
    loop {
        let wait = match fire_due(store).await {
            Ok(next) => next.map_or(POLL, |next| (next - clock::now()).min(POLL)),
            Err(error) => {
                tracing::error!("{error:#}");
                RESPITE
            }
        };
        tokio::time::sleep(wait).await;
    }
}

/// Says when the next tick is, as far as it knows.
pub async fn fire_due(store: &Store) -> Result<Option<Timestamp>> {
    let now = clock::now();
    let (due, mut next) = store.due_schedules(now).await?;
    let mut fault = Ok(());
    for schedule in due {
        // One that cannot fire must not keep the others from it.
        let name = schedule.name.clone();
        match fire(store, schedule, now).await {
            Ok(own) => next = next.into_iter().chain(own).min(),
            Err(error) => fault = Err(error.context(format!("the schedule {name} cannot fire"))),
        }
    }
    fault.map(|()| next)
}

async fn fire(store: &Store, mut schedule: Schedule, now: Timestamp) -> Result<Option<Timestamp>> {
    let (ticks, before) = (schedule.terms.timing.ticks().map_err(Error::msg)?, schedule.next_at);
    let run = schedule.advance(&ticks, now).map(|tick| {
        let (actor, action) =
            (format!("schedule {}", schedule.name), format!("run (tick of {tick})"));
        run_of(
            &schedule,
            &tick.0.to_le_bytes(),
            Act { at: now, actor, verb: Verb::Run, action, reason: None },
        )
    });
    let next_at = schedule.next_at;
    if run.is_some() || next_at != before {
        store.advance_schedule(schedule, run, None).await?;
    }
    Ok(next_at)
}

/// The run that a schedule starts for an `occasion`, which gets no second one.
pub fn run_of(schedule: &Schedule, occasion: &[u8], act: Act) -> KeyedRun {
    let Schedule { name, terms, .. } = schedule;
    let drawn = |what: &[u8]| Digest::of_parts([&terms.seed.0, occasion, what]);

    let mut labels = terms.labels.clone();
    labels.insert(LABEL.to_owned(), name.clone());
    KeyedRun {
        key: Digest::of_parts([LABEL.as_bytes(), name.as_bytes(), occasion]),
        term: KeyTerm::Until(act.at + terms.catch_up + CLOCK_ERROR),
        request: None,
        run: NewRun {
            traceparent: None,
            id: RunId::drawn(act.at, drawn(b"id")),
            name: None,
            input: schedule.input(),
            labels,
            seed: drawn(b"seed"),
            standing: Standing::queued(None, act.at),
            act,
        },
    }
}
