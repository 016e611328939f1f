//! `resolve`, across runs.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_rules::base::Json;
use stepwell_rules::run::{Objection, Resolution, RunId};

use super::exchange::by_key;
use super::{ListedEffect, ResolveOptions, Stepwell, bulk};
use crate::store::{EffectFilter, EffectSet, RunFilter, Selection};

/// What an operator has found out about one write.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    /// The write's key, or the unique start of it.
    pub key: String,
    #[serde(rename = "as")]
    pub fate: Fate,
    /// With `done`, the HTTP status or the exit status.
    pub status: Option<u16>,
    /// With `done`, the answer's body or the command's stdout. A value that is no string is sent as JSON.
    pub body: Option<Json>,
}

/// What became of a write.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Done,
    Resend,
    Fail,
}

impl Fate {
    /// Fails if there is an answer to a write that has not happened.
    pub fn answered(
        self,
        status: Option<u16>,
        body: Option<String>,
    ) -> Result<Resolution, Objection> {
        match (self, status, body) {
            (Self::Done, status, body) => {
                Ok(Resolution::Done { status, body: body.unwrap_or_default().into() })
            }
            (Self::Resend, None, None) => Ok(Resolution::Resend),
            (Self::Fail, None, None) => Ok(Resolution::Fail),
            _ => Err(Objection::Invalid(
                "only an effect that is `done` has a `status` or a `body`".to_owned(),
            )),
        }
    }
}

/// A write as it was, and what was said about it.
#[derive(Serialize, JsonSchema)]
pub struct Resolved {
    #[serde(flatten)]
    pub write: ListedEffect,
    #[serde(rename = "as")]
    pub verdict: &'static str,
    /// Why it is unchanged, if it is.
    pub refusal: Option<String>,
}

/// Writes, each with what to make of it.
pub type Verdicts = Vec<(ListedEffect, Resolution)>;

impl Stepwell {
    /// The same resolution for each write in doubt of the selected runs, oldest first.
    pub async fn verdicts_on(
        &self,
        selection: Selection,
        resolution: &Resolution,
    ) -> Result<Verdicts> {
        let mut doubts = self.open_doubts().await?;
        let ids = Some(doubts.iter().filter_map(ListedEffect::run_id).collect());
        let selected = self
            .store
            .runs(RunFilter::Matching(Selection { ids, ..selection }), usize::MAX)
            .await?;
        let selected: HashSet<_> = selected.iter().map(|run| Some(run.id)).collect();
        doubts.retain(|doubt| selected.contains(&doubt.run_id()));
        Ok(doubts.into_iter().rev().map(|doubt| (doubt, resolution.clone())).collect())
    }

    /// Finds the write of each finding, among those that are in doubt or have a verdict.
    pub async fn verdicts_from(&self, findings: Vec<Finding>) -> Result<Verdicts> {
        let noted =
            EffectFilter { among: EffectSet::Noted, writes_only: true, ..EffectFilter::default() };
        let known =
            self.effects(noted, usize::MAX).await?.into_iter().chain(self.open_doubts().await?);
        let known: BTreeMap<_, _> =
            known.map(|write| (write.effect.key.to_string(), write)).collect();
        let (mut verdicts, mut seen) = (Vec::new(), HashSet::new());
        for Finding { key, fate, status, body } in findings {
            let near: Vec<_> =
                known.range(key.to_ascii_lowercase()..).take(2).map(|(_, write)| write).collect();
            let Some(&write) = by_key(&near, &key, |write| write.effect.key)? else {
                bail!(Objection::Invalid(format!(
                    "no write in doubt has the key `{key}`; `stepwell effects --status in-doubt` lists them"
                )));
            };
            ensure!(
                seen.insert(write.effect.key),
                Objection::Invalid(format!("the write `{key}` is named twice; keep one"))
            );
            let body = body.map(|body| body.part().string().unwrap_or_else(|| body.to_string()));
            let resolution = fate
                .answered(status, body)
                .map_err(|why| Objection::Invalid(format!("for `{key}`, {why}")))?;
            verdicts.push((write.clone(), resolution));
        }
        Ok(verdicts)
    }

    /// Settles writes, with a commit for each run. If a verdict makes no sense, none is settled.
    pub async fn resolve_all(
        &self,
        verdicts: Verdicts,
        options: ResolveOptions,
    ) -> Result<Vec<Resolved>> {
        let mut by_run = BTreeMap::<_, Verdicts>::new();
        for (write, resolution) in verdicts {
            let statuses = write.effect.kind.statuses();
            ensure!(
                !matches!(&resolution, Resolution::Done { status: Some(status), .. } if !statuses.contains(status)),
                Objection::Invalid(format!(
                    "the status must be from {} to {} for `{}`",
                    statuses.start(),
                    statuses.end(),
                    write.effect.key.short()
                ))
            );
            if let Some(id) = write.run_id() {
                by_run.entry(id).or_default().push((write, resolution));
            }
        }
        let resolve = |(id, verdicts): (RunId, Verdicts)| async move {
            let findings = verdicts
                .iter()
                .map(|(write, resolution)| (write.effect.key.to_string(), resolution.clone()));
            let outcomes = self.resolve_with(id, &Vec::from_iter(findings), options).await?;
            let resolved =
                verdicts.into_iter().zip(outcomes).map(|((write, resolution), outcome)| Resolved {
                    write,
                    verdict: resolution.word(),
                    refusal: outcome.err().map(|why| why.to_string()),
                });
            Ok(Vec::from_iter(resolved))
        };
        Ok(bulk::each(Vec::from_iter(by_run), resolve).await?.into_iter().flatten().collect())
    }

    /// Selects those runs of some resolved writes that have no doubt left.
    pub async fn cleared_by(&self, resolved: &[Resolved]) -> Result<Selection> {
        let settled = resolved.iter().filter(|it| it.refusal.is_none());
        let settled: BTreeSet<_> = settled.filter_map(|it| it.write.run_id()).collect();
        let in_doubt = self.open_doubts().await?.iter().filter_map(ListedEffect::run_id).collect();
        Ok(Selection {
            ids: Some(settled.difference(&in_doubt).copied().collect()),
            ..Selection::default()
        })
    }

    /// The writes in doubt that their runs still ask about, newest first.
    async fn open_doubts(&self) -> Result<Vec<ListedEffect>> {
        let mut doubts =
            self.doubts(EffectFilter { writes_only: true, ..EffectFilter::default() }).await?;
        doubts.retain(|doubt| !doubt.effect.set_aside);
        Ok(doubts)
    }
}
