//! Divides instances, threads and schema helpers among runs, so that none can take all.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Seats that are kept for each run: four at the default concurrency, and one at a high one.
const OWN_SEATS_IN_ALL: u32 = 128;
const MOST_OWN_SEATS: u32 = 4;
/// Each seat takes over 4 GiB of address space.
const MOST_RESERVED_SEATS: u32 = 4096;
/// For listing the steps of new plugins, which no run may be there for.
const LOADING_SEATS: u32 = 8;
const FEWEST_COMMON_SEATS: u32 = 256;
const MOST_COMMON_SEATS: u32 = 1024;
const SCHEMA_HELPERS_PER_RUN: usize = 2;

/// The room for instances in the engine. A usual one takes one seat.
pub struct Seats {
    pub total: u32,
    own: u32,
    /// Enough for the own seats of all runs that execute at once.
    reserved: Semaphore,
    common: Semaphore,
}

impl Seats {
    pub fn new(concurrency: u16) -> Self {
        let runs = u32::from(concurrency).max(1);
        let own = (OWN_SEATS_IN_ALL / runs).clamp(1, MOST_OWN_SEATS);
        let reserved = (own * runs).min(MOST_RESERVED_SEATS) + LOADING_SEATS;
        let common = runs.clamp(FEWEST_COMMON_SEATS, MOST_COMMON_SEATS);
        Self {
            total: reserved + common,
            own,
            reserved: Semaphore::new(reserved as usize),
            common: Semaphore::new(common as usize),
        }
    }
}

/// One run's part of the sandbox, which all of its attempts draw on.
pub struct Share {
    seats: Arc<Seats>,
    own_seats: Semaphore,
    /// A run has one place in the queue for common seats, so runs get those in turn.
    place_in_queue: Semaphore,
    /// For guests that compute for more than a turn.
    pub(super) threads: Semaphore,
    pub(super) schema_helpers: Semaphore,
}

/// Room for one instance, until this is dropped.
pub struct Seat<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Share {
    pub(super) fn new(seats: Arc<Seats>) -> Self {
        Self {
            own_seats: Semaphore::new(seats.own as usize),
            place_in_queue: Semaphore::new(1),
            threads: Semaphore::new(Handle::current().metrics().num_workers()),
            schema_helpers: Semaphore::new(SCHEMA_HELPERS_PER_RUN),
            seats,
        }
    }

    /// Waits for seats of the run's own or for common ones, whichever come first.
    pub(super) async fn seat(&self, count: u32) -> Seat<'_> {
        let own = async {
            let own = self.own_seats.acquire_many(count).await.ok();
            [own, self.seats.reserved.acquire_many(count).await.ok()]
        };
        let common = async {
            let _place = self.place_in_queue.acquire().await;
            [None, self.seats.common.acquire_many(count).await.ok()]
        };
        tokio::select! {
            biased;
            _permits = own, if count <= self.seats.own => Seat { _permits },
            _permits = common => Seat { _permits },
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    #[tokio::test]
    async fn a_freed_seat_goes_to_each_waiting_run_in_turn() {
        let seats = Arc::new(Seats::new(128));
        let [greedy, late] = [(); 2].map(|()| Share::new(seats.clone()));
        let take = |share| unconstrained(Share::seat(share, 1));
        let mut held: Vec<_> = std::iter::from_fn(|| take(&greedy).now_or_never()).collect();
        let _own = take(&late).now_or_never().unwrap();

        let mut waiting = [&greedy, &greedy, &greedy, &late].map(|share| Box::pin(take(share)));
        assert!(waiting.iter_mut().all(|seat| seat.now_or_never().is_none()));
        held.truncate(held.len() - 2);
        let seated = waiting.each_mut().map(|seat| seat.now_or_never());
        assert_eq!(seated.each_ref().map(Option::is_some), [true, false, false, true]);
    }
}
