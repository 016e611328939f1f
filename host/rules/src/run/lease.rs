//! Notes on outside claims that expire. A run must not go on relying on one that has.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Launch, Reason, Step, Trouble};
use crate::base::Timestamp;
use crate::base::caps::{Cap, OverCap};

/// A run's leases, as its machine and its attempts share them.
pub type SharedLeases = Arc<Mutex<Leases>>;

/// The leases of a run, by name. They are stored whole, with whatever commit comes next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leases {
    /// Rises with every change, so that a store can keep the later of two.
    pub version: u64,
    /// An operator has accepted all expiries up to this time.
    waived_until: Option<Timestamp>,
    held: BTreeMap<String, Lease>,
}

/// What a step says about a claim.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub expires_at: Timestamp,
    pub renewable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub hold: Hold,
    /// The path of the step that held it last.
    pub holder: String,
    /// The holder's restarts and round at that time.
    taken_in: (u32, u32),
    taken_at: Timestamp,
    /// The round in which the holder first took it, before any renewal.
    first_round: u32,
    /// Whether its expiry is the holder's to deal with. This follows from the holder's state.
    #[serde(skip)]
    is_returnable: bool,
}

impl Lease {
    /// Whether `holder` took or renewed it in its current round.
    fn is_from_round_of(&self, holder: &Step) -> bool {
        self.taken_in == (holder.restarts, holder.round)
    }

    /// Whether `holder` had no need of it before its current round.
    pub fn began_in_round_of(&self, holder: &Step) -> bool {
        self.first_round == holder.round
    }

    /// Whether it may be newer than what an attempt is saying, because that is a repetition.
    fn may_outdate(&self, Launch { step, clock, is_first, .. }: &Launch) -> bool {
        !is_first
            && if self.holder == step.path {
                self.is_from_round_of(step)
            } else {
                self.taken_at >= *clock
            }
    }
}

impl Leases {
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Lease)> {
        self.held.iter()
    }

    /// Notes a hold. A round that is attempted again repeats its old holds, which must not undo
    /// a renewal.
    pub fn hold(
        &mut self,
        name: String,
        hold: Hold,
        launch: &Launch,
        now: Timestamp,
        cap: Cap,
    ) -> Result<(), OverCap> {
        let Step { path, restarts, round, .. } = &launch.step;
        let first_round = match self.held.get(&name) {
            Some(known)
                if known.may_outdate(launch) && known.hold.expires_at >= hold.expires_at =>
            {
                return Ok(());
            }
            Some(known) if known.holder == *path => known.first_round.min(*round),
            Some(_) => *round,
            None => {
                cap.check("the number of the run's leases", self.held.len() + 1).map(|()| *round)?
            }
        };
        let (holder, taken_in) = (path.clone(), (*restarts, *round));
        let lease =
            Lease { hold, holder, taken_in, taken_at: now, first_round, is_returnable: false };
        self.held.insert(name, lease);
        self.version += 1;
        Ok(())
    }

    /// Notes a release. One that is repeated must not end what another step has taken since.
    pub fn release(&mut self, name: &str, launch: &Launch) {
        self.remove(|held, lease| {
            held == name && (lease.holder == launch.step.path || !lease.may_outdate(launch))
        });
    }

    /// Fails if a lease has expired that cannot go back to its step.
    pub fn test(&self, now: Timestamp) -> Result<(), Trouble> {
        let breached = self
            .held
            .iter()
            .filter(|(_, lease)| !lease.is_returnable && self.is_breached(lease, now));
        match breached.min_by_key(|(_, lease)| lease.hold.expires_at) {
            Some((name, Lease { hold, holder, .. })) => Err(Trouble::new(
                Reason::LeaseExpired,
                format!("the lease `{name}`, held by {holder}, expired at {}", hold.expires_at),
            )),
            None => Ok(()),
        }
    }

    /// Whether a lease has expired, and no operator has accepted that.
    pub fn is_breached(&self, lease: &Lease, now: Timestamp) -> bool {
        lease.hold.expires_at <= now && Some(lease.hold.expires_at) > self.waived_until
    }

    /// The expired leases that go back to a step whose round begins now.
    pub(super) fn returned_to(&self, step: &Step, now: Timestamp) -> Vec<String> {
        let is_returned = |lease: &Lease| {
            lease.holder == step.path && lease.hold.renewable && lease.hold.expires_at <= now
        };
        self.held
            .iter()
            .filter(|(_, lease)| is_returned(lease))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Keeps up with a step that has changed.
    pub(super) fn follow(&mut self, step: &Step) {
        for (name, lease) in self.held.iter_mut().filter(|(_, lease)| lease.holder == step.path) {
            let is_between_rounds = step.clock.is_none() && !step.is_over();
            let is_told = step.cue.expired_leases.contains(name) && !lease.is_from_round_of(step);
            lease.is_returnable = lease.hold.renewable && (is_between_rounds || is_told);
        }
    }

    /// A round has ended. What it was told of, and did not take again, it has given up.
    pub(super) fn end_round(&mut self, step: &Step) {
        self.remove(|name, lease| {
            lease.holder == step.path
                && step.cue.expired_leases.contains(name)
                && !lease.is_from_round_of(step)
        });
    }

    /// Accepts all expiries up to a time.
    pub fn waive(&mut self, until: Timestamp) {
        self.waived_until = Some(until);
        self.version += 1;
    }

    pub(super) fn remove(&mut self, is_gone: impl Fn(&String, &Lease) -> bool) {
        let before = self.held.len();
        self.held.retain(|name, lease| !is_gone(name, lease));
        self.version += u64::from(self.held.len() < before);
    }
}
