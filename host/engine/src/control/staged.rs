//! Removing the staged files of writes that were cut off, and that no run will finish.

use anyhow::Result;
use stepwell_rules::base::text;
use stepwell_rules::run::{Change, Effect, RunId};

use super::Stepwell;
use crate::store::{EffectFilter, EffectSet};

impl Stepwell {
    /// Those of all runs, as far as they are on this machine. The act that has led here has been
    /// stored, so a failure is only warned of, and is left for the next such act.
    pub(super) async fn remove_staged_files(&self) {
        let filter = EffectFilter { among: EffectSet::AbandonedFiles, ..EffectFilter::default() };
        for listed in self.store.effects(filter, usize::MAX).await.into_iter().flatten() {
            let summary = listed.item.effect.summary.clone();
            if let Some(run) = listed.run
                && let Err(error) = self.remove_staged_file(run.id, listed.item.effect).await
            {
                tracing::warn!(
                    "the staged file of `{}` is left: {error:#}",
                    text::escape(&summary)
                );
            }
        }
    }

    async fn remove_staged_file(&self, id: RunId, mut effect: Effect) -> Result<()> {
        let detail = self.store.detail(id, 0).await?;
        let Some(was_there) = self.files.remove_staged(&detail.plan, &effect).await? else {
            return Ok(());
        };
        if was_there && effect.is_unsettled() {
            effect.sends = effect.sends.saturating_sub(1);
            effect.void();
        }
        effect.witness = None;
        self.try_commit(&detail.run, vec![Change::Effect(effect)]).await.map(drop)
    }
}
