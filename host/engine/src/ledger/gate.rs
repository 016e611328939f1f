//! The gate of an attempt. It answers from the ledger where it can, and otherwise makes the call.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use stepwell_rules::base::caps::OverCap;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Answer, Call, ErrorCode, Refusal, Request};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{
    Attempt, Delay, DelayCause, Effect, Ending, Entry, Hold, Launch, Level, Lookup, Reason,
    RoundLedger, Trouble,
};
use stepwell_sandbox::{Gate, Halt, clock};

use super::deadlines::Deadlines;
use super::owned_run::OwnedRun;
use super::pending::PendingChanges;
use super::send::EffectSender;

pub struct LedgerGate<'a> {
    plan: &'a Arc<Plan>,
    launch: &'a Launch,
    deadlines: &'a Deadlines,
    ledger: RoundLedger,
    mode: Mode<'a>,
    /// The guest's time: when the round began, or when its latest effect was answered.
    clock: Timestamp,
    requests: usize,
    answer_bytes: usize,
}

enum Mode<'a> {
    Live(Live<'a>),
    /// It has no store and no outside, so a replay can touch neither.
    Replay {
        /// Whether the round has ended, so that there is no more to it than its ledger.
        is_over: bool,
    },
}

struct Live<'a> {
    run: &'a OwnedRun,
    pending: PendingChanges<'a>,
    /// When each request that was told to come back later may do so.
    throttled: HashMap<Digest, Timestamp>,
    /// That of the call for which the round was last parked.
    parked: Option<Delay>,
}

impl<'a> LedgerGate<'a> {
    /// Loads what earlier attempts at the round recorded.
    pub async fn live(
        run: &'a OwnedRun,
        launch: &'a Launch,
        deadlines: &'a Deadlines,
    ) -> Result<Self> {
        let step = &launch.step;
        let entries = match launch.has_ledger() {
            true => run.store.ledger(run.id, step.number, step.round).await?,
            false => Vec::new(),
        };
        let live = Live {
            run,
            pending: PendingChanges::new(run, step),
            throttled: HashMap::new(),
            parked: step.delay,
        };
        Ok(Self::new(
            &run.plan,
            launch,
            deadlines,
            RoundLedger::open(step, launch.key, entries),
            Mode::Live(live),
        ))
    }

    /// `latest` has the round's latest entry at each ordinal.
    pub fn replay(
        plan: &'a Arc<Plan>,
        launch: &'a Launch,
        deadlines: &'a Deadlines,
        latest: Vec<Effect>,
        is_over: bool,
    ) -> Self {
        let ledger = RoundLedger::of_recording(&launch.step, launch.key, latest);
        Self::new(plan, launch, deadlines, ledger, Mode::Replay { is_over })
    }

    fn new(
        plan: &'a Arc<Plan>,
        launch: &'a Launch,
        deadlines: &'a Deadlines,
        ledger: RoundLedger,
        mode: Mode<'a>,
    ) -> Self {
        Self {
            plan,
            launch,
            deadlines,
            ledger,
            mode,
            clock: launch.clock,
            requests: 0,
            answer_bytes: 0,
        }
    }

    fn permit(&self, request: Request) -> Result<Call, Refusal> {
        let call = self.plan.permits(&self.launch.task.grants).permit(request)?;
        if call.is_write() && self.launch.step.role.is_check() {
            let message = format!("a check may only read, and `{}` is a write", call.summary());
            return Err(Refusal::new(ErrorCode::Denied, message));
        }
        Ok(call)
    }

    async fn answer(&mut self, call: &Call) -> Result<Answer, Halt> {
        match (self.ledger.look_up(call, clock::now()), &mut self.mode) {
            (Lookup::Recorded(answer), mode) => {
                if let Mode::Live(live) = mode {
                    live.pending.forget_repeated_lines();
                }
                Ok(answer)
            }
            (Lookup::Diverged(how), _) => Err(Halt::blocked(Reason::Diverged, how)),
            (Lookup::Perform(entry), Mode::Live(live)) => {
                live.perform(call, *entry, &mut self.ledger, self.deadlines).await
            }
            (Lookup::Perform(_), Mode::Replay { is_over: true }) => {
                let how =
                    format!("the step asks for `{}`, which has no recorded answer", call.summary());
                Err(Halt::blocked(Reason::Diverged, how))
            }
            (Lookup::Perform(_), Mode::Replay { is_over: false }) => {
                Err(Halt::End(Ending::Interrupted))
            }
        }
    }
}

