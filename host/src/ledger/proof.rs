//! Settles file effects in doubt by looking at the file.

use super::courier::Courier;
use super::outside::{Channel, Finding};
use super::{Halt, RunLink};
use crate::base::Timestamp;
use crate::run::{Answer, Change, Effect, Head, Impact};

impl Courier<'_, '_> {
    /// Settles what can be proved about unsettled effects on the channel's file: this one, and
    /// appends of any run, whose evidence one more append would spoil.
    pub(super) async fn examine_file(&mut self, channel: &mut dyn Channel) -> Result<(), Halt> {
        let RunLink { store, run, .. } = self.link;
        let id = self.entry.effect.id;
        if self.entry.effect.is_unsettled() {
            // Another run may have settled it while this one waited for the lock.
            let stored = store.ledger(*run, id.step, id.round).await?;
            if let Some(stored) = stored.into_iter().find(|effect| effect.id == id) {
                self.entry.effect = Effect { take: self.entry.effect.take, ..stored };
            }
        }
        if self.entry.effect.is_unsettled() {
            let finding = self.leash.until_dropped(channel.examine(&self.entry.effect)).await?;
            adopt(&mut self.entry.effect, finding);
            self.save().await?;
        }
        let Some(target) = channel.target() else { return Ok(()) };
        for (run, mut effect) in store.unsettled(&target).await? {
            if effect.witness.is_some() {
                let finding = self.leash.until_dropped(channel.examine(&effect)).await?;
                adopt(&mut effect, finding);
                self.journal.add([Change::Proof { run, effect }], 0);
                self.journal.commit().await?;
            }
        }
        Ok(())
    }
}

fn adopt(effect: &mut Effect, finding: Finding) {
    match finding {
        Finding::Landed => {
            let answer =
                Answer { head: Head::Done, body: Default::default(), at: Timestamp::now() };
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
