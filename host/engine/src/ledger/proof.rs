//! Settles file effects in doubt by looking at the file.

use stepwell_rules::effect::{Answer, Head, Impact};
use stepwell_rules::run::{Change, Effect};
use stepwell_sandbox::{Halt, clock};

use super::OwnedRun;
use super::deadlines::Deadlines;
use super::pending::PendingChanges;
use crate::effect::{Channel, Finding};

/// Says whether the effect was still unsettled, and so has been examined.
pub async fn examine_own(
    run: &OwnedRun,
    deadlines: &Deadlines,
    channel: &mut dyn Channel,
    effect: &mut Effect,
) -> Result<bool, Halt> {
    if effect.is_unsettled() {
        // Another run may have settled it while this one waited for the lock.
        let stored = run.store.ledger(run.id, effect.id.step, effect.id.round).await?;
        if let Some(stored) = stored.into_iter().find(|stored| stored.id == effect.id) {
            *effect = Effect { take: effect.take, ..stored };
        }
    }
    if !effect.is_unsettled() {
        return Ok(false);
    }
    let finding = deadlines.until_dropped(channel.examine(effect)).await?;
    adopt(effect, finding);
    Ok(true)
}

/// Commits the fate of each unsettled append to the channel's file.
pub async fn examine_others(
    run: &OwnedRun,
    deadlines: &Deadlines,
    channel: &mut dyn Channel,
    pending: &mut PendingChanges<'_>,
) -> Result<(), Halt> {
    let Some(target) = channel.target() else { return Ok(()) };
    for (other, mut effect) in run.store.unsettled(&target).await? {
        if effect.witness.is_some() {
            let finding = deadlines.until_dropped(channel.examine(&effect)).await?;
            adopt(&mut effect, finding);
            pending.add([Change::Proof { run: other, effect }], 0);
            pending.commit().await?;
        }
    }
    Ok(())
}

fn adopt(effect: &mut Effect, finding: Finding) {
    match finding {
        Finding::Landed => {
            let answer = Answer { head: Head::Done, body: Default::default(), at: clock::now() };
            effect.settle(answer, Impact::Certain);
        }
        Finding::Absent => {
            effect.sends = effect.sends.saturating_sub(1);
            effect.void();
        }
        Finding::Unknown(why) => {
            effect.doubt(why);
            effect.witness = None;
        }
    }
}
