//! A large state is stored as a base and deltas, so that a round stores only what it has changed.
//!
//! A delta is a list of pieces, each with two little-endian `u32`: where it stands in the state
//! before, and its length. A piece that stands at `u32::MAX` is new, and its bytes follow. A base is
//! a delta from nothing. This is part of the store's format.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Change, Checkpoint, Step};
use crate::base::Json;

/// A smaller state shares a page with its step's row, which each round writes anyway.
const SMALLEST: usize = 2 << 10;
/// Bounds the work of a resume.
const MOST_DELTAS: u32 = 256;
/// The shortest stretch that is looked for in the state before.
const BLOCK: usize = 64;
const NEW: u32 = u32::MAX;

/// How a step's state is stored. With a count of 0, it is whole and in the step's row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deltas {
    /// With the base.
    pub count: u32,
    /// Without the base.
    pub bytes: usize,
    /// Whether they make a script's heap, in a form that the sandbox defines, and no state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_heap: bool,
}

/// A script's heap, as a base and the deltas after it.
pub type Heap = Arc<[Bytes]>;

/// What one round has changed in a heap.
#[derive(Clone, Debug, PartialEq)]
pub struct HeapDelta {
    /// Whether it takes the place of all before it.
    pub is_base: bool,
    pub bytes: Bytes,
}

impl HeapDelta {
    /// Whether the next delta of a heap should be a base, so that a resume has little to apply.
    pub fn is_base_due(heap: &[Bytes]) -> bool {
        heap.split_first().is_none_or(|(base, deltas)| {
            heap.len() >= MOST_DELTAS as usize
                || deltas.iter().map(Bytes::len).sum::<usize>() > base.len()
        })
    }

    pub fn after(&self, heap: &[Bytes]) -> Heap {
        let kept = if self.is_base { &[] } else { heap };
        kept.iter().chain([&self.bytes]).cloned().collect()
    }
}

impl Step {
    /// Takes a new state or heap, and gives what must be stored for it besides the step.
    pub(super) fn save(&mut self, checkpoint: &Checkpoint) -> Option<Change> {
        let Some(delta) = &checkpoint.heap else { return self.save_state(&checkpoint.state) };
        self.heap = delta.after(&self.heap);
        let count = self.heap.len() as u32;
        self.deltas = Deltas { count, bytes: 0, is_heap: true };
        Some(Change::Delta { step: self.number, index: count - 1, bytes: delta.bytes.clone() })
    }

    /// Nothing needs the heap of a step that is over.
    pub(super) fn drop_heap(&mut self) -> Option<Change> {
        self.deltas.is_heap.then(|| {
            (self.heap, self.deltas) = Default::default();
            Change::DropDeltas(self.number)
        })
    }

    fn save_state(&mut self, state: &Json) -> Option<Change> {
        let (before, new) = (self.state.replace(state.clone()), state.as_str().as_bytes());
        let Deltas { count, bytes, .. } = self.deltas;
        if count == 0 && new.len() < SMALLEST {
            return None;
        }
        let before = before.filter(|_| (1..MOST_DELTAS).contains(&count));
        let delta = before.map(|before| difference(before.as_str().as_bytes(), new));
        let (index, delta) = match delta.filter(|delta| bytes + delta.len() < new.len()) {
            Some(delta) => (count, delta),
            None => (0, difference(&[], new)),
        };
        let bytes = if index == 0 { 0 } else { bytes + delta.len() };
        self.deltas = Deltas { count: index + 1, bytes, is_heap: false };
        Some(Change::Delta { step: self.number, index, bytes: delta.into() })
    }
}

/// The state that a base and its deltas stand for, unless they are damaged.
pub fn restore_state(deltas: &[Bytes]) -> Option<Json> {
    let bytes = deltas.iter().try_fold(Vec::new(), |state, delta| apply(&state, delta))?;
    Json::parse(str::from_utf8(&bytes).ok()?).ok()
}