impl Live<'_> {
    async fn perform(
        &mut self,
        call: &Call,
        mut entry: Entry,
        ledger: &mut RoundLedger,
        deadlines: &Deadlines,
    ) -> Result<Answer, Halt> {
        loop {
            let (request, ordinal) = (entry.effect.request, entry.effect.id.ordinal);
            let parked = self.parked.take_if(|delay| delay.ordinal == ordinal);
            if parked.is_some() {
                self.pending.forget_repeated_lines();
            }
            let not_before =
                self.throttled.remove(&request).max(entry.effect.not_before).unwrap_or_default();
            let delay = parked.unwrap_or(Delay { ordinal, ..Delay::default() });
            let (run, pending) = (self.run, &mut self.pending);
            let mut sender = EffectSender { run, deadlines, pending, call, entry, delay };
            sender.put_off(not_before, DelayCause::Backoff);
            let answer = sender.send().await.inspect_err(|_| {
                self.throttled.insert(
                    request,
                    not_before.max(sender.entry.effect.not_before.unwrap_or_default()),
                );
            })?;
            match ledger.after_saved_refusal(&sender.entry, call, clock::now()) {
                Some(under_new_key) => entry = under_new_key,
                None => {
                    ledger.note(sender.entry.effect);
                    return Ok(answer);
                }
            }
        }
    }
}

impl Gate for LedgerGate<'_> {
    fn plan(&self) -> &Arc<Plan> {
        self.plan
    }

    async fn call(&mut self, request: Request) -> Result<Answer, Halt> {
        let caps = &self.plan.caps;
        self.requests += 1;
        caps.round_effects
            .check("the number of the round's effects", self.requests)
            .map_err(too_long)?;
        let call = match self.permit(request) {
            Ok(call) => call,
            Err(refusal) => {
                self.log(Level::Warn, &format!("{}: {}", refusal.code, refusal.message));
                return Ok(refusal.answer(self.clock));
            }
        };
        let ordinal = self.ledger.next_ordinal();
        let mut answer = self.answer(&call).await?;
        self.answer_bytes += answer.weight();
        caps.round_answers.check("the round's answers", self.answer_bytes).map_err(too_long)?;
        if let Mode::Live(Live { run, throttled, .. }) = &mut self.mode {
            throttled.extend(answer.retry_after().map(|time| (call.fingerprint(), time)));
            answer.at = run.outside.answered_at(&self.launch.step, ordinal).unwrap_or(answer.at);
        }
        self.clock = self.clock.max(answer.at);
        Ok(Answer { at: self.clock, ..answer })
    }

    fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<(), Halt> {
        let Mode::Live(Live { run, .. }) = self.mode else { return Ok(()) };
        if self.launch.step.role.is_check() {
            return Err(Halt::blocked(
                Reason::Error,
                "a check may only read, and cannot hold or release a lease",
            ));
        }
        let (mut leases, cap) = (run.leases.lock(), self.plan.caps.leases);
        match hold {
            Some(hold) => {
                leases.hold(name, hold, self.launch, clock::now(), cap).map_err(Trouble::from)?
            }
            None => leases.release(&name, self.launch),
        }
        Ok(())
    }

    fn log(&mut self, level: Level, message: &str) {
        if let Mode::Live(live) = &mut self.mode {
            live.pending.log(level, message);
        }
    }

    async fn flush(&mut self) -> Result<()> {
        if let Mode::Live(live) = &mut self.mode { live.pending.commit().await } else { Ok(()) }
    }

    async fn until_cut<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        self.deadlines.until_cut(work).await
    }

    fn returned(&mut self, ending: Ending) -> Ending {
        match (self.ledger.close(), &mut self.mode) {
            (Ok(changes), Mode::Live(live)) => live.pending.add(changes, 0),
            (Ok(_), Mode::Replay { .. }) => {}
            (Err(how), _) => return Ending::Stopped(Trouble::new(Reason::Diverged, how)),
        }
        ending
    }

    fn close(self, ending: Ending) -> Attempt {
        let Mode::Live(Live { mut pending, throttled, .. }) = self.mode else {
            return ending.into();
        };
        let (unsaved, unsaved_effects) = pending.take();
        Attempt {
            not_before: throttled.into_values().max(),
            has_open_writes: Some(self.ledger.has_open_writes()),
            unsaved,
            unsaved_effects,
            ..ending.into()
        }
    }
}

fn too_long(over: OverCap) -> Halt {
    Halt::blocked(Reason::Limit, format!("{over}, or split the step into rounds with `again`"))
}
