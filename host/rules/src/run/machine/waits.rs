//! Steps between their rounds: what they wait for, and when they go on.

use std::mem;

use super::Machine;
use crate::base::Timestamp;
use crate::run::{
    Awaited, Change, Checkpoint, Event, Happened, Reason, Role, Step, StepStatus, Trouble, Wait,
    Wakes,
};

impl Machine {
    /// Has a step whose round has ended wait, and starts the `calls` that it has asked for.
    pub(super) fn suspend(
        &mut self,
        mut step: Step,
        checkpoint: &Checkpoint,
        calls: Vec<Step>,
        now: Timestamp,
    ) {
        let number = step.number;
        if let Some(made) = step.role.calls_made() {
            for (call, (_, asked)) in calls.iter().zip(checkpoint.calls()) {
                if let Role::Call { ticket, .. } = call.role {
                    made.add(ticket, asked);
                }
            }
        }
        self.next.changes.extend(step.save(checkpoint));
        self.keep(step);
        self.next_number += calls.len() as u32;
        calls.iter().for_each(|call| self.children.adopt(call));
        for call in calls {
            let input = call.input.clone();
            self.next.changes.extend(input.map(|input| Change::Input { step: call.number, input }));
            self.update(call, now);
        }
        if !checkpoint.drops.is_empty() {
            let is_dropped = |call: &Step| matches!(&call.role, Role::Call { ticket, .. } if checkpoint.drops.contains(ticket));
            self.withdraw_calls(number, now, |call| is_dropped(call) && !call.has_started());
        }
        // A stop that finds it with nothing to wait for leaves it paused, and not waiting.
        if self.active.get(&number).is_some_and(|step| step.waits.signals.is_empty()) {
            self.end_waits(number, now);
        }
    }

    /// Ends the waits that are over.
    pub fn wake(&mut self, now: Timestamp) {
        self.avoid_deadlock();
        if self.is_halted() {
            return;
        }
        if mem::take(&mut self.inbox.has_news) {
            self.stirred.extend(self.queues.waiting_for(Awaited::Signal));
        }
        while let Some(number) = self.stirred.pop_first() {
            self.end_waits(number, now);
        }
        while let Some((_, number)) = self.queues.next_timer().filter(|(time, _)| *time <= now) {
            if self.end_waits(number, now) {
                continue;
            }
            let Some(mut step) = self.take(number) else { break };
            match step.wait {
                // It needs more of its waits to end than have.
                Some(Wait::Set) => {
                    step.wake_at = step.waits.timers.values().copied().filter(|&at| at > now).min()
                }
                Some(Wait::Confirm { .. }) => self.ask_for_doubt(&mut step),
                Some(Wait::Approval) => {
                    let message = self
                        .planned(&self.plan, &step)
                        .map(|planned| planned.approval.lapse_message());
                    step.stop(Trouble::new(Reason::Denied, message.unwrap_or_default()));
                    self.update(step, now);
                    self.follow_children(now);
                    continue;
                }
                _ => step.set_status(StepStatus::Queued),
            }
            self.keep(step);
        }
    }

    /// Does what follows for the parents whose children have changed.
    pub(super) fn follow_children(&mut self, now: Timestamp) {
        while let Some(number) = self.children.next_stirred() {
            let Some(step) =
                self.active.get(&number).filter(|step| step.status == StepStatus::Waiting)
            else {
                continue;
            };
            match step.wait {
                Some(Wait::Items) => self.review_items(number),
                Some(Wait::Leftovers) => self.end_after_leftovers(number, now),
                Some(Wait::Set) if step.waits.wakes == Wakes::WithResults => {
                    _ = self.end_waits(number, now)
                }
                // Those that end together are told of together, when the machine next wakes.
                Some(Wait::Set) => _ = self.stirred.insert(number),
                _ => {}
            }
        }
    }

    /// Whether any step's waits are over, but for a stop.
    pub(super) fn has_waits_to_end(&self) -> bool {
        let mut candidates = self
            .queues
            .waiting_for(Awaited::Signal)
            .into_iter()
            .chain(self.stirred.iter().copied());
        // Timers make the run due by themselves.
        candidates.any(|number| self.are_waits_over(number, Timestamp(0)))
    }

