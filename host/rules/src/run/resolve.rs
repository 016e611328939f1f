//! What `resolve` does to a run that no live worker owns.

use super::{
    Change, Effect, Objection, Reason, Resolution, Resumption, Round, Standing, Status, Step,
    StepStatus, Trouble,
};
use crate::base::Timestamp;
use crate::effect::Impact;

impl Resumption {
    /// Settles an effect in doubt on an operator's word.
    pub fn resolve(&mut self, mut effect: Effect, resolution: Resolution) -> Result<(), Objection> {
        let step = self.step_of(&effect).cloned();
        let is_to_come = step.as_ref().is_some_and(|step| self.will_reach(step, &effect));
        match (effect.answer.clone(), resolution) {
            (_, Resolution::Resend) if !is_to_come => {
                let why = match effect.answer {
                    _ if effect.is_aside => "its round was set aside",
                    Some(_) => "its step has gone on without it",
                    None => "its step was cancelled",
                };
                let key = effect.key.short();
                return Err(Objection::Forbidden(format!(
                    "effect {key} will not be sent, because {why}; resolve it as failed"
                )));
            }
            // Its round is over, and a replay needs the answer that the step got.
            (Some(answer), Resolution::Fail) if !is_to_come => effect.settle(answer, Impact::None),
            (Some(answer), _) if !is_to_come => effect.settle(answer, Impact::Certain),
            (_, resolution) => {
                let take = step.map_or(effect.take, |step| step.take_on_resume());
                effect.resolve(resolution, take, &self.snapshot.plan, self.now);
            }
        }
        self.edit_current(|step| {
            if step.number == effect.id.step {
                step.reconsider_writes()
            }
        });
        self.changes.push(Change::Effect(effect));
        Ok(())
    }

    /// Whether an operator has settled an effect, and its step has done nothing with that since.
    pub fn can_overrule(&self, effect: &Effect) -> bool {
        let judged_at = effect.answer.as_ref().map_or(Timestamp::LAST, |answer| answer.at);
        // A verdict moves its effect to the next take, so the take alone does not say when that left.
        let has_left_since = |other: &Effect| match other.has_verdict() {
            true => other.take > effect.take || other.at >= judged_at,
            false => other.take >= effect.take,
        };
        let mut later = self.sent.iter().filter(|other| {
            other.id.step == effect.id.step && other.id.ordinal > effect.id.ordinal
        });
        let is_at_it = |step: &Step| !step.is_over() && step.round == effect.id.round;
        effect.has_verdict()
            && !effect.is_aside
            && self.step_of(effect).is_some_and(is_at_it)
            && !later.any(has_left_since)
    }

    /// Puts another verdict in place of one that it [can](Self::can_overrule).
    pub fn overrule(
        &mut self,
        mut effect: Effect,
        resolution: Resolution,
    ) -> Result<(), Objection> {
        let said = |effect: &Effect| effect.answer.clone().map(|answer| (answer.head, answer.body));
        let mut anew = effect.clone();
        anew.resolve(resolution.clone(), effect.take, &self.snapshot.plan, self.now);
        if said(&anew) == said(&effect) {
            return Err(Objection::Forbidden(format!(
                "effect {} has that verdict already, and is not in doubt",
                effect.key.short()
            )));
        }
        effect.answer = None;
        self.resolve(effect, resolution)
    }

