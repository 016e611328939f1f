//! Keeps a script's instance from one round to the next, so that a quick `await` restores nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use stepwell_rules::run::Launch;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::instance::Instance;

const MOST_PER_RUN: usize = 4;

/// An instance whose heap is that of its step's latest checkpoint.
pub struct Warm {
    pub instance: Instance,
    /// A copy of that heap, unless it is still the script's image.
    pub saved: Option<Vec<u8>>,
}

/// Those of one run.
pub struct WarmInstances {
    room: Arc<Semaphore>,
    kept: Mutex<VecDeque<Kept>>,
}

struct Kept {
    step: u32,
    /// The round that it is ready for, which has the delta as its heap's last.
    round: u32,
    delta: Bytes,
    warm: Warm,
    _permit: OwnedSemaphorePermit,
}

impl WarmInstances {
    pub fn new(room: Arc<Semaphore>) -> Self {
        Self { room, kept: Mutex::default() }
    }

    /// Keeps the instance in which this launch has ended with `delta`, if there is room.
    pub(super) fn keep(&self, Launch { step, .. }: &Launch, delta: Bytes, warm: Warm) {
        let mut kept = self.kept.lock();
        // An attempt that was dropped may have got this far.
        kept.retain(|kept| kept.step != step.number);
        if kept.len() == MOST_PER_RUN {
            kept.pop_front();
        }
        if let Ok(_permit) = self.room.clone().try_acquire_owned() {
            kept.push_back(Kept { step: step.number, round: step.round + 1, delta, warm, _permit });
        }
    }

    pub(super) fn take(&self, Launch { step, .. }: &Launch) -> Option<Warm> {
        let mut kept = self.kept.lock();
        let place = kept.iter().position(|kept| kept.step == step.number)?;
        let Kept { round, delta, warm, .. } = kept.remove(place)?;
        (round == step.round && step.heap.last() == Some(&delta)).then_some(warm)
    }
}
