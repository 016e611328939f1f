//! How a round of a long step ends.

use std::time::Duration;

/// Either the step's output `O`, or the state `S` for its next round.
///
/// Made by [`done`] and [`again`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Next<S, O>(pub(crate) Turn<S, O>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Turn<S, O> {
    Done(O),
    Again { state: S, sleep: Option<Duration> },
}

/// Ends the step with its output.
pub fn done<S, O>(output: O) -> Next<S, O> {
    Next(Turn::Done(output))
}

/// Saves `state` in a checkpoint, and passes it to the next round.
pub fn again<S, O>(state: S) -> Next<S, O> {
    Next(Turn::Again { state, sleep: None })
}

impl<S, O> Next<S, O> {
    /// Sleeps before the next round, if there is one. The sleep outlives pauses and crashes.
    pub fn after(mut self, delay: Duration) -> Self {
        if let Turn::Again { sleep, .. } = &mut self.0 {
            *sleep = Some(delay);
        }
        self
    }
}
