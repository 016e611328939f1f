//! The rules of lanes that a transaction has looked up.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use stepwell_rules::run::LaneRule;

use super::db::{ALL_RUNS, Db, RunSeq, params};

#[derive(Default)]
pub struct Rules {
    /// Set if the store is known to have no rule at all, as it mostly has not.
    pub are_none: bool,
    /// The limit of each lane, and the runs for which it is paused.
    known: HashMap<String, (Option<u32>, HashSet<RunSeq>)>,
}

impl Rules {
    pub fn of(&mut self, db: &dyn Db, lane: &str, run: RunSeq) -> Result<LaneRule> {
        if self.are_none {
            return Ok(LaneRule::default());
        }
        if !self.known.contains_key(lane) {
            let sql =
                "SELECT run, max_rounds, paused_at IS NOT NULL FROM lane_rules WHERE lane = $1";
            let rules: Vec<(RunSeq, Option<u32>, bool)> = db.all(sql, params![lane])?;
            let limit = rules.iter().find_map(|&(run, limit, _)| limit.filter(|_| run == ALL_RUNS));
            let paused = rules.iter().filter_map(|&(run, _, is_paused)| is_paused.then_some(run));
            self.known.insert(lane.to_owned(), (limit, paused.collect()));
        }
        let (limit, paused) = &self.known[lane];
        Ok(LaneRule {
            is_paused: paused.contains(&ALL_RUNS) || paused.contains(&run),
            limit: *limit,
        })
    }
}
