//! The commands that lead on from where a run stands. Every front end shows these.

mod stops;

use stepwell_rules::base::text::quote;

use stepwell_rules::run::{Awaited, EffectStatus, Reason, Status};

use super::shapes::{Advice, Choice, EffectReport, Report};

/// Of steps that wait, this many get advice.
const WAITS: usize = 5;

pub fn of(report: &Report) -> Advice {
    let doubt = report.first_doubt();
    Advice {
        meaning: report.summary.reason.map(stops::meaning),
        look_first: doubt.is_some(),
        choices: doubt.map_or_else(|| report.next(), |effect| report.resolve(effect)),
    }
}

impl Report {
    /// The write in doubt that an operator has to deal with before all else.
    fn first_doubt(&self) -> Option<&EffectReport> {
        let summary = &self.summary;
        let is_undo =
            |path: &str| self.steps.iter().any(|step| step.path == path && step.role.is_undo());
        let is_current = |effect: &&EffectReport| is_undo(&effect.step) == summary.undo.is_some();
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
        self.effects.iter().filter(is_doubt)
    }

    fn resolve(&self, effect: &EffectReport) -> Vec<Choice> {
        let resolve = |flag: &str, why| {
            self.choice("resolve", &format!("{} {flag}", effect.key.short()), why)
        };
        let done =
            resolve("--done", "it happened; add --body TEXT if a later step reads its answer");
        match self.summary.progress() {
            Status::Cancelled => vec![done, resolve("--fail", "it did not")],
            _ => vec![
                done,
                resolve("--resend", "it did not"),
                resolve("--fail", "it did not; give the step an error"),
            ],
        }
    }

    fn next(&self) -> Vec<Choice> {
        let summary = &self.summary;
        let troubled =
            self.current_steps().find(|step| step.stops_run() && step.reason == summary.reason);
        let mut choices = match (summary.progress(), summary.reason.zip(troubled)) {
            (Status::Done, _) => return Vec::new(),
            (Status::Cancelled, _) if summary.undo.is_some() => {
                return vec![self.choice("undo", "", "go on with the undo")];
            }
            (Status::Cancelled, _) => {
                let can_undo = self.plan.steps.iter().any(|step| step.undo.is_some());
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
            (_, Some((reason, step))) => return stops::choices(self, reason, step),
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
            None if self.has_claimer => {
                [self.choice("wait", "", "a worker will take it"), self.choice("pause", "", "")]
            }
            None => [
                self.choice("resume", "", "execute it here"),
                Choice {
                    command: "stepwell worker".to_owned(),
                    why: "execute all such runs".to_owned(),
                },
            ],
        });
        choices
    }

    /// What would end the waits of the run's steps.
    fn waits(&self) -> Vec<Choice> {
        let Report { summary, steps, queued_signals, paused_lanes, .. } = self;
        let lanes = self.held_by_pause().map(|(lane, pause)| {
            let (scope, why) = match pause.run {
                Some(_) => (format!("--run {}", quote(&summary.handle)), "for this run"),
                None => (String::new(), "for all runs"),
            };
            Choice::new("lane resume", lane, &scope, why)
        });
        let is_paused = |lane: &String| paused_lanes.iter().any(|(paused, _)| paused == lane);
        let full = steps
            .iter()
            .find(|step| step.waits_for == Some(Awaited::Lane) && !is_paused(&step.lane));
        let lanes = lanes.chain(full.map(|step| {
            Choice::new("lane limit", &step.lane, "none", "its lane is full; lift the limit")
        }));
        let unanswered = steps
            .iter()
            .filter(|step| !step.signals.iter().any(|name| queued_signals.contains(name)));
        let answers = unanswered.map(|step| step.choices(&summary.handle));
        answers.filter(|choices| !choices.is_empty()).take(WAITS).flatten().chain(lanes).collect()
    }
}
