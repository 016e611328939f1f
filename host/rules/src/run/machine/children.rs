//! The calls and items that steps have started, and have not been told the end of.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::base::Timestamp;
use crate::run::call::weight;
use crate::run::{CallResult, Change, Role, Step, Ticket};

#[derive(Default)]
pub(super) struct Children {
    /// By the number of the parent.
    families: HashMap<u32, Family>,
    /// The number of each child that has not ended, by its path.
    numbers: HashMap<String, u32>,
    /// The parents that have not been looked at since their children changed.
    stirred: BTreeSet<u32>,
    /// For each step whose trouble is put off, the step with `each` and the item that it holds up.
    put_off: HashMap<u32, (u32, u32)>,
}

/// The children of one step.
#[derive(Default)]
pub(super) struct Family {
    /// The numbers of those that have not ended.
    pub open: BTreeSet<u32>,
    /// The calls that have, in that order.
    pub ended: Vec<EndedCall>,
    /// Of their results.
    pub bytes: usize,
    /// The open items that wait for room.
    pub held: BTreeSet<u32>,
    /// The open items that are stopped, each with the steps in trouble at or under it.
    pub stopped: BTreeMap<u32, BTreeSet<u32>>,
}

pub(super) struct EndedCall {
    pub number: u32,
    pub ticket: Ticket,
    pub at: Timestamp,
    pub result: CallResult,
}

impl Family {
    /// How many items count against `parallel`.
    pub fn under_way(&self) -> usize {
        self.open.len() - self.held.len() - self.stopped.len()
    }

    /// Gives up the calls that have ended, which later snapshots then leave out.
    pub fn retire(&mut self, changes: &mut Vec<Change>) -> Vec<EndedCall> {
        let mut numbers: Vec<_> = self.ended.iter().map(|call| call.number).collect();
        numbers.sort_unstable();
        let runs = numbers.chunk_by(|a, b| a + 1 == *b);
        changes.extend(runs.map(|run| Change::Retire(run[0]..run[0] + run.len() as u32)));
        self.bytes = 0;
        std::mem::take(&mut self.ended)
    }
}

impl Children {
    pub fn of(&self, parent: u32) -> Option<&Family> {
        self.families.get(&parent)
    }

    pub(crate) fn of_mut(&mut self, parent: u32) -> &mut Family {
        self.families.entry(parent).or_default()
    }

    /// The numbers of a step's children that have not ended.
    pub fn open(&self, parent: u32) -> impl Iterator<Item = u32> {
        self.of(parent).into_iter().flat_map(|family| family.open.iter().copied())
    }

    pub(crate) fn number_at(&self, path: &str) -> Option<u32> {
        self.numbers.get(path).copied()
    }

    /// A check is in no family, since its parent waits for one at a time.
    pub fn adopt(&mut self, child: &Step) {
        if let Some(parent) = child.parent_number().filter(|_| !child.role.is_check()) {
            self.of_mut(parent).open.insert(child.number);
            self.numbers.insert(child.path.clone(), child.number);
        }
    }

    /// Notes that a step is over, and keeps its result if it is a call.
    pub fn end(&mut self, child: &Step) {
        let Some(parent) = child.parent_number() else { return };
        self.numbers.remove(&child.path);
        self.stirred.insert(parent);
        let family = self.of_mut(parent);
        if let (true, &Role::Call { ticket, .. }) = (family.open.remove(&child.number), &child.role)
        {
            let (at, result) = (child.ended_at.unwrap_or_default(), child.result());
            family.bytes += weight(&result);
            family.ended.push(EndedCall { number: child.number, ticket, at, result });
        }
    }

    /// Forgets the family of a step that will never be told of it, and gives those that are open.
    pub(crate) fn disband(&mut self, parent: u32, changes: &mut Vec<Change>) -> BTreeSet<u32> {
        let mut family = self.families.remove(&parent).unwrap_or_default();
        family.retire(changes);
        family.open
    }

    pub fn forget(&mut self, child: &Step) {
        self.numbers.remove(&child.path);
        self.take_up(child);
    }

    pub fn put_off(&mut self, troubled: u32, parent: u32, item: u32) {
        self.put_off.insert(troubled, (parent, item));
        let family = self.of_mut(parent);
        family.held.remove(&item);
        family.stopped.entry(item).or_default().insert(troubled);
        self.stir(parent);
    }

    /// The items that wait for room, in no order.
    pub(crate) fn all_held(&self) -> impl Iterator<Item = u32> {
        self.families.values().flat_map(|family| family.held.iter().copied())
    }

    /// The steps whose trouble is put off.
    pub(crate) fn all_put_off(&self) -> BTreeSet<u32> {
        self.put_off.keys().copied().collect()
    }

    /// A step is about to change, so it is no longer held, nor is its trouble put off.
    pub(crate) fn take_up(&mut self, step: &Step) {
        if let Some(family) = step.parent_number().and_then(|parent| self.families.get_mut(&parent))
        {
            family.held.remove(&step.number);
        }
        if let Some((parent, item)) = self.put_off.remove(&step.number)
            && let Some(Family { stopped, .. }) = self.families.get_mut(&parent)
            && let Some(troubled) = stopped.get_mut(&item)
            && troubled.remove(&step.number)
            && troubled.is_empty()
        {
            stopped.remove(&item);
        }
    }

    pub(crate) fn stir(&mut self, parent: u32) {
        self.stirred.insert(parent);
    }

    pub(crate) fn next_stirred(&mut self) -> Option<u32> {
        self.stirred.pop_first()
    }
}
