//! `resolve`, for the effects of one run.

use std::collections::HashSet;

use anyhow::Result;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{Change, Effect, Objection, Resolution, Resumption, Run, RunId, Verb};
use stepwell_sandbox::clock;

use super::{Stepwell, Verdict};

/// How to resolve.
#[derive(Clone, Copy, Default)]
pub struct ResolveOptions {
    /// Only find out what would be refused.
    pub is_dry_run: bool,
    /// Lets a verdict be overruled, unless the run has had one since this time. Of two operators who
    /// answer at once, the second then learns of the first.
    pub corrects_before: Option<Timestamp>,
}

impl Stepwell {
    /// Settles the effect in doubt whose key starts with `key`, on the operator's word, or gives it
    /// the answer that an earlier word left out.
    pub async fn resolve(
        &self,
        id: RunId,
        key: &str,
        resolution: Resolution,
    ) -> Result<Verdict<()>> {
        let findings = [(key.to_owned(), resolution)];
        Ok(self.resolve_with(id, &findings, ResolveOptions::default()).await?.remove(0))
    }

    /// The same for any number of a run's effects, in one commit. One that is refused does not keep
    /// the others from being settled.
    pub async fn resolve_with(
        &self,
        id: RunId,
        findings: &[(String, Resolution)],
        options: ResolveOptions,
    ) -> Result<Vec<Verdict<()>>> {
        loop {
            // The run comes first, so that its revision covers all that is read after it.
            let snapshot = self.store.snapshot(id).await?;
            let (run, open) = (snapshot.run.clone(), self.store.detail(id, 0).await?.effects);
            let is_attended = self.store.has_live_owner(&run).await?;
            let latest = self.store.acts(Some(id), 1).await?.pop().map(|listed| listed.item);
            let may_overrule = options.corrects_before.is_some_and(|time| {
                latest.is_none_or(|act| act.verb != Verb::Resolve || act.at < time)
            });
            let open_ledgers = self.open_ledgers(&snapshot).await?;
            let mut resumption = Resumption::new(snapshot, &open_ledgers, clock::now());

            let (mut verdicts, mut acts, mut settled) = (Vec::new(), Vec::new(), HashSet::new());
            for (key, resolution) in findings {
                let effect = self.find_effect(id, key, &open).await?;
                let key = effect.key;
                let verdict = match self
                    .objection_to(&effect, resolution, is_attended.then_some(&run))
                    .await?
                {
                    Some(objection) => Err(objection),
                    None if effect.is_unsettled() => resumption.resolve(effect, resolution.clone()),
                    None if may_overrule && resumption.can_overrule(&effect) => {
                        resumption.overrule(effect, resolution.clone())
                    }
                    None => {
                        let round =
                            self.store.rounds(id, effect.id.step, effect.id.round, 1).await?.pop();
                        resumption.correct(effect, resolution.clone(), round)
                    }
                };
                if verdict.is_ok() {
                    settled.insert(key);
                    acts.push(Change::Act(
                        self.act(
                            Verb::Resolve,
                            &format!("{} --{}", key.short(), resolution.word()),
                        ),
                    ));
                }
                verdicts.push(verdict);
            }
            if options.is_dry_run || acts.is_empty() {
                return Ok(verdicts);
            }
            let is_left = |it: &Effect| {
                it.write && it.is_unsettled() && !it.is_aside && !settled.contains(&it.key)
            };
            let mut changes = resumption.into_resolved(!open.iter().any(is_left));
            changes.extend(acts);
            if self.try_commit(&run, changes).await? {
                return Ok(verdicts);
            }
        }
    }

    /// `attended` is the effect's run, if a live worker has that.
    async fn objection_to(
        &self,
        effect: &Effect,
        resolution: &Resolution,
        attended: Option<&Run>,
    ) -> Result<Option<Objection>> {
        let statuses = effect.kind.statuses();
        Ok(match (resolution, attended) {
            (Resolution::Done { status: Some(status), .. }, _) if !statuses.contains(status) => {
                Some(Objection::Invalid(format!(
                    "the status must be from {} to {} for this effect",
                    statuses.start(),
                    statuses.end()
                )))
            }
            (_, Some(run)) => Some(Objection::Forbidden(match effect.is_unsettled() {
                true => format!("run {} is {}; pause it first", run.handle(), run.status),
                false => {
                    format!("effect {} is {}, not in doubt", effect.key.short(), effect.status)
                }
            })),
            (Resolution::Resend | Resolution::Fail, None) => {
                self.frozen_sender(effect).await?.map(Objection::Forbidden)
            }
            (Resolution::Done { .. } | Resolution::Answered(..), None) => None,
        })
    }

    /// Why none of a run's writes in doubt can be set aside.
    pub(super) async fn any_frozen_sender(&self, id: RunId) -> Result<Option<String>> {
        for listed in self.store.detail(id, 0).await?.effects {
            if let Some(why) = self.frozen_sender(&self.store.effect(id, listed.id).await?).await? {
                return Ok(Some(why));
            }
        }
        Ok(None)
    }

    /// Why a write cannot be taken for one that did not happen: a worker that has lost the run may
    /// yet send it.
    async fn frozen_sender(&self, write: &Effect) -> Result<Option<String>> {
        let Some(worker) = &write.sender else { return Ok(None) };
        Ok(self.store.may_wake(worker).await?.then(|| {
            format!(
                "worker {} has lost the run but not ended, and may still send write {}; \
                 end its process or let it go on, look at the target again, and then repeat this",
                worker.0,
                write.key.short()
            )
        }))
    }
}
