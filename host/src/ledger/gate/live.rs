//! The gate to the world: it answers from the ledger where it can, and otherwise makes the call.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::{Gate, permit};
use crate::base::caps::OverCap;
use crate::base::{Digest, Timestamp};
use crate::ledger::book::{Book, Turn};
use crate::ledger::call::Call;
use crate::ledger::courier::Courier;
use crate::ledger::journal::Journal;
use crate::ledger::{Halt, Leash, Request, RunLink};
use crate::plan::Plan;
use crate::run::{Answer, Attempt, Ending, Head, Hold, Launch, Level, Reason, Trouble};

pub struct LiveGate<'a> {
    link: &'a RunLink,
    launch: &'a Launch,
    leash: &'a Leash,
    book: Book,
    journal: Journal<'a>,
    /// The guest's time: when the round began, or when its latest effect was answered.
    clock: Timestamp,
    requests: usize,
    answer_bytes: usize,
    /// When each request that was told to come back later may do so.
    throttled: HashMap<Digest, Timestamp>,
}

impl<'a> LiveGate<'a> {
    /// Loads what earlier attempts at the round recorded.
    pub async fn open(link: &'a RunLink, launch: &'a Launch, leash: &'a Leash) -> Result<Self> {
        let step = &launch.step;
        let ledger = match launch.has_ledger() {
            true => link.store.ledger(link.run, step.number, step.round).await?,
            false => Vec::new(),
        };
        Ok(Self {
            link,
            launch,
            leash,
            book: Book::open(step, launch.key, ledger),
            journal: Journal::new(link, step),
            clock: launch.clock,
            requests: 0,
            answer_bytes: 0,
            throttled: HashMap::new(),
        })
    }

    async fn answer(&mut self, call: &Call) -> Result<Answer, Halt> {
        match self.book.turn(call, Timestamp::now()) {
            Turn::Recorded(answer) => {
                self.journal.forget_repeated_lines();
                Ok(answer)
            }
            Turn::Diverged(how) => Err(Halt::blocked(Reason::Diverged, how)),
            Turn::Perform(mut entry) => loop {
                let request = entry.effect.request;
                let not_before = self
                    .throttled
                    .remove(&request)
                    .max(entry.effect.not_before)
                    .unwrap_or_default();
                let (link, leash, journal) = (self.link, self.leash, &mut self.journal);
                let mut courier = Courier { link, leash, journal, call, entry: *entry, not_before };
                let answer = courier.deliver().await.inspect_err(|_| {
                    self.throttled.insert(request, courier.not_before);
                })?;
                match self.book.after_saved_refusal(&courier.entry, call, Timestamp::now()) {
                    Some(anew) => *entry = anew,
                    None => {
                        self.book.note(courier.entry.effect);
                        return Ok(answer);
                    }
                }
            },
        }
    }
}

impl Gate for LiveGate<'_> {
    fn plan(&self) -> &Arc<Plan> {
        &self.link.plan
    }

    async fn call(&mut self, request: Request) -> Result<Answer, Halt> {
        self.requests += 1;
        self.plan()
            .caps
            .round_effects
            .check("the number of the round's effects", self.requests)
            .map_err(too_long)?;
        let call = match permit(&self.link.plan, self.launch, request) {
            Ok(call) => call,
            Err(refusal) => {
                self.log(Level::Warn, &format!("{}: {}", refusal.code, refusal.message));
                return Ok(refusal.answer(self.clock));
            }
        };
        let ordinal = self.book.next_ordinal();
        let mut answer = self.answer(&call).await?;

        self.answer_bytes += weight(&answer);
        self.plan()
            .caps
            .round_answers
            .check("the round's answers", self.answer_bytes)
            .map_err(too_long)?;
        if let Some(time) = answer.retry_after() {
            self.throttled.insert(call.fingerprint(), time);
        }
        let recorded = self.link.outside.answered_at(&self.launch.step, ordinal);
        self.clock = self.clock.max(recorded.unwrap_or(answer.at));
        answer.at = self.clock;
        Ok(answer)
    }

    fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<(), Halt> {
        let (launch, cap) = (self.launch, self.plan().caps.leases);
        let mut leases = self.link.leases.lock();
        match hold {
            _ if launch.step.role().is_check() => Err(Trouble::new(
                Reason::Error,
                "a check may only read, and cannot hold or release a lease",
            )),
            Some(hold) => {
                leases.hold(name, hold, launch, Timestamp::now(), cap).map_err(Trouble::from)
            }
            None => {
                leases.release(&name, launch);
                Ok(())
            }
        }
        .map_err(Halt::from)
    }

    fn log(&mut self, level: Level, message: &str) {
        self.journal.log(level, message);
    }

    async fn flush(&mut self) -> Result<()> {
        self.journal.commit().await
    }

    fn returned(&mut self, ending: Ending) -> Ending {
        match self.book.close() {
            Ok(changes) => {
                self.journal.add(changes, 0);
                ending
            }
            Err(how) => Ending::Stopped(Trouble::new(Reason::Diverged, how)),
        }
    }

    fn close(mut self, ending: Ending) -> Attempt {
        let (unsaved, unsaved_effects) = self.journal.take();
        Attempt {
            not_before: self.throttled.into_values().max(),
            has_open_writes: Some(self.book.has_open_writes()),
            unsaved,
            unsaved_effects,
            ..ending.into()
        }
    }
}

fn too_long(over: OverCap) -> Halt {
    Halt::blocked(Reason::Limit, format!("{over}, or split the step into rounds with `again`"))
}

/// About how much memory an answer takes.
fn weight(answer: &Answer) -> usize {
    let head = match &answer.head {
        Head::Http { headers, .. } => headers.iter().map(|(k, v)| k.len() + v.len()).sum(),
        Head::Entries(entries) => entries.iter().map(|e| e.name.len() + size_of_val(e)).sum(),
        Head::Done | Head::Exit { .. } | Head::Error { .. } => 0,
    };
    head + answer.body.len()
}