    fn are_waits_over(&self, number: u32, now: Timestamp) -> bool {
        let is_waiting = |step: &&Step| {
            step.status == StepStatus::Waiting && step.wait == Some(Wait::Set) && self.is_due(step)
        };
        let Some(Step { waits, .. }) = self.active.get(&number).filter(is_waiting) else {
            return false;
        };
        let (calls, open) =
            self.children.of(number).map_or((0, 0), |it| (it.ended.len(), it.open.len()));
        let timers = waits.timers.values().filter(|&&at| at <= now).count();
        waits.are_over(self.inbox.matches(waits).len() + timers + calls, open)
    }

    /// Queues a step whose waits are over, with all that has happened, and says whether it has. A
    /// signal that is queued beats its wait's timeout, and is consumed only here.
    fn end_waits(&mut self, number: u32, now: Timestamp) -> bool {
        let Some(mut step) = self.are_waits_over(number, now).then(|| self.take(number)).flatten()
        else {
            return false;
        };
        let mut events = Vec::new();
        for (ticket, message, signal) in self.inbox.take_matches(&step.waits) {
            self.next.changes.push(Change::Consume(message));
            events.push((Timestamp(0), Event { ticket, happened: Happened::Signal(signal) }));
        }
        if self.children.of(number).is_some() {
            let calls = self.children.of_mut(number).retire(&mut self.next.changes).into_iter();
            events.extend(calls.map(|call| {
                step.role
                    .calls_made()
                    .into_iter()
                    .for_each(|made| made.end(call.ticket, &call.result));
                (call.at, Event { ticket: call.ticket, happened: Happened::Call(call.result) })
            }));
        }
        let timers = step.waits.timers.iter().filter(|(_, at)| **at <= now);
        events
            .extend(timers.map(|(&ticket, &at)| (at, Event { ticket, happened: Happened::Timer })));
        events.sort_by_key(|(at, _)| *at);
        step.cue.wake = step.waits.end(events.into_iter().map(|(_, event)| event).collect());
        step.set_status(StepStatus::Queued);
        self.keep(step);
        true
    }

    /// Holds back the end of a step until the calls that it has left open have ended. Its timers
    /// and signal waits are dropped, and so are the calls that nobody has approved.
    pub(super) fn await_leftovers(&mut self, step: &mut Step, now: Timestamp) {
        step.waits = Default::default();
        self.withdraw_calls(step.number, now, Step::is_held);
        if self.children.open(step.number).next().is_some() {
            step.wait_for(Wait::Leftovers);
        }
    }

    fn end_after_leftovers(&mut self, number: u32, now: Timestamp) {
        if self.children.open(number).next().is_none()
            && let Some(mut step) = self.take(number)
        {
            match step.trouble.take() {
                Some(trouble) => step.stop(trouble),
                None => step.set_status(StepStatus::Done),
            }
            self.update(step, now);
        }
    }

    /// Whether it is a call whose caller has ended.
    pub(super) fn is_leftover(&self, call: &Step) -> bool {
        let caller = call.caller().and_then(|caller| self.active.get(&caller));
        caller.is_some_and(|caller| caller.wait == Some(Wait::Leftovers))
    }

    fn withdraw_calls(&mut self, caller: u32, now: Timestamp, is_unwanted: impl Fn(&Step) -> bool) {
        let unwanted = self
            .children
            .open(caller)
            .filter(|call| self.active.get(call).is_some_and(&is_unwanted));
        for number in unwanted.collect::<Vec<_>>() {
            if let Some(call) = self.take(number) {
                self.withdraw_call(call, now);
            }
        }
    }

    pub(super) fn withdraw_call(&mut self, mut call: Step, now: Timestamp) {
        let had_checks = call.awaits() == Some(Awaited::Checks);
        call.set_status(StepStatus::Withdrawn);
        self.update(call, now);
        if had_checks {
            self.drop_stale_checks(now);
        }
    }
}
