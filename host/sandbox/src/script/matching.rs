//! Pairs what new code asks for with what the history has, by content.

use std::collections::{BTreeSet, HashMap, VecDeque};

use stepwell_rules::base::Digest;
use stepwell_rules::run::{History, Past, PastAsk, PastOutcome};

/// Asks are named by their ids, and the history's entries by their places.
pub struct Matching<'h> {
    past: &'h [Past],
    /// The place of the entry that is next.
    next: usize,
    /// The entries that no ask has taken, by their content.
    free: HashMap<Digest, VecDeque<usize>>,
    /// Entries that are still to come, with the ask that waits for each, unless it has had it early.
    taken: HashMap<usize, Option<u64>>,
    /// The entries that were passed and are still free: writes, and then signals and calls.
    unreached: BTreeSet<usize>,
    unheard: BTreeSet<usize>,
    /// The entry that each wait for a signal has taken, which it may give back.
    signals: HashMap<u64, (Digest, usize)>,
    /// Pairs whose answers the script is yet to get.
    pub matched: Vec<(u64, &'h PastAsk)>,
}

impl<'h> Matching<'h> {
    pub fn new(History { past, .. }: &'h History) -> Self {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (place, entry) in past.iter().enumerate() {
            if let Past::Ask(ask) = entry {
                free.entry(ask.content).or_default().push_back(place);
            }
        }
        let (taken, unreached, unheard, signals, matched) = Default::default();
        Self { past, next: 0, free, taken, unreached, unheard, signals, matched }
    }

    fn ask_at(&self, place: usize) -> Option<&'h PastAsk> {
        if let Past::Ask(ask) = &self.past[place] { Some(ask) } else { None }
    }

    /// The entry that is next, unless it was had early.
    pub fn peek(&mut self) -> Option<&'h Past> {
        while self.taken.get(&self.next) == Some(&None) {
            self.next += 1;
        }
        self.past.get(self.next)
    }

    /// Moves past that entry.
    pub fn pass(&mut self) {
        let place = self.next;
        self.next += 1;
        match (self.ask_at(place), self.taken.remove(&place).flatten()) {
            (Some(ask), Some(id)) => self.matched.push((id, ask)),
            (Some(PastAsk { write: Some(_), .. }), None) => _ = self.unreached.insert(place),
            (None | Some(PastAsk { outcome: PastOutcome::Answer(_), .. }), _) => {}
            (Some(_), None) => _ = self.unheard.insert(place),
        }
    }

    /// Whether the script has yet to get through the history up to `end`.
    pub fn is_behind(&self, end: usize) -> bool {
        self.next < end || !self.unreached.is_empty() || !self.unheard.is_empty()
    }

    /// Says whether the history has it.
    pub fn find(&mut self, id: u64, content: Digest) -> bool {
        let place = self.free.get_mut(&content).and_then(VecDeque::pop_front);
        let Some((place, ask)) = place.and_then(|place| Some((place, self.ask_at(place)?))) else {
            return false;
        };
        if place < self.next {
            self.unreached.remove(&place);
            self.unheard.remove(&place);
            self.matched.push((id, ask));
        } else if ask.since.is_some_and(|end| self.is_behind(end)) {
            self.taken.insert(place, None);
            self.matched.push((id, ask));
        } else {
            self.taken.insert(place, Some(id));
            let is_signal = matches!(ask.outcome, PastOutcome::Signal(_));
            self.signals.extend(is_signal.then_some((id, (content, place))));
        }
        true
    }

    /// A signal goes to a later wait for it, once this one has been given up.
    pub fn withdraw(&mut self, id: u64) {
        if let Some((content, place)) = self.signals.remove(&id)
            && self.taken.remove(&place).is_some()
        {
            self.free.entry(content).or_default().push_front(place);
        }
    }

    /// The first recorded write that was passed, and that the script has not asked for.
    pub fn unreached_write(&self) -> Option<&'h str> {
        self.ask_at(*self.unreached.first()?)?.write.as_deref()
    }
}
