//! What one round and one run may use, with every default.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::caps::Caps;
use crate::base::names;
use crate::base::units::{self, MAX_COUNT};
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};

/// The limits of a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// Per round.
    pub fuel: u64,
    /// In bytes, for all of the instance's memories and tables together.
    pub memory: u64,
    /// Per attempt at a round.
    pub timeout: Duration,
    /// Per round.
    pub retries: u32,
    /// The delay before the first retry, which doubles with each one.
    pub backoff: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 10_000_000_000,
            memory: 256 << 20,
            timeout: Duration::from_secs(5 * 60),
            retries: 3,
            backoff: Duration::from_secs(1),
        }
    }
}

impl Limits {
    pub(super) const KEYS: [&str; 5] = ["fuel", "memory", "timeout", "retries", "backoff"];

    /// These limits, but for those that `table` sets.
    pub(super) fn overlay(self, table: &Table<'_>) -> Result<Self, Flaw> {
        let retries = table.optional("retries", |node| node.count(0, 1_000_000))?;
        Ok(Self {
            fuel: table.optional("fuel", |node| node.count(1, MAX_COUNT))?.unwrap_or(self.fuel),
            memory: table.optional("memory", Node::size)?.unwrap_or(self.memory),
            timeout: table.optional("timeout", Node::timeout)?.unwrap_or(self.timeout),
            retries: retries.map_or(self.retries, |retries| retries as u32),
            backoff: table.optional("backoff", Node::duration)?.unwrap_or(self.backoff),
        })
    }
}

/// What a whole run may use. `None` sets no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub rounds: Option<u64>,
    pub effects: Option<u64>,
    pub fuel: Option<u64>,
}

impl Budget {
    /// For a plan that sets none. It ends a step that says `again` forever.
    pub(super) const DEFAULT: Self = Self { rounds: Some(1_000_000), effects: None, fuel: None };
    const KEYS: [&str; 3] = ["rounds", "effects", "fuel"];

    pub(super) fn read(node: &Node<'_>) -> Result<Self, Flaw> {
        let table = node.table()?;
        table.allow("the budget", &Self::KEYS)?;
        let bound = |key| table.optional(key, |node| node.count(0, MAX_COUNT));
        Ok(Self { rounds: bound("rounds")?, effects: bound("effects")?, fuel: bound("fuel")? })
    }

    /// Reads one bound, as in `rounds=500`.
    pub fn parse_bound(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("write it like rounds=500")?;
        let (bound, none) = (Some(units::count(value)?), Self::default());
        match key {
            "rounds" => Ok(Self { rounds: bound, ..none }),
            "effects" => Ok(Self { effects: bound, ..none }),
            "fuel" => Ok(Self { fuel: bound, ..none }),
            _ => Err(format!("unknown budget `{key}`; {}", names::suggest(key, Self::KEYS))),
        }
    }

    /// These bounds, and those of `fallback` where there are none.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            rounds: self.rounds.or(fallback.rounds),
            effects: self.effects.or(fallback.effects),
            fuel: self.fuel.or(fallback.fuel),
        }
    }
}

/// Reads `[caps]`.
pub(super) fn read_caps(plan: &Table<'_>) -> Result<Caps, Flaw> {
    let mut caps = Caps::DEFAULT;
    for node in plan.section("caps")? {
        let text = match node.value.as_str() {
            Some(text) => text.to_owned(),
            None => node.count(0, MAX_COUNT)?.to_string(),
        };
        caps.set(node.key, &text).map_err(|why| node.flaw(why))?;
    }
    Ok(caps)
}
