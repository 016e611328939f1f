//! Sends the effects of an attempt that its ledger has no answer to, one or several at a time.

use std::collections::HashMap;

use futures_util::future::join_all;
use parking_lot::Mutex;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Answer, Call};
use stepwell_rules::run::{Delay, DelayCause, Ending, Entry, RoundLedger, Step};
use stepwell_sandbox::{Halt, clock};

use super::pending::PendingChanges;
use super::send::EffectSender;
use super::{Deadlines, OwnedRun};

pub struct Live<'a> {
    pub run: &'a OwnedRun,
    step: &'a Step,
    pub pending: PendingChanges<'a>,
    /// When each request that was told to come back later may do so.
    pub throttled: HashMap<Digest, Timestamp>,
}

/// What the sends of one batch share.
struct Batch<'a> {
    run: &'a OwnedRun,
    step: &'a Step,
    deadlines: &'a Deadlines,
    ledger: Mutex<&'a mut RoundLedger>,
    throttled: Mutex<&'a mut HashMap<Digest, Timestamp>>,
}

impl<'a> Live<'a> {
    pub fn new(run: &'a OwnedRun, step: &'a Step) -> Self {
        Self { run, step, pending: PendingChanges::new(run, step), throttled: HashMap::new() }
    }

    /// Drives each call to its end, also if another one ends the attempt.
    pub async fn perform(
        &mut self,
        calls: Vec<(Call, Entry)>,
        ledger: &mut RoundLedger,
        deadlines: &Deadlines,
    ) -> Result<Vec<(Call, Answer)>, Halt> {
        let Self { run, step, pending, throttled } = self;
        let was_parked = |(_, entry): &(Call, Entry)| parked(step, entry).is_some();
        if calls.iter().any(was_parked) {
            pending.forget_repeated_lines();
        }
        let batch =
            Batch { run, step, deadlines, ledger: ledger.into(), throttled: throttled.into() };
        let calls = match <[_; 1]>::try_from(calls) {
            Ok([(call, entry)]) => return Ok(vec![batch.send(call, entry, pending).await?]),
            Err(calls) if calls.is_empty() => return Ok(Vec::new()),
            Err(calls) => calls,
        };

        // Each commits by itself, and none may be stored without the reads that have led to it.
        pending.commit().await?;
        let mut own: Vec<_> = calls.iter().map(|_| PendingChanges::new(run, step)).collect();
        let sends = calls.into_iter().zip(&mut own);
        let sent = join_all(sends.map(|((call, entry), own)| batch.send(call, entry, own))).await;
        for (changes, effects) in own.iter_mut().map(PendingChanges::take) {
            pending.add(changes, effects);
        }
        let (mut answers, mut halts) = (Vec::new(), Vec::new());
        for result in sent {
            match result {
                Ok(answered) => answers.push(answered),
                Err(halt) => halts.push(halt),
            }
        }
        halts.into_iter().reduce(graver).map_or(Ok(answers), Err)
    }
}

fn parked(step: &Step, entry: &Entry) -> Option<Delay> {
    step.delays.iter().find(|delay| delay.ordinal == entry.effect.id.ordinal).copied()
}

impl Batch<'_> {
    async fn send(
        &self,
        call: Call,
        mut entry: Entry,
        pending: &mut PendingChanges<'_>,
    ) -> Result<(Call, Answer), Halt> {
        let (Self { run, deadlines, .. }, mut parked) = (self, parked(self.step, &entry));
        loop {
            let (request, ordinal) = (entry.effect.request, entry.effect.id.ordinal);
            let throttled = self.throttled.lock().remove(&request);
            let not_before = throttled.max(entry.effect.not_before).unwrap_or_default();
            let delay = parked.take().unwrap_or(Delay { ordinal, ..Delay::default() });
            let mut sender = EffectSender {
                run,
                deadlines,
                pending,
                call: &call,
                decisions: &self.step.decisions,
                entry,
                delay,
                reserved: None,
            };
            sender.put_off(not_before, DelayCause::Backoff);
            let answer = sender.send().await.inspect_err(|_| {
                let asked = sender.entry.effect.not_before.unwrap_or_default();
                self.throttled.lock().insert(request, not_before.max(asked));
            })?;
            let mut ledger = self.ledger.lock();
            match ledger.after_saved_refusal(&sender.entry, &call, clock::now()) {
                Some(under_new_key) => entry = under_new_key,
                None => {
                    ledger.note(sender.entry.effect);
                    return Ok((call, answer));
                }
            }
        }
    }
}

/// The halt that stands for two.
fn graver(first: Halt, second: Halt) -> Halt {
    let gravity = |halt: &Halt| match halt {
        Halt::Fault(_) => 4,
        Halt::End(Ending::Stopped(_)) => 3,
        Halt::End(Ending::Retry(_)) => 2,
        Halt::End(Ending::Interrupted) => 1,
        Halt::End(_) => 0,
    };
    match (first, second) {
        (Halt::End(Ending::Parked(mut delays)), Halt::End(Ending::Parked(more))) => {
            delays.extend(more);
            delays.sort_by_key(|delay| delay.until);
            Halt::End(Ending::Parked(delays))
        }
        (first, second) if gravity(&second) > gravity(&first) => second,
        (first, _) => first,
    }
}
