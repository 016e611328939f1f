//! The rows that runs share. Each job names those that it needs, so that a transaction can lock them
//! in one order and read them in one go. Work that shares nothing waits for no other.

use std::collections::BTreeSet;

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::run::{Change, RunId};

use super::tx::Tx;
use crate::store::Commit;

/// In the order in which they are locked. Keys come first, since few want the same one, and all wait
/// for whoever has the others.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shared {
    Key(Digest),
    Lane(String),
    /// That of a grant, in the plan of a run.
    Meter(RunId, String),
    Rate(Digest),
}

impl Shared {
    pub fn by(commit: &Commit) -> impl Iterator<Item = Self> {
        let send = commit.send.as_deref();
        let rate = send.and_then(|send| Some(Self::Rate(send.rate.as_ref()?.key)));
        let meter =
            send.and_then(|send| Some(Self::Meter(commit.run, send.meter.as_ref()?.grant.clone())));
        let changed = commit.changes.iter().filter_map(|change| match change {
            Change::Metered { grant, .. } => Some(Self::Meter(commit.run, grant.clone())),
            Change::Claim { value, .. } | Change::Settle { value, .. } => {
                Some(Self::Key(value.key))
            }
            &Change::Free { key, .. } => Some(Self::Key(key)),
            change => change.step().map(|step| Self::Lane(step.lane.clone())),
        });
        changed.chain(rate).chain(meter)
    }

    pub fn is_lane(&self) -> bool {
        matches!(self, Self::Lane(_))
    }
}

pub fn lock(tx: &mut Tx<'_>, shared: &BTreeSet<Shared>) -> Result<()> {
    let (mut lanes, mut meters, mut rates, mut keys) = (vec![], BTreeSet::new(), vec![], vec![]);
    for row in shared {
        match row {
            Shared::Lane(lane) => lanes.push(lane.as_str()),
            Shared::Meter(run, grant) => {
                let run = tx.hold(*run)?.seq;
                meters.insert((tx.label(run)?.plan.clone(), grant.clone()));
            }
            Shared::Rate(key) => rates.push(*key),
            Shared::Key(key) => keys.push(*key),
        }
    }
    tx.keys.lock(tx.db, keys)?;
    tx.rules.load(tx.db, lanes)?;
    meters.into_iter().try_for_each(|meter| tx.meters.open(tx.db, meter).map(drop))?;
    rates.into_iter().try_for_each(|key| tx.rates.open(tx.db, key).map(drop))
}
