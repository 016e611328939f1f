//! The scripted world of one trial, and the ledger between it and the step.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::resume_unwind;

use super::{Answer, Effect, Script};

/// The first moment of 2026.
const START_MS: u64 = 1_767_225_600_000;

thread_local! {
    pub static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub struct World {
    pub script: Script,
    pub effects: Vec<Effect>,
    pub log: Vec<String>,
    /// When each expires, and whether it is renewable.
    pub leases: BTreeMap<String, (u64, bool)>,
    pub now_ms: u64,
    pub random: u64,
    /// The current round's, of which the attempt has `reached` so many.
    pub ledger: Vec<Entry>,
    pub reached: usize,
    /// The number of effects after which the step is yet to be interrupted.
    pub cut_after: Option<usize>,
}

pub struct Entry {
    pub effect: Effect,
    pub answer: Answer,
    pub has_landed: bool,
}

/// What an interrupted step unwinds with.
pub struct Cut;

pub fn with<T>(work: impl FnOnce(&mut World) -> T) -> T {
    const HELP: &str =
        "outside a plugin, a step needs `stepwell_sdk::testing::Harness` as its host";
    WORLD.with_borrow_mut(|world| work(world.as_mut().expect(HELP)))
}

impl World {
    pub fn new(script: Script, cut_after: Option<usize>) -> Self {
        Self {
            script,
            effects: Vec::new(),
            log: Vec::new(),
            leases: BTreeMap::new(),
            now_ms: START_MS,
            random: 0,
            ledger: Vec::new(),
            reached: 0,
            cut_after,
        }
    }

    /// Whether the step is to be interrupted now. That happens once.
    pub fn is_cut(&mut self) -> bool {
        self.cut_after.take_if(|after| *after == self.effects.len()).is_some()
    }

    /// Answers from the ledger, or else from the script, or else with `fallback`.
    pub fn perform(&mut self, effect: Effect, is_write: bool, fallback: Option<Answer>) -> Answer {
        let ordinal = self.reached;
        self.reached += 1;
        if let Some(entry) = self.ledger.get(ordinal) {
            assert_eq!(
                effect, entry.effect,
                "the step has diverged from its ledger at effect {ordinal}"
            );
            return entry.answer.clone();
        }
        if self.is_cut() {
            resume_unwind(Box::new(Cut));
        }
        let answer = match self.script.answers.get_mut(&effect.name) {
            Some(answers) if answers.len() > 1 => Some(answers.remove(0)),
            Some(answers) => answers.first().cloned(),
            None => fallback,
        };
        let Some(answer) = answer else {
            panic!("the script has no answer to this; add `.on({:?}, Answer::…)`", effect.name);
        };
        self.effects.push(effect.clone());
        let has_landed =
            is_write && answer.is_success() && !self.script.safe.contains(&effect.name);
        self.ledger.push(Entry { effect, answer: answer.clone(), has_landed });
        answer
    }

    /// SplitMix64.
    pub fn random_byte(&mut self) -> u8 {
        self.random = self.random.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        ((mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB) >> 56) as u8
    }
}
