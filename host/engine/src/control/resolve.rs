//! `resolve`.

use anyhow::{Context, Result, bail, ensure};
use stepwell_rules::base::names;
use stepwell_rules::run::{
    Change, Effect, EffectId, Objection, Resolution, Resumption, RunId, Verb,
};
use stepwell_sandbox::clock;

use super::{Stepwell, Verdict};

impl Stepwell {
    /// Settles the effect in doubt whose key starts with `key`, on the operator's word, or gives it
    /// the answer that an earlier word left out.
    pub async fn resolve(
        &self,
        id: RunId,
        key: &str,
        resolution: Resolution,
    ) -> Result<Verdict<()>> {
        loop {
            // The run comes first, so that its revision covers all that is read after it.
            let snapshot = self.store.snapshot(id).await?;
            let (run, unsettled) = (snapshot.run.clone(), self.store.detail(id, 0).await?.effects);
            let effect = self.find_effect(id, key, &unsettled).await?;
            check_status(&effect, &resolution)?;
            if self.store.has_live_owner(&run).await? {
                let (name, key, status) = (run.handle(), effect.key.short(), effect.status);
                return Ok(Err(Objection::Forbidden(match effect.is_unsettled() {
                    true => format!("run {name} is {}; pause it first", run.status),
                    false => format!("effect {key} is {status}, not in doubt"),
                })));
            }
            let says_absent = matches!(resolution, Resolution::Resend | Resolution::Fail);
            if says_absent && let Some(why) = self.frozen_sender(id, Some(effect.id)).await? {
                return Ok(Err(Objection::Forbidden(why)));
            }

            let act = self
                .act(Verb::Resolve, &format!("{} {}", effect.key.short(), flag_of(&resolution)));
            let is_last = unsettled
                .iter()
                .all(|other| other.id == effect.id || !other.write || other.is_aside);
            let open_ledgers = self.open_ledgers(&snapshot).await?;
            let mut resumption = Resumption::new(snapshot, &open_ledgers, clock::now());
            let resolved = if effect.is_unsettled() {
                resumption.resolve(effect, resolution.clone())
            } else {
                let round = self.store.rounds(id, effect.id.step, effect.id.round, 1).await?.pop();
                resumption.correct(effect, resolution.clone(), round)
            };
            if resolved.is_err() {
                return Ok(resolved);
            }
            let mut changes = resumption.into_resolved(is_last);
            changes.push(Change::Act(act));
            if self.try_commit(&run, changes).await? {
                return Ok(Ok(()));
            }
        }
    }

    /// Why a write in doubt cannot be taken for one that did not happen: a worker that has lost the
    /// run may yet send it. This looks at one effect of the run, or at all.
    pub(super) async fn frozen_sender(
        &self,
        id: RunId,
        only: Option<EffectId>,
    ) -> Result<Option<String>> {
        let unsettled = self.store.detail(id, 0).await?.effects;
        for effect in unsettled.iter().filter(|effect| only.is_none_or(|only| only == effect.id)) {
            if let Some(worker) = self.whole(id, effect).await?.sender
                && self.store.may_wake(&worker).await?
            {
                return Ok(Some(format!(
                    "worker {} has lost the run but not ended, and may still send write {}; \
                     end its process or let it go on, look at the target again, and then repeat this",
                    worker.0,
                    effect.key.short()
                )));
            }
        }
        Ok(None)
    }

    /// An effect in doubt comes before a settled one whose key starts alike.
    async fn find_effect(&self, id: RunId, key: &str, unsettled: &[Effect]) -> Result<Effect> {
        if let Some(effect) = by_key(unsettled, key)? {
            return self.whole(id, effect).await;
        }
        let detail = self.store.detail(id, usize::MAX).await?;
        if let Some(effect) = by_key(&detail.effects, key)? {
            return self.whole(id, effect).await;
        }
        let keys: Vec<String> = unsettled.iter().map(|effect| effect.key.short()).collect();
        let help = names::suggest(key, keys.iter().map(String::as_str));
        let run = detail.run.handle();
        bail!(Objection::Invalid(format!(
            "run {run} has no effect `{key}`; of those in doubt, {help}"
        )))
    }

    /// All of an effect, of which a list has only the head.
    async fn whole(&self, id: RunId, listed: &Effect) -> Result<Effect> {
        let ledger = self.store.ledger(id, listed.id.step, listed.id.round).await?;
        ledger.into_iter().find(|effect| effect.id == listed.id).context("the effect has gone")
    }
}

fn flag_of(resolution: &Resolution) -> &'static str {
    match resolution {
        Resolution::Done { .. } | Resolution::Answered(..) => "--done",
        Resolution::Resend => "--resend",
        Resolution::Fail => "--fail",
    }
}

fn check_status(effect: &Effect, resolution: &Resolution) -> Result<()> {
    if let Resolution::Done { status: Some(status), .. } = resolution {
        let range = effect.kind.statuses();
        let (least, most) = (range.start(), range.end());
        let why = format!("--status must be from {least} to {most} for this effect");
        ensure!(range.contains(status), Objection::Invalid(why));
    }
    Ok(())
}

fn by_key<'a>(effects: &'a [Effect], start: &str) -> Result<Option<&'a Effect>> {
    let start = start.to_ascii_lowercase();
    let mut matches = effects
        .iter()
        .filter(|effect| !start.is_empty() && effect.key.to_string().starts_with(&start));
    match (matches.next(), matches.next()) {
        (Some(_), Some(_)) => {
            let why = format!("more than one effect's key starts with `{start}`; type more of it");
            bail!(Objection::Invalid(why))
        }
        (found, _) => Ok(found),
    }
}
