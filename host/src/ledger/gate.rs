//! The gate of one attempt: every request of its guest comes through here, one at a time.

use std::collections::HashMap;

use anyhow::Result;

use super::book::{Book, Turn};
use super::call::{Call, Refusal, Request};
use super::courier::{Courier, retry_after};
use super::journal::Journal;
use super::permit::Permits;
use super::{Halt, Leash, RunLink};
use crate::base::caps::{Caps, OverCap};
use crate::base::{Digest, Timestamp};
use crate::run::{Answer, Attempt, Ending, ErrorCode, Head, Hold, Launch, Level, Reason, Trouble};

pub struct Gate<'a> {
    link: &'a RunLink,
    launch: &'a Launch,
    leash: &'a Leash,
    permits: Permits<'a>,
    book: Book,
    journal: Journal<'a>,
    /// The guest's time: when the round began, or when its latest effect was answered.
    clock: Timestamp,
    requests: usize,
    answer_bytes: usize,
    /// When each request that was told to come back later may do so.
    throttled: HashMap<Digest, Timestamp>,
}

impl<'a> Gate<'a> {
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
            permits: Permits { plan: &link.plan, held: &launch.task.grants },
            book: Book::open(step, launch.key, ledger),
            journal: Journal::new(link, step),
            clock: launch.clock,
            requests: 0,
            answer_bytes: 0,
            throttled: HashMap::new(),
        })
    }

    pub fn caps(&self) -> &'a Caps {
        &self.link.plan.caps
    }

    /// Answers a request. The future must be driven to its end, which the leash bounds.
    pub async fn call(&mut self, request: Request) -> Result<Answer, Halt> {
        self.requests += 1;
        self.caps()
            .round_effects
            .check("the number of the round's effects", self.requests)
            .map_err(too_long)?;
        let call = match self.permit(request) {
            Ok(call) => call,
            Err(refusal) => {
                self.log(Level::Warn, &format!("{}: {}", refusal.code, refusal.message));
                return Ok(refusal.answer(self.clock));
            }
        };
        let mut answer = self.answer(&call).await?;

        self.answer_bytes += weight(&answer);
        self.caps()
            .round_answers
            .check("the round's answers", self.answer_bytes)
            .map_err(too_long)?;
        if let Some(time) = retry_after(&answer) {
            self.throttled.insert(call.fingerprint(), time);
        }
        self.clock = self.clock.max(answer.at);
        answer.at = self.clock;
        Ok(answer)
    }

    fn permit(&self, request: Request) -> Result<Call, Refusal> {
        let call = self.permits.permit(request)?;
        if call.is_write() && self.launch.step.role().is_check() {
            let message = format!("a check may only read, and `{}` is a write", call.summary());
            return Err(Refusal::new(ErrorCode::Denied, message));
        }
        Ok(call)
    }

    async fn answer(&mut self, call: &Call) -> Result<Answer, Halt> {
        match self.book.turn(call, Timestamp::now()) {
            Turn::Recorded(answer) => {
                self.journal.forget_repeated_lines();
                Ok(answer)
            }
            Turn::Diverged(how) => Err(Halt::blocked(Reason::Diverged, how)),
            Turn::Perform(entry) => {
                let request = entry.effect.request;
                let not_before = self.throttled.remove(&request).unwrap_or_default();
                let (link, leash, journal) = (self.link, self.leash, &mut self.journal);
                let mut courier = Courier { link, leash, journal, call, entry: *entry, not_before };
                let answer = courier.deliver().await.inspect_err(|_| {
                    self.throttled.insert(request, courier.not_before);
                })?;
                self.book.note(courier.entry.effect);
                Ok(answer)
            }
        }
    }

    /// Notes a lease, or with no `hold` its release. Either is saved with the run's next commit.
    pub fn lease(&mut self, name: String, hold: Option<Hold>) -> Result<(), Halt> {
        let (launch, cap) = (self.launch, self.caps().leases);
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

    /// Adds a line to the step's log.
    pub fn log(&mut self, level: Level, message: &str) {
        self.journal.log(level, message);
    }

    /// Commits the reads and log lines so far, so that a long round can be watched.
    pub async fn flush(&mut self) -> Result<()> {
        self.journal.commit().await
    }

    /// The guest has returned. This is `ending`, unless the guest has diverged from its ledger.
    pub fn returned(&mut self, ending: Ending) -> Ending {
        match self.book.close() {
            Ok(changes) => {
                self.journal.add(changes, 0);
                ending
            }
            Err(how) => Ending::Stopped(Trouble::new(Reason::Diverged, how)),
        }
    }

    /// Ends the attempt, and hands over what the checkpoint must store.
    pub fn close(mut self, ending: Ending, fuel: u64) -> Attempt {
        let (unsaved, unsaved_effects) = self.journal.take();
        Attempt {
            ending,
            fuel,
            not_before: self.throttled.into_values().max(),
            has_open_writes: Some(self.book.has_open_writes()),
            unsaved,
            unsaved_effects,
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
