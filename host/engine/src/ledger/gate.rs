//! The gate of an attempt. It answers from the ledger where it can, and otherwise makes the call.

use std::sync::Arc;

use anyhow::Result;
use stepwell_rules::base::Timestamp;
use stepwell_rules::base::caps::OverCap;
use stepwell_rules::effect::{Answer, Call, ErrorCode, Refusal, Request};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{
    Attempt, Effect, Ending, Entry, Hold, Launch, Level, Lookup, Reason, RoundLedger, Trouble,
};
use stepwell_sandbox::{Gate, Halt, clock};

use super::deadlines::Deadlines;
use super::live::Live;
use super::owned_run::OwnedRun;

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

/// What becomes of a request.
enum Slot {
    /// No grant allows it, so it has no place in the ledger.
    Refused(Answer),
    /// With its ordinal.
    Recorded(Call, u32, Answer),
    ToSend(Call, Box<Entry>),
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
        let live = Live::new(run, step);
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
        let is_held = call.needs_intent() && self.plan.held_grants.contains_key(&call.grant);
        if (call.is_write() || is_held) && self.launch.step.role.is_check() {
            let message = format!(
                "a {} may only read, and `{}` is a write",
                self.launch.step.task_id().kind(),
                call.summary()
            );
            return Err(Refusal::new(ErrorCode::Denied, message));
        }
        Ok(call)
    }

    /// Takes the next place in the round for a request.
    fn look_up(&mut self, request: Request) -> Result<Slot, Halt> {
        self.requests += 1;
        self.plan
            .caps
            .round_effects
            .check("the number of the round's effects", self.requests)
            .map_err(too_long)?;
        let call = match self.permit(request) {
            Ok(call) => call,
            Err(refusal) => {
                self.log(Level::Warn, &format!("{}: {}", refusal.code, refusal.message));
                return Ok(Slot::Refused(refusal.answer(self.clock)));
            }
        };
        let ordinal = self.ledger.next_ordinal();
        match (self.ledger.look_up(&call, clock::now()), &mut self.mode) {
            (Lookup::Recorded(answer), mode) => {
                if let Mode::Live(live) = mode {
                    live.pending.forget_repeated_lines();
                }
                Ok(Slot::Recorded(call, ordinal, answer))
            }
            (Lookup::Diverged(how), _) => Err(Halt::blocked(Reason::Diverged, how)),
            (Lookup::Perform(entry), Mode::Live(_)) => Ok(Slot::ToSend(call, entry)),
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

    /// Counts an answer, and gives it the time that the guest sees.
    fn admit(&mut self, call: &Call, ordinal: u32, mut answer: Answer) -> Result<Answer, Halt> {
        self.answer_bytes += answer.weight();
        self.plan
            .caps
            .round_answers
            .check("the round's answers", self.answer_bytes)
            .map_err(too_long)?;
        if let Mode::Live(Live { run, throttled, .. }) = &mut self.mode {
            throttled.extend(answer.retry_after().map(|time| (call.fingerprint(), time)));
            answer.at = run.outside.answered_at(&self.launch.step, ordinal).unwrap_or(answer.at);
        }
        Ok(Answer { at: self.clock.max(answer.at), ..answer })
    }
}

impl Gate for LedgerGate<'_> {
    fn plan(&self) -> &Arc<Plan> {
        self.plan
    }

    async fn call(&mut self, request: Request) -> Result<Answer, Halt> {
        Ok(self.call_all(vec![request]).await?.remove(0))
    }

    async fn call_all(&mut self, requests: Vec<Request>) -> Result<Vec<Answer>, Halt> {
        self.deadlines.until_it_may_act().await;
        let (mut answers, mut places, mut to_send) = (Vec::new(), Vec::new(), Vec::new());
        for (place, request) in requests.into_iter().enumerate() {
            match self.look_up(request)? {
                Slot::Refused(answer) => answers.push((place, answer)),
                Slot::Recorded(call, ordinal, answer) => {
                    answers.push((place, self.admit(&call, ordinal, answer)?))
                }
                Slot::ToSend(call, entry) => {
                    places.push((place, entry.effect.id.ordinal));
                    to_send.push((call, *entry));
                }
            }
        }
        if let Mode::Live(live) = &mut self.mode {
            let sent = live.perform(to_send, &mut self.ledger, self.deadlines).await?;
            for ((place, ordinal), (call, answer)) in places.into_iter().zip(sent) {
                answers.push((place, self.admit(&call, ordinal, answer)?));
            }
        }
        answers.sort_by_key(|(place, _)| *place);
        self.clock = answers.iter().map(|(_, answer)| answer.at).fold(self.clock, Timestamp::max);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    async fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<(), Halt> {
        self.deadlines.until_it_may_act().await;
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
        self.deadlines.until_it_may_act().await;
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
