//! What a drill has found. These shapes are the JSON of the command.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Kind, Repeat};
use stepwell_rules::plan::undo_path;
use stepwell_rules::run::{Effect, Goal, RunId, StopRequest};

use super::boundary::{Case, Event, Fault, Place, Side};
use super::recording::Recording;
use crate::store::Drilled;

/// The name of the case with no fault.
pub const UNDISTURBED: &str = "none";
/// So many of the slowest rounds are listed, each the slowest of its step.
const SLOWEST: usize = 5;

/// What a drill tried, and what failed.
#[derive(Debug, Serialize)]
pub struct DrillReport {
    pub run: RunId,
    pub plan: String,
    pub cases: usize,
    pub passed: usize,
    /// More than `cases` if those are a sample.
    pub possible_cases: usize,
    pub seed: u64,
    pub boundaries: Vec<Row>,
    pub failures: Vec<Failure>,
    pub needs_operator: Vec<DoubtfulWrite>,
    /// Those that would, but for their step's `confirm`.
    pub confirmed: Vec<DoubtfulWrite>,
    pub pause_budget: PauseBudget,
    /// The steps whose undo the run has not performed, so that there was nothing to play.
    pub undrilled_undos: Vec<String>,
    /// A larger drill of the plan that failed, and whose verdict still stands.
    pub earlier_failure: Option<Drilled>,
}

/// All boundaries of one kind.
#[derive(Debug, Serialize)]
pub struct Row {
    pub boundary: String,
    #[serde(flatten)]
    pub faults: BTreeMap<Fault, Tally>,
}

/// The cases of one kind of fault.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub cases: usize,
    pub passed: usize,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub case: String,
    pub message: String,
    /// Filled in by whoever knows how the store is reached.
    pub command: String,
}

/// A write that only an operator can settle after a crash.
#[derive(Debug, Serialize)]
pub struct DoubtfulWrite {
    pub key: Digest,
    pub step: String,
    pub round: u32,
    pub grant: String,
    pub summary: String,
}

#[derive(Debug, Serialize)]
pub struct PauseBudget {
    pub budget_ms: u64,
    /// A round that is still going this long into a pause is cut.
    pub cut_ms: u64,
    pub slowest: Vec<SlowRound>,
}

/// A round that a pause would have to wait for.
#[derive(Debug, Serialize)]
pub struct SlowRound {
    pub step: String,
    pub round: u32,
    pub ms: u64,
    /// Whether a pause would have to cut it.
    pub split: bool,
    /// Whether one of its writes alone would outlast the pause, and be left in doubt.
    pub outlasts_pause: bool,
}

impl DrillReport {
    /// `trials` has each case, with the first promise that it broke.
    pub(super) fn new(
        recording: &Recording,
        seed: u64,
        possible_cases: usize,
        budget: Duration,
        trials: Vec<(Option<Case>, Option<String>)>,
    ) -> Self {
        let mut rows = BTreeMap::<(Event, Side), BTreeMap<Fault, Tally>>::new();
        let (cases, mut failures) = (trials.len(), Vec::new());
        for (case, breach) in trials {
            if let Some(Case { fault, boundary }) = &case {
                let tally = rows
                    .entry((boundary.event, boundary.side))
                    .or_default()
                    .entry(*fault)
                    .or_default();
                *tally = Tally {
                    cases: tally.cases + 1,
                    passed: tally.passed + usize::from(breach.is_none()),
                };
            }
            let case = case.map_or(UNDISTURBED.to_owned(), |case| case.to_string());
            failures.extend(breach.map(|message| Failure {
                case,
                message,
                command: String::new(),
            }));
        }
        let is_doubtful = |effect: &&Effect| {
            effect.write
                && effect.sends > 0
                && !effect.is_aside
                && !effect.continued
                && recording.repeat(effect) == Some(Repeat::Ask)
        };
        let write = |Effect { key, path, id, grant, summary, .. }: &Effect| DoubtfulWrite {
            key: *key,
            step: path.clone(),
            round: id.round,
            grant: grant.clone(),
            summary: summary.clone(),
        };
        let doubtful = recording.rounds().flat_map(|(_, take)| &take.ledger).filter(is_doubtful);
        let (confirmed, unconfirmed): (Vec<_>, Vec<_>) =
            doubtful.partition(|write| recording.confirmable.contains(&write.id.step));
        let row = |((event, side), faults)| Row { boundary: format!("{side}-{event}"), faults };
        let undoable = recording.snapshot.plan.steps.iter().filter(|step| step.undo.is_some());
        let is_undrilled = |of: &String| {
            [of.clone(), format!("{of}/0")].iter().any(|path| {
                recording.round(path, 0).is_some() && recording.round(&undo_path(path), 0).is_none()
            })
        };
        Self {
            run: recording.snapshot.run.id,
            plan: recording.snapshot.run.plan_name.clone(),
            cases,
            passed: cases - failures.len(),
            possible_cases: possible_cases.max(cases),
            seed,
            boundaries: rows.into_iter().map(row).collect(),
            failures,
            needs_operator: unconfirmed.into_iter().map(write).collect(),
            confirmed: confirmed.into_iter().map(write).collect(),
            pause_budget: PauseBudget::new(recording, budget),
            undrilled_undos: undoable.map(|step| step.id.clone()).filter(is_undrilled).collect(),
            earlier_failure: None,
        }
    }
}

impl PauseBudget {
    fn new(recording: &Recording, budget: Duration) -> Self {
        let StopRequest { at, cut_at, drop_at, .. } =
            StopRequest::new(Goal::Pause, Timestamp(0), budget, false);
        let cut_ms = (cut_at - at).as_millis() as u64;
        let mut slowest = BTreeMap::<String, SlowRound>::new();
        for (Place { step, round, .. }, take) in recording.rounds() {
            // An attempt that was answered from the ledger hides how long the answers took.
            let ms = take
                .round
                .took_ms
                .max(take.ledger.iter().map(wait_for).sum::<Duration>().as_millis() as u64);
            if slowest.get(&step).is_none_or(|known| ms > known.ms) {
                let outlasts_pause = take
                    .ledger
                    .iter()
                    .any(|effect| effect.write && wait_for(effect) > drop_at - at);
                slowest.insert(
                    step.clone(),
                    SlowRound { step, round, ms, split: ms > cut_ms, outlasts_pause },
                );
            }
        }
        let mut slowest: Vec<_> = slowest.into_values().collect();
        slowest.sort_by_key(|round| std::cmp::Reverse(round.ms));
        slowest.truncate(SLOWEST.max(slowest.partition_point(|round| round.split)));
        Self { budget_ms: budget.as_millis() as u64, cut_ms, slowest }
    }
}

/// How long a target took, where the record shows that: one send, and an answer from the target
/// itself.
fn wait_for(effect: &Effect) -> Duration {
    let is_plain = effect.sends == 1 && effect.note.is_none() && effect.kind != Kind::File;
    effect
        .answer
        .as_ref()
        .filter(|_| is_plain)
        .map_or(Duration::ZERO, |answer| answer.at - effect.at)
}