fn difference(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut delta = Vec::new();
    let mut add = |from: u32, piece: &[u8]| {
        if !piece.is_empty() {
            delta.extend([from, piece.len() as u32].map(u32::to_le_bytes).as_flattened());
            delta.extend(if from == NEW { piece } else { &[] });
        }
    };
    // Most rounds only append, and then nothing has to be looked up.
    let same = common_length(old, new);
    add(0, &new[..same]);
    let blocks: HashMap<_, _> =
        old[same..].chunks_exact(BLOCK).zip((same..).step_by(BLOCK)).collect();
    let (mut covered, mut at) = (same, same);
    while let Some(block) = new.get(at..at + BLOCK).filter(|_| !blocks.is_empty()) {
        let Some(&from) = blocks.get(block) else {
            // A step that has no factor in common with the block still comes upon one, and the
            // more is new, the less it is searched.
            at += 1 + 2 * ((at - covered) / (8 * BLOCK)).min(BLOCK);
            continue;
        };
        let back = iter::zip(old[..from].iter().rev(), new[covered..at].iter().rev());
        let back = back.take_while(|(a, b)| a == b).count();
        let end = at + common_length(&old[from..], &new[at..]);
        add(NEW, &new[covered..at - back]);
        add((from - back) as u32, &new[at - back..end]);
        (covered, at) = (end, end);
    }
    add(NEW, &new[covered..]);
    delta
}

fn common_length(a: &[u8], b: &[u8]) -> usize {
    let blocks = iter::zip(a.chunks_exact(BLOCK), b.chunks_exact(BLOCK));
    let whole = blocks.take_while(|(a, b)| a == b).count() * BLOCK;
    whole + iter::zip(&a[whole..], &b[whole..]).take_while(|(a, b)| a == b).count()
}

fn apply(old: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let mut new = Vec::with_capacity(old.len() + delta.len());
    while !delta.is_empty() {
        let mut number = || Some(u32::from_le_bytes(delta.split_off(..4)?.try_into().ok()?));
        let (from, length) = (number()?, number()? as usize);
        new.extend(match from {
            NEW => delta.split_off(..length)?,
            from => old.get(from as usize..)?.get(..length)?,
        });
    }
    Some(new)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_state_that_grows_and_counts_stores_little_and_comes_back_whole() {
        let (mut dice, mut step) =
            (fastrand::Rng::with_seed(1), Step::new(0, String::new(), String::new()));
        let (mut said, mut stored, mut written) = (Vec::<String>::new(), Vec::new(), 0);
        for round in 0..600 {
            said.push((0..dice.usize(..200)).map(|_| dice.alphanumeric()).collect());
            if round % 50 == 49 {
                said.remove(dice.usize(..said.len()));
            }
            let state = json!({ "count": round, "said": said, "turn": round }).into();
            let Some(Change::Delta { index, bytes, .. }) = step.save_state(&state) else {
                continue;
            };
            written += bytes.len();
            stored.truncate(index as usize);
            stored.push(bytes);
            if round % 7 == 0 {
                assert_eq!(restore_state(&stored), Some(state));
            }
        }
        let size = step.state.unwrap().as_str().len();
        assert!(written < 6 * size, "{written} bytes were written for a state of {size}");
    }

    #[test]
    fn any_two_texts_have_a_delta_and_a_cut_one_is_refused() {
        let mut dice = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut text = || {
                (0..dice.usize(..8))
                    .flat_map(|_| vec![dice.u8(..3); dice.usize(..300)])
                    .collect::<Vec<_>>()
            };
            let (old, new) = (text(), text());
            let delta = difference(&old, &new);
            assert_eq!(apply(&old, &delta).as_ref(), Some(&new));
            if let Some((_, cut)) = delta.split_last() {
                assert_eq!(apply(&old, cut), None);
            }
        }
    }
}