    /// Gives another answer to a write whose own is lost or unreadable. If its step has finished
    /// with that write's round, `last_round`, the round is attempted again from its ledger.
    pub fn correct(
        &mut self,
        effect: Effect,
        resolution: Resolution,
        last_round: Option<Round>,
    ) -> Result<(), Objection> {
        let key = effect.key.short();
        let refuse = |why: &str| {
            Err(Objection::Forbidden(format!("effect {key} is {}, {why}", effect.status)))
        };
        let Some(answer) = effect.answer.as_ref().filter(|_| effect.has_stand_in_answer()) else {
            return refuse("not in doubt");
        };
        // Of two operators who answer at once, the second must not overrule the first by chance.
        let is_wanting = answer.body.is_empty() || self.snapshot.run.status == Status::Failed;
        if !is_wanting || !matches!(&resolution, Resolution::Done { body, .. } if !body.is_empty())
        {
            return refuse("not in doubt; --done --body can only give an answer that a step lacks");
        }
        match (self.step_of(&effect).cloned(), last_round) {
            (Some(step), _) if self.will_reach(&step, &effect) => {}
            (Some(step), Some(round)) if self.can_rewind(&step, &effect) => {
                self.rewind(step, round)
            }
            _ => return refuse("and its step has gone on with that answer; use `resume --amend`"),
        }
        self.resolve(effect, resolution)
    }

    /// The changes of a resolution. With `is_last`, no write of the run is in doubt any more.
    pub fn into_resolved(mut self, is_last: bool) -> Vec<Change> {
        const MESSAGE: &str = "an operator has settled its write, and `resume` goes on";

        let mut other = None;
        self.edit_current(|step| {
            let stops_run = step.status.is_trouble() && !step.is_over();
            match &mut step.trouble {
                Some(trouble) if trouble.reason == Reason::InDoubt && is_last => {
                    *trouble = Trouble::new(Reason::Resolved, MESSAGE)
                }
                Some(trouble) if stops_run && trouble.reason != Reason::Resolved => {
                    other.get_or_insert_with(|| trouble.clone());
                }
                _ => {}
            }
        });
        let was_troubled = matches!(self.snapshot.run.status, Status::Blocked | Status::Failed);
        let was_restored = self.snapshot.run.reason == Some(Reason::Restored);
        let Trouble { reason, message, .. } =
            other.unwrap_or_else(|| Trouble::new(Reason::Resolved, MESSAGE));
        let status = if reason.is_failure() { Status::Failed } else { Status::Blocked };
        let standing =
            Standing { reason: Some(reason), message: Some(message), ..Standing::at_rest(status) };
        // A step that was waiting for its `confirm` need not any more.
        let has_work = self.snapshot.run.status == Status::Waiting
            && self.snapshot.steps.iter().any(|step| step.status == StepStatus::Queued);
        let standing = match has_work {
            true => Some(Standing::queued(None, self.now)),
            false => (was_troubled && !was_restored).then_some(standing),
        };
        let mut changes = self.into_changes();
        changes.extend(standing.map(Change::Transfer));
        changes
    }

    fn step_of(&self, effect: &Effect) -> Option<&Step> {
        self.snapshot.steps.iter().find(|step| step.number == effect.id.step)
    }

    fn is_current(&self, step: &Step, effect: &Effect) -> bool {
        let run = &self.snapshot.run;
        !run.status.is_final() && !effect.is_aside && run.is_working_on(&step.role)
    }

    /// Whether the step's next attempt asks for the effect.
    fn will_reach(&self, step: &Step, effect: &Effect) -> bool {
        self.is_current(step, effect) && !step.is_over() && step.round == effect.id.round
    }

    /// A call's result has gone to its caller, or to others under its `once` value.
    fn can_rewind(&self, step: &Step, effect: &Effect) -> bool {
        let has_just_ended = step.status == StepStatus::Done && step.round == effect.id.round + 1;
        self.is_current(step, effect)
            && has_just_ended
            && !step.role.is_call()
            && step.once.is_none()
            && step.trouble.is_none()
    }

    fn rewind(&mut self, finished: Step, Round { round, clock, cue, .. }: Round) {
        // Steps that have not started get their input anew, from its new output.
        self.reopen(&self.unstarted());
        self.changes.push(Change::Rewind { step: finished.number, round });
        self.edit_current(|step| {
            if step.number == finished.number {
                (step.round, step.clock, step.cue, step.output) =
                    (round, Some(clock), cue.clone(), None);
                step.set_status(StepStatus::Paused);
            }
        });
    }
}
