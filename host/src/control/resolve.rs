//! `resolve`.

use anyhow::{Result, bail, ensure};

use super::{Control, Forbidden, Mistake, Verdict};
use crate::base::{Timestamp, names};
use crate::plan::Role;
use crate::run::{Change, Effect, Kind, Resolution, RunId, Step};

impl Control {
    /// Settles the effect in doubt whose key starts with `key`, on the operator's word.
    pub async fn resolve(
        &self,
        id: RunId,
        key: &str,
        resolution: Resolution,
    ) -> Result<Verdict<()>> {
        let forbidden = |why: String| Ok(Err(Forbidden(why)));
        loop {
            let detail = self.store.detail(id, 0).await?;
            let (run, name) = (&detail.run, detail.run.handle());
            let mut effect = match by_key(&detail.effects, key)? {
                Some(effect) => effect.clone(),
                None => return self.not_in_doubt(id, key).await.map(Err),
            };
            if self.has_live_owner(run).await? {
                return forbidden(format!("run {name} is {}; pause it first", run.status));
            }
            let is_over = run.status.is_final()
                || effect.is_aside
                || !run.is_working_on(Role::of(&effect.path));
            if is_over && matches!(resolution, Resolution::Resend) {
                let why = if effect.is_aside {
                    "its round was set aside"
                } else {
                    "its step was cancelled"
                };
                return forbidden(format!(
                    "effect {} will not be sent, because {why}; use --fail",
                    effect.key.short()
                ));
            }

            if let Resolution::Done { status: Some(status), .. } = resolution {
                let range = if effect.kind == Kind::Command { 0..=255 } else { 200..=599 };
                let (least, most) = (range.start(), range.end());
                let why = format!("--status must be from {least} to {most} for this effect");
                ensure!(range.contains(&status), Mistake::Invalid(why));
            }
            // A step that has finished is not among these, and makes no further attempt.
            let step = detail.steps.iter().find(|step| step.number == effect.id.step);
            let take = step.map_or(effect.take, Step::take_on_resume);
            let flag = match &resolution {
                Resolution::Done { .. } | Resolution::Answered(..) => "--done",
                Resolution::Resend => "--resend",
                Resolution::Fail => "--fail",
            };
            let act = self.act(format!("resolve {} {flag}", effect.key.short()));
            effect.resolve(resolution.clone(), take, &detail.plan, Timestamp::now());
            if self
                .try_commit(run, vec![Change::Proof { run: id, effect }, Change::Act(act)])
                .await?
            {
                return Ok(Ok(()));
            }
        }
    }

    /// Tells an effect that is settled from one that does not exist.
    async fn not_in_doubt(&self, id: RunId, key: &str) -> Result<Forbidden> {
        let detail = self.store.detail(id, usize::MAX).await?;
        if let Some(effect) = by_key(&detail.effects, key)? {
            return Ok(Forbidden(format!(
                "effect {} is {}, not in doubt",
                effect.key.short(),
                effect.status
            )));
        }
        let in_doubt = detail.effects.iter().filter(|effect| effect.is_unsettled());
        let keys: Vec<String> = in_doubt.map(|effect| effect.key.short()).collect();
        let help = names::suggest(key, keys.iter().map(String::as_str));
        let run = detail.run.handle();
        bail!(Mistake::Invalid(format!(
            "run {run} has no effect `{key}`; of those in doubt, {help}"
        )))
    }
}

fn by_key<'a>(effects: &'a [Effect], start: &str) -> Result<Option<&'a Effect>> {
    let start = start.to_ascii_lowercase();
    let mut matches = effects
        .iter()
        .filter(|effect| !start.is_empty() && effect.key.to_string().starts_with(&start));
    match (matches.next(), matches.next()) {
        (Some(_), Some(_)) => {
            let why = format!("more than one effect's key starts with `{start}`; type more of it");
            bail!(Mistake::Invalid(why))
        }
        (found, _) => Ok(found),
    }
}
