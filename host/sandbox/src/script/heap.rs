//! Stores an engine's memory as its differences from an earlier one.
//!
//! A delta has the hash of its script, the memory's size, and one LZ4 block of runs. A run has its
//! offset and its length, and then the exclusive or of the two memories. Numbers are little-endian
//! `u32`. This is part of the store's format.

use std::iter::zip;

use stepwell_rules::base::Digest;

use super::bundle::{pack, unpack};

/// Compared first, since most of a large heap is as it was.
const PAGE: usize = 4096;
const BLOCK: usize = 32;

/// The delta from `old` to `new`, which is no shorter. Both are whole pages.
pub fn difference(script: Digest, old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut runs, mut change) = (Vec::new(), [0; PAGE]);
    for (start, page) in zip((0..).step_by(PAGE), new.chunks_exact(PAGE)) {
        let before = old.get(start..start + PAGE).unwrap_or(&[0; PAGE]);
        if page == before {
            continue;
        }
        change.copy_from_slice(page);
        let differs = |&at: &usize| page[at..at + BLOCK] != before[at..at + BLOCK];
        let blocks: Vec<_> = (0..PAGE).step_by(BLOCK).filter(differs).collect();
        for run in blocks.chunk_by(|a, b| a + BLOCK == *b) {
            let span = run[0]..run[0] + run.len() * BLOCK;
            runs.extend(
                [start + span.start, span.len()].map(|n| (n as u32).to_le_bytes()).as_flattened(),
            );
            flip(&mut change[span.clone()], &before[span.clone()]);
            runs.extend(&change[span]);
        }
    }
    [&script.0[..], &(new.len() as u32).to_le_bytes(), &pack(&runs)].concat()
}

pub struct Delta<'a> {
    pub script: Digest,
    /// Of the memory afterwards.
    pub size: usize,
    packed_runs: &'a [u8],
}

impl<'a> Delta<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Option<Self> {
        let script = Digest(bytes.split_off(..size_of::<Digest>())?.try_into().ok()?);
        Some(Self { script, size: take_number(&mut bytes)?, packed_runs: bytes })
    }

    /// Gives nothing if the delta is damaged.
    pub fn apply(&self, memory: &mut [u8]) -> Option<()> {
        let runs = unpack(self.packed_runs, 2 * memory.len())?;
        let mut rest = &runs[..];
        while !rest.is_empty() {
            let (offset, length) = (take_number(&mut rest)?, take_number(&mut rest)?);
            flip(memory.get_mut(offset..offset + length)?, rest.split_off(..length)?);
        }
        Some(())
    }
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
}

fn flip(bytes: &mut [u8], by: &[u8]) {
    for (word, by) in zip(bytes.as_chunks_mut().0, by.as_chunks().0) {
        *word = (u128::from_ne_bytes(*word) ^ u128::from_ne_bytes(*by)).to_ne_bytes();
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::guest::random_stream;

    #[test]
    fn a_memory_that_changes_and_grows_comes_back_whole_and_a_cut_delta_is_refused() {
        let script = Digest::of("script");
        let (mut dice, mut old) = (random_stream(script, "test"), Vec::new());
        for _ in 0..200 {
            let mut new = old.clone();
            new.resize(old.len().max(PAGE) + PAGE * dice.random_range(0..2), 0);
            for _ in 0..dice.random_range(1..20) {
                let at = dice.random_range(0..new.len());
                new[at..]
                    .iter_mut()
                    .take(dice.random_range(1..200))
                    .for_each(|byte| *byte = dice.random());
            }
            let bytes = difference(script, &old, &new);
            assert!(bytes.len() < 6000, "{}", bytes.len());
            let delta = Delta::read(&bytes).unwrap();
            old.resize(delta.size, 0);
            assert_eq!(
                Delta::read(&bytes[..bytes.len() - 1]).unwrap().apply(&mut old.clone()),
                None
            );
            delta.apply(&mut old).unwrap();
            assert!(old == new);
        }
    }
}
