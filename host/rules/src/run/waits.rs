//! What a round leaves open when it ends, and what the next one is told of that.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Awaited, CallResult, HeapDelta, Signal, ToolCall, Wake};
use crate::base::{Digest, Json, Timestamp};

/// Names a wait among those of its step. Tickets count from 0.
pub type Ticket = u32;

/// How a round ends that is not the step's last.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub state: Json,
    /// What a script saves, whose `state` is null.
    pub heap: Option<HeapDelta>,
    /// These get the next tickets, in order.
    pub opens: Vec<Opening>,
    /// Waits of earlier rounds that are no longer wanted. A call that has started still ends.
    pub drops: Vec<Ticket>,
    pub wakes: Wakes,
}

/// A wait, as a round asks for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    Timer(Duration),
    /// For the oldest queued signal that has one of these names.
    Signal(Vec<String>),
    Call(ToolCall),
}

/// When the next round begins. All but the last are the waits of `plugin.wit`, which leave nothing
/// open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wakes {
    /// When its timer, if any, has ended.
    #[default]
    AfterSleep,
    /// With its signal or its timer, whichever comes first.
    OnSignal,
    /// When all of its calls have ended.
    WithResults,
    /// When this many of its waits have ended. The others stay open.
    After(u32),
}

/// The open waits of a step. Its calls are steps, which know their tickets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waits {
    pub wakes: Wakes,
    pub next_ticket: Ticket,
    pub timers: BTreeMap<Ticket, Timestamp>,
    pub signals: BTreeMap<Ticket, Vec<String>>,
}

/// The end of one wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub ticket: Ticket,
    pub happened: Happened,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Happened {
    Timer,
    Signal(Signal),
    Call(CallResult),
}

impl Checkpoint {
    pub fn sleeping(state: Json, sleep: Option<Duration>) -> Self {
        Self::new(state, sleep.map(Opening::Timer), Wakes::AfterSleep)
    }

    pub fn listening(state: Json, names: Vec<String>, timeout: Option<Duration>) -> Self {
        let opens = [Opening::Signal(names)].into_iter().chain(timeout.map(Opening::Timer));
        Self::new(state, opens, Wakes::OnSignal)
    }

    pub fn calling(state: Json, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self::new(state, calls.into_iter().map(Opening::Call), Wakes::WithResults)
    }

    fn new(state: Json, opens: impl IntoIterator<Item = Opening>, wakes: Wakes) -> Self {
        Self { state, heap: None, opens: opens.into_iter().collect(), drops: Vec::new(), wakes }
    }

    /// Each with its place among all that the round opens.
    pub fn calls(&self) -> impl Iterator<Item = (u32, &ToolCall)> {
        (0..).zip(&self.opens).filter_map(|(place, opening)| match opening {
            Opening::Call(call) => Some((place, call)),
            Opening::Timer(_) | Opening::Signal(_) => None,
        })
    }

    /// The length of its first timer.
    pub fn sleep(&self) -> Option<Duration> {
        self.opens
            .iter()
            .find_map(|it| if let Opening::Timer(sleep) = it { Some(*sleep) } else { None })
    }

    /// Rounds are stored with this, so it must never change for a wait that a release had. A heap is
    /// left out, since its padding differs from one instance to the next.
    pub(super) fn hash(&self) -> Digest {
        let state = self.state.as_str().as_bytes();
        let words = self.opens.iter().flat_map(Opening::words).map(str::as_bytes);
        match &self.wakes {
            Wakes::AfterSleep | Wakes::OnSignal => {
                let sleep = self.sleep().map_or(u128::MAX, |sleep| sleep.as_millis()).to_le_bytes();
                Digest::of_parts([b"again", state, &sleep].into_iter().chain(words))
            }
            Wakes::WithResults => Digest::of_parts([b"calls", state].into_iter().chain(words)),
            Wakes::After(count) => {
                let length = |opening: &Opening| match opening {
                    Opening::Timer(sleep) => sleep.as_millis() as u64,
                    other => other.words().len() as u64,
                };
                let dropped = self.drops.iter().chain([count]).map(|&number| number.into());
                let numbers = self.opens.iter().map(length).chain(dropped);
                let numbers: Vec<u8> = numbers.flat_map(u64::to_le_bytes).collect();
                Digest::of_parts([b"waits", state, &numbers].into_iter().chain(words))
            }
        }
    }
}

impl Opening {
    fn words(&self) -> Vec<&str> {
        match self {
            Self::Timer(_) => Vec::new(),
            Self::Signal(names) => names.iter().map(String::as_str).collect(),
            Self::Call(ToolCall { tool, input }) => {
                vec![tool, input.as_ref().map_or("", Json::as_str)]
            }
        }
    }
}

impl Waits {
    /// Takes in the timers and signal waits of a round that has ended.
    pub(super) fn open(
        &mut self,
        Checkpoint { opens, drops, wakes, .. }: &Checkpoint,
        now: Timestamp,
    ) {
        self.wakes = wakes.clone();
        for (ticket, opening) in (self.next_ticket..).zip(opens) {
            match opening {
                Opening::Timer(sleep) => _ = self.timers.insert(ticket, now + *sleep),
                Opening::Signal(names) => drop(self.signals.insert(ticket, names.clone())),
                Opening::Call(_) => {}
            }
        }
        self.next_ticket += opens.len() as Ticket;
        drops.iter().for_each(|&ticket| self.close(ticket));
    }

    fn close(&mut self, ticket: Ticket) {
        self.timers.remove(&ticket);
        self.signals.remove(&ticket);
    }

    /// Whether the next round may begin, if so many waits have ended and so many calls have not.
    pub(super) fn are_over(&self, ended: usize, open_calls: usize) -> bool {
        match self.wakes {
            Wakes::AfterSleep => ended == self.timers.len(),
            Wakes::OnSignal => ended > 0,
            Wakes::WithResults => open_calls == 0,
            Wakes::After(count) => ended >= count as usize,
        }
    }

    /// Closes the waits that have ended, and gives what the next round is told.
    pub(super) fn end(&mut self, mut events: Vec<Event>) -> Wake {
        if let Wakes::After(_) = self.wakes {
            events.iter().for_each(|event| self.close(event.ticket));
            return Wake::Events(events);
        }
        events.sort_by_key(|event| event.ticket);
        let mut happened = events.into_iter().map(|event| event.happened);
        match std::mem::take(self).wakes {
            Wakes::OnSignal => match happened.next() {
                Some(Happened::Signal(signal)) => Wake::Signal(signal),
                _ => Wake::TimedOut,
            },
            Wakes::WithResults => {
                let result = |it| if let Happened::Call(result) = it { Some(result) } else { None };
                Wake::Results(happened.filter_map(result).collect())
            }
            Wakes::AfterSleep | Wakes::After(_) => Wake::Ready,
        }
    }

    /// Of all that is open, what needs an operator most.
    pub(super) fn awaited(&self) -> Awaited {
        match (self.signals.is_empty(), self.timers.is_empty()) {
            (false, _) => Awaited::Signal,
            (true, false) => Awaited::Timer,
            (true, true) => Awaited::Calls,
        }
    }
}
