//! A gate with nothing behind it. It has no store and no outside, so a replay can touch neither.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::{Gate, permit};
use crate::base::Timestamp;
use crate::ledger::book::{departure, omission};
use crate::ledger::{Halt, Request};
use crate::plan::Plan;
use crate::run::{Answer, Attempt, Effect, Ending, Hold, Launch, Level, Reason, Trouble};

pub struct ReplayGate<'a> {
    plan: &'a Arc<Plan>,
    launch: &'a Launch,
    /// The entries that the guest has not reached.
    ledger: VecDeque<Effect>,
    /// Whether the round has ended, so that there is no more to it than its ledger.
    is_over: bool,
    clock: Timestamp,
}

impl<'a> ReplayGate<'a> {
    /// `ledger` has the round's latest entry at each ordinal.
    pub fn new(
        plan: &'a Arc<Plan>,
        launch: &'a Launch,
        ledger: Vec<Effect>,
        is_over: bool,
    ) -> Self {
        Self { plan, launch, ledger: ledger.into(), is_over, clock: launch.clock }
    }
}

impl Gate for ReplayGate<'_> {
    fn plan(&self) -> &Arc<Plan> {
        self.plan
    }

    async fn call(&mut self, request: Request) -> Result<Answer, Halt> {
        let call = match permit(self.plan, self.launch, request) {
            Ok(call) => call,
            Err(refusal) => return Ok(refusal.answer(self.clock)),
        };
        let how = match self.ledger.pop_front() {
            Some(effect) if effect.request != call.fingerprint() => departure(&effect, &call),
            Some(Effect { answer: Some(answer), .. }) => {
                self.clock = self.clock.max(answer.at);
                return Ok(Answer { at: self.clock, ..answer });
            }
            _ if self.is_over => {
                format!("the step asks for `{}`, which has no recorded answer", call.summary())
            }
            _ => return Err(Halt::End(Ending::Interrupted)),
        };
        Err(Halt::blocked(Reason::Diverged, how))
    }

    fn lease(&mut self, _: String, _: Option<Hold>) -> Result<(), Halt> {
        Ok(())
    }

    fn log(&mut self, _: Level, _: &str) {}

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn returned(&mut self, ending: Ending) -> Ending {
        let missed = self.ledger.iter().find(|effect| effect.may_have_landed() && !effect.is_aside);
        missed.map_or(ending, |write| {
            Ending::Stopped(Trouble::new(Reason::Diverged, omission(write)))
        })
    }

    fn close(self, ending: Ending) -> Attempt {
        ending.into()
    }
}
