//! A round that is parked, because one of its calls may not go yet.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::HeldWrite;
use crate::base::Timestamp;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// Many times what it takes to answer one call again from the ledger.
const WAIT_PER_CALL: Duration = Duration::from_millis(2);

/// What one call has been through, as far as the attempt after a parking must know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    /// The call's place in its round.
    pub ordinal: u32,
    pub cause: DelayCause,
    /// It is not sent before this time.
    pub until: Timestamp,
    /// Whether its rate has given it that time.
    pub has_turn: bool,
    /// How many of its sends have settled nothing.
    pub tries: u32,
    /// When the first of those ended that left it in doubt.
    pub in_doubt_since: Option<Timestamp>,
    /// When it was first answered 429.
    pub throttled_since: Option<Timestamp>,
    /// How often its token was refused.
    pub renewals: u32,
    /// How often its meter has had it wait for the calls in flight.
    #[serde(default)]
    pub meter_waits: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DelayCause {
    /// The backoff before it is sent again.
    #[default]
    Backoff,
    /// Its grant's `rate` or `meter`, or a `Retry-After`.
    Rate,
    /// Its grant's `approve`. When the delay ends, it counts as denied.
    Approval(HeldWrite),
}

impl Delay {
    /// The wait before the next send, which doubles from the second try on.
    pub fn backoff(tries: u32) -> Duration {
        let doublings = tries.checked_sub(2);
        doublings.map_or(Duration::ZERO, |doublings| {
            (FIRST_BACKOFF * (1 << doublings.min(8))).min(LONGEST_BACKOFF)
        })
    }

    /// A parked round is answered again from its ledger, up to this call. Parking only for a wait
    /// that is much longer than that keeps a round with many calls from becoming quadratic.
    pub fn is_worth_parking(&self, now: Timestamp) -> bool {
        self.until - now > WAIT_PER_CALL * (self.ordinal + 5)
    }
}
