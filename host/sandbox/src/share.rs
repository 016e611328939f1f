//! Divides instances, threads and schema helpers among runs, so that none can take all.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::SchemaChecker;
use crate::script::WarmInstances;

/// Units that are kept for each run: four at the default concurrency, and one at a high one.
const OWN_UNITS_IN_ALL: u32 = 128;
const MOST_OWN_UNITS: u32 = 4;
/// Each unit takes over 4 GiB of address space.
const MOST_RESERVED_UNITS: u32 = 4096;
/// For listing the steps of new plugins, which no run may be there for.
const LOADING_UNITS: u32 = 8;
const FEWEST_COMMON_UNITS: u32 = 256;
const MOST_COMMON_UNITS: u32 = 1024;
/// For the instances of scripts that are kept from one round to the next.
const WARM_UNITS: u32 = 64;
const SCHEMA_HELPERS_PER_RUN: usize = 2;

/// The room for instances in the engine. A usual one takes one unit.
pub struct InstancePool {
    pub total: u32,
    own: u32,
    /// Enough for the own units of all runs that execute at once.
    reserved: Semaphore,
    common: Semaphore,
    warm: Arc<Semaphore>,
}

impl InstancePool {
    pub fn new(concurrency: u16) -> Self {
        let runs = u32::from(concurrency).max(1);
        let own = (OWN_UNITS_IN_ALL / runs).clamp(1, MOST_OWN_UNITS);
        let reserved = (own * runs).min(MOST_RESERVED_UNITS) + LOADING_UNITS;
        let common = runs.clamp(FEWEST_COMMON_UNITS, MOST_COMMON_UNITS);
        Self {
            total: reserved + common + WARM_UNITS,
            warm: Semaphore::new(WARM_UNITS as usize).into(),
            own,
            reserved: Semaphore::new(reserved as usize),
            common: Semaphore::new(common as usize),
        }
    }
}

/// One run's part of the sandbox, which all of its attempts draw on.
pub struct Share {
    pool: Arc<InstancePool>,
    own_units: Semaphore,
    /// A run has one place in the queue for common units, so runs get those in turn.
    place_in_queue: Semaphore,
    /// For guests that compute for more than a turn.
    pub(super) threads: Semaphore,
    pub(super) schema_helpers: Semaphore,
    pub(super) schemas: Arc<SchemaChecker>,
    pub(super) warm: WarmInstances,
}

/// Room for one instance, until this is dropped.
pub struct InstancePermit<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Share {
    pub(super) fn new(pool: Arc<InstancePool>, schemas: Arc<SchemaChecker>) -> Self {
        Self {
            own_units: Semaphore::new(pool.own as usize),
            place_in_queue: Semaphore::new(1),
            threads: Semaphore::new(Handle::current().metrics().num_workers()),
            schema_helpers: Semaphore::new(SCHEMA_HELPERS_PER_RUN),
            schemas,
            warm: WarmInstances::new(pool.warm.clone()),
            pool,
        }
    }

    /// Waits for units of the run's own or for common ones, whichever come first.
    pub(super) async fn reserve(&self, count: u32) -> InstancePermit<'_> {
        let own = async {
            let own = self.own_units.acquire_many(count).await.ok();
            [own, self.pool.reserved.acquire_many(count).await.ok()]
        };
        let common = async {
            let _place = self.place_in_queue.acquire().await;
            [None, self.pool.common.acquire_many(count).await.ok()]
        };
        tokio::select! {
            biased;
            _permits = own, if count <= self.pool.own => InstancePermit { _permits },
            _permits = common => InstancePermit { _permits },
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use stepwell_rules::base::caps::HostCaps;
    use tokio::task::unconstrained;

    use super::*;
    use crate::helper::Helper;

    #[tokio::test]
    async fn a_freed_seat_goes_to_each_waiting_run_in_turn() {
        let pool = Arc::new(InstancePool::new(128));
        let schemas = Arc::new(SchemaChecker::new(&Helper::at(""), HostCaps::DEFAULT));
        let [greedy, late] = [(); 2].map(|()| Share::new(pool.clone(), schemas.clone()));
        let take = |share| unconstrained(Share::reserve(share, 1));
        let mut held: Vec<_> = std::iter::from_fn(|| take(&greedy).now_or_never()).collect();
        let _own = take(&late).now_or_never().unwrap();

        let mut waiting = [&greedy, &greedy, &greedy, &late].map(|share| Box::pin(take(share)));
        assert!(waiting.iter_mut().all(|reserve| reserve.now_or_never().is_none()));
        held.truncate(held.len() - 2);
        let seated = waiting.each_mut().map(|reserve| reserve.now_or_never());
        assert_eq!(seated.each_ref().map(Option::is_some), [true, false, false, true]);
    }
}
