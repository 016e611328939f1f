//! What messages do to a run.

use super::Machine;
use super::queues::Ready;
use crate::base::{Digest, Timestamp};
use crate::run::{Awaited, Change, Decision, Message, Reason, Step, StepStatus, Trouble, Wait};

impl Machine {
    /// The number of the latest message that was taken in.
    pub fn mail_read(&self) -> u64 {
        self.inbox.read
    }

    /// Takes in messages, oldest first.
    pub fn read(&mut self, mail: Vec<(u64, Message)>, now: Timestamp) {
        let (read, mut upsets_checks) = (self.inbox.read, false);
        for (number, message) in mail {
            self.inbox.read = self.inbox.read.max(number);
            upsets_checks |= matches!(message, Message::Skip { .. } | Message::LanePaused { .. });
            match message {
                Message::Signal(signal) => {
                    self.inbox.signals.push_back((number, signal));
                    self.inbox.has_news = true;
                    continue;
                }
                Message::Approve { step, input } => self.approve(step, input),
                Message::Deny { step, input, message } => self.deny(step, input, &message, now),
                Message::Decide { step, decision } => self.decide(step, decision),
                Message::Skip { path } => self.skip(&path, now),
                Message::LaneOpen { step } => self.end_wait(step, Awaited::Lane),
                Message::OnceSettled { step } => self.end_wait(step, Awaited::Once),
                Message::LanePaused { step, .. } => self.lapse_clearance(step),
            }
            self.next.changes.push(Change::Consume(number));
        }
        if self.inbox.read > read {
            self.next.changes.push(Change::MailRead(self.inbox.read));
        }
        if upsets_checks {
            self.drop_stale_checks(now);
        }
        self.follow_children(now);
    }

    fn take_if(&mut self, number: u32, fits: impl FnOnce(&Step) -> bool) -> Option<Step> {
        self.active.get(&number).is_some_and(fits).then(|| self.take(number))?
    }

    fn take_for_approval(&mut self, number: u32, input: Digest) -> Option<Step> {
        self.take_if(number, |step| step.is_held() && step.input_hash() == input)
    }

    fn approve(&mut self, number: u32, input: Digest) {
        let Some(mut step) = self.take_for_approval(number, input) else { return };
        step.clearance.approved = Some(input);
        step.set_status(StepStatus::Queued);
        self.keep(step);
    }

    fn deny(&mut self, number: u32, input: Digest, message: &str, now: Timestamp) {
        let Some(mut step) = self.take_for_approval(number, input) else { return };
        step.stop(Trouble::new(Reason::Denied, message));
        self.update(step, now);
    }

    /// The step may be executing, because of another of its writes.
    fn decide(&mut self, number: u32, decision: Decision) {
        let holds_it =
            |step: &&mut Step| step.held_writes().any(|(write, _)| write == decision.write);
        let Some(step) = self.active.get_mut(&number).filter(holds_it) else { return };
        step.decisions.push(decision);
        self.changed.insert(number);
        if step.wait == Some(Wait::Writes) {
            self.end_wait(number, Awaited::Approval);
        }
    }

    fn skip(&mut self, path: &str, now: Timestamp) {
        let step = match (self.number_at(path), self.agenda.position(path)) {
            (Some(number), _) if !self.is_executing(number) => self.take(number),
            (None, Some(position)) => {
                self.queues.ready.retain(|next| *next != Ready::Begin(position));
                Some(self.begin(position))
            }
            (Some(_), _) | (None, None) => None,
        };
        let Some(mut step) = step else { return };
        self.abandon_children(step.number);
        step.set_status(StepStatus::Skipped);
        step.output = None;
        self.next.changes.push(Change::SetAside { step: step.number, from_round: step.round });
        self.update(step, now);
    }

    /// Gives a step another turn, if it is still waiting for this.
    fn end_wait(&mut self, number: u32, awaited: Awaited) {
        let Some(mut step) = self.take_if(number, |step| step.awaits() == Some(awaited)) else {
            return;
        };
        step.set_status(StepStatus::Queued);
        self.keep(step);
    }

    fn lapse_clearance(&mut self, number: u32) {
        if let Some(step) =
            self.active.get_mut(&number).filter(|step| step.clearance.is_perishable())
        {
            step.clearance.lapse();
            self.changed.insert(number);
        }
    }
}
