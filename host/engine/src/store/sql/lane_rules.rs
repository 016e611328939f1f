//! The rules of lanes that a transaction has looked up, and what it has found of their room.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use stepwell_rules::run::{LaneRule, LaneState, Step};

use super::db::{ALL_RUNS, Db, RunSeq, params};

#[derive(Default)]
pub struct Rules {
    /// Set if the store is known to have no rule at all, as it mostly has not.
    pub are_none: bool,
    lanes: HashMap<String, KnownLane>,
}

#[derive(Default)]
pub struct KnownLane {
    limit: Option<u32>,
    paused_for: HashSet<RunSeq>,
    /// So many more rounds are sure to fit in.
    pub spare: u32,
    pub holds_none: bool,
}

impl Rules {
    pub fn of(&mut self, db: &dyn Db, lane: &str, run: RunSeq) -> Result<LaneRule> {
        if !self.are_none && !self.lanes.contains_key(lane) {
            self.load(db, vec![lane])?;
        }
        Ok(self.lanes.get(lane).map_or_else(LaneRule::default, |known| LaneRule {
            is_paused: known.paused_for.contains(&ALL_RUNS) || known.paused_for.contains(&run),
            limit: known.limit,
        }))
    }

    /// Also locks the limited ones, in the order given.
    pub fn load(&mut self, db: &dyn Db, lanes: Vec<&str>) -> Result<()> {
        if self.are_none || lanes.is_empty() {
            return Ok(());
        }
        self.lanes.extend(lanes.iter().map(|&lane| (lane.to_owned(), KnownLane::default())));
        let sql = format!(
            "SELECT lane, run, max_rounds, paused_at IS NOT NULL FROM lane_rules WHERE lane {}",
            db.is_among(1)
        );
        for (lane, run, limit, is_paused) in
            db.all::<(String, RunSeq, _, bool)>(&sql, params![lanes])?
        {
            let known = self.known(&lane);
            known.paused_for.extend(is_paused.then_some(run));
            if run == ALL_RUNS {
                known.limit = limit;
            }
        }
        let mut limited = lanes.into_iter().filter(|&lane| self.lanes[lane].limit.is_some());
        limited.try_for_each(|lane| {
            db.lock("lane_rules WHERE (lane, run) = ($1, $2)", params![lane, ALL_RUNS])
        })
    }

    /// Its rule must have been looked up.
    pub fn known(&mut self, lane: &str) -> &mut KnownLane {
        self.lanes.entry(lane.to_owned()).or_default()
    }

    /// Must follow every change to a step.
    pub fn note(&mut self, step: &Step) {
        if let Some(known) = self.lanes.get_mut(&step.lane) {
            known.holds_none &= step.lane_state() != Some(LaneState::Held);
        }
    }
}
