//! How a round of a long step ends.

use std::time::Duration;

use crate::tools::Call;

/// Either the step's output `O`, or the state `S` for its next round.
///
/// Made by [`done`] and [`again`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Next<S, O>(pub(crate) Decision<S, O>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision<S, O> {
    Done(O),
    Again { state: S, sleep: Option<Duration>, signals: Vec<String>, calls: Option<Vec<Call>> },
}

/// Ends the step with its output.
pub fn done<S, O>(output: O) -> Next<S, O> {
    Next(Decision::Done(output))
}

/// Saves `state` in a checkpoint, and passes it to the next round.
pub fn again<S, O>(state: S) -> Next<S, O> {
    Next(Decision::Again { state, sleep: None, signals: Vec::new(), calls: None })
}

impl<S, O> Next<S, O> {
    /// Sleeps before the next round, if there is one. The sleep outlives pauses and crashes.
    pub fn after(mut self, delay: Duration) -> Self {
        if let Decision::Again { sleep, .. } = &mut self.0 {
            *sleep = Some(delay);
        }
        self
    }

    /// Waits for a signal of this name before the next round, which finds it in its
    /// [`Context::wake`](crate::Context::wake). Call this again for more names. Together with
    /// [`after`](Self::after), the wait ends with whichever comes first.
    pub fn on_signal(mut self, name: impl Into<String>) -> Self {
        if let Decision::Again { signals, .. } = &mut self.0 {
            signals.push(name.into());
        }
        self
    }

    /// Makes [tool calls](crate::tools), all at once. The next round begins when they have ended,
    /// and finds their results in its [`Context::wake`](crate::Context::wake). A round that calls
    /// tools waits for nothing else.
    pub fn calling(mut self, more: impl IntoIterator<Item = Call>) -> Self {
        if let Decision::Again { calls, .. } = &mut self.0 {
            calls.get_or_insert_default().extend(more);
        }
        self
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
