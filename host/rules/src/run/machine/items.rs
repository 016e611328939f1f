//! `each`: a step that has no round of its own, and starts one child for each item of its input.

use super::queues::Ready;
use super::{Machine, Phase};
use crate::base::{Json, Timestamp};
use crate::plan::{Each, StepPlan, undo_path};
use crate::run::role::after_restarts;
use crate::run::{
    Awaited, Change, Cursor, Handover, Role, Step, StepStatus, Trouble, UndoneItem, Wait,
};

/// A larger array of outputs is put together only for a step that refers to it.
const GATHERED_BYTES: u64 = 256 << 10;

impl Machine {
    /// Gives a step its array, unless it has one, and has it wait for the items.
    pub(super) fn begin_items(
        &mut self,
        step: &mut Step,
        planned: &StepPlan,
    ) -> Result<(), Trouble> {
        let array = match &step.input {
            Some(array) => array,
            None => {
                let input = self.inputs.render_items(step, planned)?;
                self.next.changes.push(Change::Input { step: step.number, input: input.clone() });
                step.input.insert(input)
            }
        };
        if step.cursor.is_none() {
            step.cursor = Some(Cursor::new(array, self.next_number));
            step.start = self.next_start();
        }
        self.inputs.record(step);
        step.wait_for(Wait::Items);
        Ok(())
    }

    fn each_of(&self, parent: u32) -> Option<(&Each, Cursor)> {
        let step = self
            .active
            .get(&parent)
            .filter(|step| step.wait == Some(Wait::Items) && self.is_due(step))?;
        Some((self.planned(&self.plan, step)?.each.as_ref()?, step.cursor?))
    }

    /// Queues a step that has room for more items or has none left, or else stops the run for the
    /// trouble that was put off.
    pub(super) fn review_items(&mut self, parent: u32) {
        let Some((&Each { parallel, .. }, cursor)) = self.each_of(parent) else { return };
        let family = self.children.of_mut(parent);
        let has_more = !cursor.is_at_end() || !family.held.is_empty();
        if (has_more && family.under_way() < parallel as usize) || family.open.is_empty() {
            self.queues.feed(parent);
        } else if family.under_way() == 0 {
            self.queues.halt_for(family.stopped.values().flatten().copied());
        }
    }

    /// If all that is under way waits for `once` values, an item that is not may have them, here or in
    /// a run that waits for ours. So one that waits for room goes on, or else those in trouble stop
    /// the run.
    pub(super) fn avoid_deadlock(&mut self) {
        if self.queues.awaited() != Some(Awaited::Once) || self.phase() != Phase::Asleep(None) {
            return;
        }
        let held = self.children.all_held().filter_map(|number| self.active.get(&number));
        match held.filter(|item| item.once.is_some()).min_by_key(|item| item.number) {
            Some(item) => {
                self.children.take_up(item);
                self.queues.ready.push_back(Ready::Continue(item.number));
            }
            None => self.queues.halt_for(self.children.all_put_off().into_iter()),
        }
    }

    /// Queues as many items as there is room for, or ends the step if all have ended.
    pub(super) fn feed_items(&mut self, parent: u32, now: Timestamp) {
        let Some((&Each { parallel, keep_going, .. }, cursor)) = self.each_of(parent) else {
            return;
        };
        if cursor.is_at_end() && self.children.of_mut(parent).open.is_empty() {
            return self.gather(parent, now);
        }
        while self.children.of_mut(parent).under_way() < parallel as usize {
            if let Some(held) = self.children.of_mut(parent).held.pop_first() {
                self.queues.ready.push_back(Ready::Continue(held));
            } else if let Some(item) = self.next_item(parent, keep_going) {
                self.children.adopt(&item);
                self.keep(item);
            } else {
                break;
            }
        }
    }

    fn next_item(&mut self, parent: u32, keep_going: bool) -> Option<Step> {
        let step = self.active.get_mut(&parent)?;
        let (array, cursor) = (step.input.as_ref()?, step.cursor.as_mut()?);
        let span = array.item_spans(cursor.offset).next()?;
        let index = cursor.counts.begun;
        (cursor.offset, cursor.counts.begun) = (span.end + 1, index + 1);
        let (path, role) = match &step.role {
            Role::Undo { of } => {
                let UndoneItem { of: path, index, .. } =
                    UndoneItem::read(array.item_at(span.clone()))?;
                (undo_path(&path), Role::Item { of: of.clone(), index, span, is_undo: true })
            }
            _ => (
                after_restarts(format!("{}/{index}", step.path), step.restarts),
                Role::Item { of: step.path.clone(), index, span, is_undo: false },
            ),
        };
        let item = step.child(self.next_number, path, role, Handover::of_items(keep_going));
        self.next_number += 1;
        self.changed.insert(parent);
        Some(item)
    }

    /// Keeps an item that is ready out of the queue until its step has room for it.
    pub(super) fn hold_item(&mut self, item: Step) {
        self.leases.lock().follow(&item);
        if let Some(parent) = item.parent_number() {
            self.children.of_mut(parent).held.insert(item.number);
        }
        self.active.insert(item.number, item);
    }

    /// Under `keep-going`, sets aside the item that a step in trouble is or works for.
    pub(super) fn put_off_trouble(&mut self, step: &Step) -> bool {
        let item = self.chain(step).find_map(|step| {
            step.parent
                .filter(|parent| parent.handover == Handover::AtEnd)
                .map(|parent| (parent.number, step.number))
        });
        // Each of the other items would only stop for the same cause.
        let is_of_the_run =
            step.trouble.as_ref().is_some_and(|trouble| trouble.reason.holds_for_all());
        item.filter(|_| !is_of_the_run)
            .map(|(parent, item)| self.children.put_off(step.number, parent, item))
            .is_some()
    }

    /// Takes an item that has ended into its step's counts.
    pub(super) fn count_item(&mut self, item: &Step) {
        if let Some(parent) = item.parent_number().and_then(|parent| self.active.get_mut(&parent)) {
            parent.cursor.iter_mut().for_each(|cursor| cursor.count(item));
            self.changed.insert(parent.number);
        }
    }

    /// Asks the store for a step's output, if that is wanted in one piece.
    fn gather(&mut self, parent: u32, now: Timestamp) {
        let Some(step) = self.active.get(&parent) else { return };
        let Some(items) = step.items() else { return };
        let is_used = self.inputs.is_used(&step.path);
        let fits = self.plan.caps.input.check(
            "the array of its items' outputs, which the plan refers to,",
            items.bytes as usize,
        );
        if !step.role.is_undo() && (items.bytes <= GATHERED_BYTES || (is_used && fits.is_ok())) {
            self.next.changes.push(Change::Gather(items));
            self.next.questions += 1;
        } else if let Some(mut step) = self.take(parent) {
            match fits {
                Err(over) if is_used => step.stop(over.into()),
                _ => step.end_items(None),
            }
            self.update(step, now);
        }
    }
}

impl Step {
    /// Ends a step with `each`. Without an output of its own, it has those of its items.
    pub(super) fn end_items(&mut self, output: Option<Json>) {
        self.set_status(StepStatus::Done);
        self.output = output;
    }
}
