//! A whole drill: which cases to play, and playing them on all cores.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use stepwell_rules::base::shortage::Shortage;
use stepwell_rules::base::{Digest, names};
use stepwell_rules::run::{Objection, RunId};
use stepwell_sandbox::clock;
use tracing::subscriber::{NoSubscriber, with_default};

use super::boundary::{Case, Part};
use super::recording::Recording;
use super::report::{DrillReport, UNDISTURBED};
use super::trial;
use crate::Loader;
use crate::control::{Stepwell, Verdict};
use crate::store::Drilled;

/// Each case plays the whole run. By default, all together do about this many rounds and effects,
/// with a million fuel counted as one more, within the two bounds below.
const WORK: u64 = 400_000;
const FEWEST_CASES: u64 = 16;
const MOST_CASES: u64 = 4000;

/// How to drill a run.
pub struct Drill {
    /// Chooses the sample, if there are too many cases.
    pub seed: u64,
    /// By default, that goes by the run's size.
    pub max_cases: Option<usize>,
    /// The name of the one case to play. Its verdict is not stored.
    pub only: Option<String>,
    /// The pause budget that rounds are measured against.
    pub budget: Duration,
}

impl Drill {
    /// `progress` is told how many cases are done, and of how many. Its error ends the drill.
    pub async fn perform(
        self,
        stepwell: &Stepwell,
        id: RunId,
        progress: impl Fn(usize, usize) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Verdict<DrillReport>> {
        let loader = stepwell.loader.clone();
        let recording = Arc::new(Recording::load(&stepwell.store, &*loader.sandbox()?, id).await?);
        if recording.rounds().next().is_none() {
            let (name, status) = (recording.snapshot.run.handle(), recording.snapshot.run.status);
            return Ok(Err(Objection::Forbidden(format!(
                "run {name} is {status} and has not ended a round, so there is nothing to drill"
            ))));
        }
        let (is_kept, hash) = (self.only.is_none(), recording.snapshot.plan_hash);
        let mut report =
            tokio::task::spawn_blocking(move || self.play(&recording, &loader, &progress))
                .await??;
        if is_kept {
            let drilled = Drilled {
                at: clock::now(),
                cases: report.cases,
                passed: report.passed,
                possible_cases: report.possible_cases,
            };
            stepwell.store.note_drill(report.plan.clone(), hash, drilled).await?;
            let kept = stepwell.store.drills().await?.remove(&report.plan).flatten();
            report.earlier_failure =
                kept.filter(|kept| kept.passed < kept.cases && *kept != drilled);
        }
        Ok(Ok(report))
    }

    fn play(
        &self,
        recording: &Arc<Recording>,
        loader: &Loader,
        progress: &(impl Fn(usize, usize) -> Result<()> + Sync),
    ) -> Result<DrillReport> {
        // What the engine would warn an operator of is expected here.
        let play = |part, case| {
            with_default(NoSubscriber::new(), || trial::play(recording, loader, part, case))
        };
        let (mut all, mut breach) = (Vec::new(), None);
        for part in [Part::Steps, Part::Undo] {
            if breach.is_none() && recording.rounds_of(part).next().is_some() {
                let undisturbed = play(part, None)?;
                breach = undisturbed.breach;
                all.extend(undisturbed.offered);
            }
        }
        if breach.is_some() || self.only.as_deref() == Some(UNDISTURBED) {
            return Ok(DrillReport::new(
                recording,
                self.seed,
                1,
                self.budget,
                vec![(None, breach)],
            ));
        }
        let (possible, cases) =
            (if self.only.is_some() { 1 } else { all.len() }, self.choose(all, recording)?);
        let done = AtomicUsize::new(0);
        let trials = on_all_cores(&cases, |case| {
            let findings = play(case.boundary.place.part(), Some(case.clone()))?;
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, cases.len())?;
            Ok((Some(case.clone()), findings.breach))
        })?;
        Ok(DrillReport::new(recording, self.seed, possible, self.budget, trials))
    }

    fn choose(&self, mut cases: Vec<Case>, recording: &Recording) -> Result<Vec<Case>> {
        if let Some(name) = &self.only {
            let known: Vec<_> = cases.iter().map(Case::to_string).collect();
            let Some(found) = known.iter().position(|known| known == name) else {
                bail!(
                    "the run has no case `{name}`; {}",
                    names::suggest(name, known.iter().map(String::as_str))
                );
            };
            return Ok(vec![cases.swap_remove(found)]);
        }
        let work: u64 = recording
            .rounds()
            .map(|(_, take)| 1 + take.ledger.len() as u64 + take.round.fuel / 1_000_000)
            .sum();
        let most = self.max_cases.unwrap_or((WORK / work).clamp(FEWEST_CASES, MOST_CASES) as usize);
        if cases.len() > most {
            cases.sort_by_cached_key(|case| Digest::of(format!("{} {case}", self.seed)));
            cases.truncate(most);
        }
        Ok(cases)
    }
}

/// The results are in the order of the items.
fn on_all_cores<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let share = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        taken
            .map_while(|index| Some(work(items.get(index)?).map(|result| (index, result))))
            .collect::<Result<Vec<_>>>()
    };
    let mut results = Vec::new();
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, share).ok();
        let threads: Vec<_> = (0..cores).map_while(start).collect();
        ensure!(!threads.is_empty(), Shortage::Threads);
        for thread in threads {
            results
                .extend(thread.join().map_err(|_| anyhow!("a thread of the drill has crashed"))??);
        }
        anyhow::Ok(())
    })?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
