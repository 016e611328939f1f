//! The commands that lead on from where a run stands.

use super::shell::quote;
use super::{Shell, remedy, table, wait};
use crate::control::{EffectReport, Report};
use crate::plan::Role;
use crate::run::{Awaited, EffectStatus, Reason, Status};

/// A command, and what it is good for.
pub type Choice = [String; 2];

/// Of steps that wait, this many get advice.
const WAITS: usize = 5;

/// Writes commands for one run.
pub struct Adviser<'a> {
    pub report: &'a Report,
    shell: &'a Shell,
}

pub fn advice(report: &Report, shell: &Shell) -> String {
    let adviser = Adviser { report, shell };
    let (heading, choices) = match adviser.doubt() {
        Some(effect) => ("Look at the target, then one of:", adviser.resolve(effect)),
        None => ("Next:", adviser.next()),
    };
    if choices.is_empty() { String::new() } else { format!("{heading}\n{}", table("  ", choices)) }
}

impl Adviser<'_> {
    pub fn choice(&self, verb: &str, rest: &str, why: &str) -> Choice {
        [self.shell.command(verb, &self.report.summary.handle, rest), why.to_owned()]
    }

    /// The write in doubt that an operator has to deal with before all else.
    fn doubt(&self) -> Option<&EffectReport> {
        let summary = &self.report.summary;
        let is_current =
            |effect: &&EffectReport| Role::of(&effect.step).is_undo() == summary.undo.is_some();
        match (summary.progress(), summary.reason) {
            (Status::Cancelled, _) => self.doubts().next(),
            (_, Some(Reason::InDoubt)) => self.doubts().find(is_current),
            _ => None,
        }
    }

    fn doubts(&self) -> impl Iterator<Item = &EffectReport> {
        let is_doubt = |effect: &&EffectReport| {
            effect.write && effect.status == EffectStatus::InDoubt && !effect.set_aside
        };
        self.report.effects.iter().filter(is_doubt)
    }

    fn resolve(&self, effect: &EffectReport) -> Vec<Choice> {
        let resolve = |flag: &str, why| {
            self.choice("resolve", &format!("{} {flag}", effect.key.short()), why)
        };
        let done =
            resolve("--done", "it happened; add --body TEXT if a later step reads its answer");
        match self.report.summary.progress() {
            Status::Cancelled => vec![done, resolve("--fail", "it did not")],
            _ => vec![
                done,
                resolve("--resend", "it did not"),
                resolve("--fail", "it did not; give the step an error"),
            ],
        }
    }

    fn next(&self) -> Vec<Choice> {
        let (report, summary) = (self.report, &self.report.summary);
        let troubled =
            report.current_steps().find(|step| step.stops_run() && step.reason == summary.reason);
        let mut choices = match (summary.progress(), summary.reason.zip(troubled)) {
            (Status::Done, _) => return Vec::new(),
            (Status::Cancelled, _) if summary.undo.is_some() => {
                return vec![self.choice("undo", "", "go on with the undo")];
            }
            (Status::Cancelled, _) => {
                let can_undo = report.plan.steps.iter().any(|step| step.undo.is_some());
                let undo =
                    can_undo.then(|| self.choice("undo", "--dry-run", "what can be taken back"));
                return [self.choice("show", "--full", "all that it did; nothing is undone")]
                    .into_iter()
                    .chain(undo)
                    .collect();
            }
            _ if summary.reason == Some(Reason::Restored) => {
                return vec![
                    self.choice(
                        "resume",
                        "",
                        "go on from the backup; later writes go out again, under their keys",
                    ),
                    self.choice("cancel", "", "if it has finished since, or you cannot tell"),
                ];
            }
            (_, Some((reason, step))) => return remedy::choices(self, reason, step),
            (Status::Paused | Status::Blocked | Status::Failed, None) => {
                let asks = self
                    .doubts()
                    .next()
                    .map(|_| "go on; it asks about a write in doubt that it cannot settle");
                let resume = self.choice("resume", "", asks.unwrap_or_default());
                return [resume].into_iter().chain(self.waits()).collect();
            }
            (
                Status::Queued
                | Status::Running
                | Status::Waiting
                | Status::Pausing
                | Status::Cancelling,
                None,
            ) => self.waits(),
        };
        choices.extend(match summary.worker {
            Some(_) => [self.choice("wait", "", ""), self.choice("pause", "", "")],
            None if report.has_claimer => {
                [self.choice("wait", "", "a worker will take it"), self.choice("pause", "", "")]
            }
            None => [
                self.choice("resume", "", "execute it here"),
                [self.shell.plain("worker"), "execute all such runs".to_owned()],
            ],
        });
        choices
    }

    /// What would end the waits of the run's steps.
    fn waits(&self) -> Vec<Choice> {
        let Report { summary, steps, queued_signals, paused_lanes, .. } = self.report;
        let lanes = self.report.held_by_pause().map(|(lane, pause)| {
            let (scope, why) = match pause.run {
                Some(_) => (format!("--run {}", quote(&summary.handle)), "for this run"),
                None => (String::new(), "for all runs"),
            };
            [self.shell.command("lane resume", lane, &scope), why.to_owned()]
        });
        let is_paused = |lane: &String| paused_lanes.iter().any(|(paused, _)| paused == lane);
        let full = steps
            .iter()
            .find(|step| step.waits_for == Some(Awaited::Lane) && !is_paused(&step.lane));
        let lanes = lanes.chain(full.map(|step| {
            [
                self.shell.command("lane limit", &step.lane, "none"),
                "its lane is full; lift the limit".to_owned(),
            ]
        }));
        let unanswered = steps
            .iter()
            .filter(|step| !step.signals.iter().any(|name| queued_signals.contains(name)));
        let answers = unanswered.map(|step| wait::choices(step, &summary.handle, self.shell));
        answers.filter(|choices| !choices.is_empty()).take(WAITS).flatten().chain(lanes).collect()
    }
}
