//! Lanes: who may begin a round, who is called when there is room, and what an operator sees.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rusqlite::{Connection, params};

use super::mail;
use super::presence::Roster;
use super::read::{RunSeq, rows, seq};
use super::records::listed;
use super::write::{execute, put_act};
use crate::base::Timestamp;
use crate::run::{Act, LaneRule, Letter, Seat, Step, StopRequest, WorkerId};
use crate::store::{Lane, LaneChange, LaneOrder, LanePause};

/// The `run` of a rule for all runs.
const ALL_RUNS: RunSeq = 0;
/// A lane's recent writes are looked for among this many of the store's latest effects.
const LATEST_EFFECTS: u32 = 10_000;

/// The lanes, within one transaction.
pub struct Lanes<'a> {
    db: &'a Connection,
    roster: &'a Roster,
    /// Whether a letter was posted, which workers should hear of after the commit.
    pub has_posted: bool,
}

impl<'a> Lanes<'a> {
    pub fn new(db: &'a Connection, roster: &'a Roster) -> Self {
        Self { db, roster, has_posted: false }
    }

    /// Whether a step may begin an attempt. One that has just ended a round keeps its place.
    pub fn admit(&self, run: RunSeq, step: &Step) -> Result<bool> {
        let room =
            self.rule(&step.lane, run)?.room(|| self.in_flight(&step.lane, (run, step.number)))?;
        Ok(room > 0)
    }

    /// Calls held steps into the room that changes to steps of these lanes may have made.
    pub fn refill<'l>(&mut self, lanes: impl Iterator<Item = &'l str>) -> Result<()> {
        for lane in lanes.collect::<BTreeSet<_>>() {
            let rule = self.rule(lane, ALL_RUNS)?;
            if rule.limit.is_some() {
                let sql = "SELECT count(*) FROM (SELECT 1 FROM steps WHERE seat = 'called' AND lane = ? LIMIT ?)";
                let called: u32 = self
                    .db
                    .prepare_cached(sql)?
                    .query_row(params![lane, rule.limit], |row| row.get(0))?;
                self.call(lane, self.room(lane)?.saturating_sub(called))?;
            }
        }
        Ok(())
    }

    /// The limited lanes that hold a step although they have room: a worker has died with a round
    /// in flight, or a step that was called has not come.
    pub fn stalled(&self) -> Result<Vec<String>> {
        let sql = "SELECT lane FROM lane_rules WHERE max_rounds IS NOT NULL";
        let mut stalled = Vec::new();
        for lane in rows::<String>(self.db, sql, [], |row| row.get(0))? {
            if !self.next_held(&lane, 1)?.is_empty() && self.room(&lane)? > 0 {
                stalled.push(lane);
            }
        }
        Ok(stalled)
    }

    /// Calls held steps into all the room that a lane has, whoever else was called.
    pub fn open(&mut self, lane: &str) -> Result<()> {
        self.call(lane, self.room(lane)?)
    }

    pub fn obey(&mut self, LaneOrder { lane, run, change, act }: &LaneOrder) -> Result<()> {
        let db = self.db;
        let run = run.map(|id| seq(db, id)).transpose()?;
        let scope = run.unwrap_or(ALL_RUNS);
        execute(
            db,
            "INSERT OR IGNORE INTO lane_rules (lane, run) VALUES (?, ?)",
            params![lane, scope],
        )?;
        let set_pause = |act: Option<&Act>| {
            let sql = "UPDATE lane_rules SET paused_at = ?, actor = ?, reason = ? WHERE lane = ? AND run = ?";
            let (at, actor, reason) =
                (act.map(|act| act.at), act.map(|act| &act.actor), act.map(|act| &act.reason));
            execute(db, sql, params![at, actor, reason, lane, scope])
        };
        match change {
            LaneChange::Pause(request) => {
                set_pause(Some(act))?;
                self.announce_pause(lane, run, *request)?;
            }
            LaneChange::Resume => set_pause(None)?,
            LaneChange::Limit(limit) => {
                let sql = "UPDATE lane_rules SET max_rounds = ? WHERE lane = ? AND run = ?";
                execute(db, sql, params![limit, lane, scope])?;
            }
        }
        execute(
            db,
            "DELETE FROM lane_rules WHERE lane = ? AND paused_at IS NULL AND max_rounds IS NULL",
            [lane],
        )?;
        self.open(lane)?;
        put_act(db, run, act)
    }

    fn announce_pause(
        &mut self,
        lane: &str,
        run: Option<RunSeq>,
        request: StopRequest,
    ) -> Result<()> {
        let sql = "SELECT run, number FROM steps INDEXED BY steps_seated
                   WHERE seat IS NOT NULL AND seat IN ('running', 'cleared') AND lane = ?1 AND (?2 IS NULL OR run = ?2)";
        for (run, step) in rows(self.db, sql, params![lane, run], |row| row.try_into())? {
            self.post(run, &Letter::LanePaused { step, request })?;
        }
        Ok(())
    }

    fn rule(&self, lane: &str, run: RunSeq) -> Result<LaneRule> {
        // Every checkpoint asks this. Plain lookups cost a fraction of what an aggregate does.
        let sql = "SELECT EXISTS (SELECT 1 FROM lane_rules WHERE lane = ?1 AND run = ?2 AND paused_at IS NOT NULL)
                       OR EXISTS (SELECT 1 FROM lane_rules WHERE lane = ?1 AND run = ?3 AND paused_at IS NOT NULL),
                   (SELECT max_rounds FROM lane_rules WHERE lane = ?1 AND run = ?2)";
        let (is_paused, limit) = self
            .db
            .prepare_cached(sql)?
            .query_row(params![lane, ALL_RUNS, run], |row| row.try_into())?;
        Ok(LaneRule { is_paused, limit })
    }

    fn room(&self, lane: &str) -> Result<u32> {
        self.rule(lane, ALL_RUNS)?.room(|| self.in_flight(lane, (ALL_RUNS, 0)))
    }

    /// The lane's rounds that live workers have in flight, but for one step's.
    fn in_flight(&self, lane: &str, (run, step): (RunSeq, u32)) -> Result<u32> {
        let sql = "SELECT worker, count(*) FROM steps INDEXED BY steps_seated CROSS JOIN runs ON seq = run
                   WHERE seat = 'running' AND lane = ? AND (run, number) != (?, ?) AND worker IS NOT NULL
                   GROUP BY worker";
        let by_worker: Vec<(WorkerId, u32)> =
            rows(self.db, sql, params![lane, run, step], |row| row.try_into())?;
        let live = by_worker
            .iter()
            .filter(|(worker, _)| !matches!(self.roster.is_alive(worker), Ok(false)));
        Ok(live.map(|(_, rounds)| rounds).sum())
    }

    /// Oldest run first, so that runs finish instead of all inching along.
    fn next_held(&self, lane: &str, count: u32) -> Result<Vec<(RunSeq, u32)>> {
        let sql = "SELECT run, number FROM steps INDEXED BY steps_seated
                   WHERE seat = 'held' AND lane = ?1
                     AND run NOT IN (SELECT run FROM lane_rules WHERE lane = ?1 AND paused_at IS NOT NULL)
                   ORDER BY run, number LIMIT ?2";
        rows(self.db, sql, params![lane, count], |row| row.try_into())
    }

    fn call(&mut self, lane: &str, count: u32) -> Result<()> {
        for (run, step) in self.next_held(lane, count)? {
            execute(
                self.db,
                "UPDATE steps SET seat = ? WHERE run = ? AND number = ?",
                params![Seat::Called, run, step],
            )?;
            self.post(run, &Letter::LaneOpen { step })?;
        }
        Ok(())
    }

    pub fn post(&mut self, run: RunSeq, letter: &Letter) -> Result<()> {
        self.has_posted = true;
        mail::post(self.db, run, letter, None)
    }

    /// Every lane that a stored plan has or a rule names, by name.
    pub fn survey(&self, writes_since: Timestamp) -> Result<BTreeMap<String, Lane>> {
        let db = self.db;
        let sql = "SELECT lane FROM plan_lanes UNION SELECT lane FROM lane_rules";
        let named = rows(db, sql, [], |row| Ok((row.get(0)?, Lane::default())))?;
        let mut lanes: BTreeMap<String, Lane> = named.into_iter().collect();

        let sql = "SELECT lane, max_rounds FROM lane_rules WHERE max_rounds IS NOT NULL";
        for (lane, limit) in rows(db, sql, [], |row| row.try_into())? {
            lanes.entry(lane).or_default().limit = limit;
        }
        for (lane, pause) in pauses(db, None)? {
            lanes.entry(lane).or_default().pauses.push(pause);
        }
        let sql = "SELECT lane, seat, count(*) FROM steps INDEXED BY steps_seated WHERE seat IS NOT NULL GROUP BY seat, lane";
        for (name, seat, count) in rows::<(String, Seat, u32)>(db, sql, [], |row| row.try_into())? {
            let lane = lanes.entry(name.clone()).or_default();
            match seat {
                Seat::Running => lane.running = self.in_flight(&name, (ALL_RUNS, 0))?,
                Seat::Held | Seat::Called => lane.waiting += count,
                Seat::Cleared => {}
            }
        }
        // With `max`, SQLite takes the other columns from the row that has it.
        let sql = "SELECT lane, count(*), max(effect.seq), at, summary
                   FROM (SELECT seq, run, step, at, summary, write AND sends > 0 AND NOT continued AS was_sent
                         FROM effects ORDER BY seq DESC LIMIT ?) AS effect
                   CROSS JOIN steps ON (steps.run, number) = (effect.run, step)
                   WHERE was_sent AND at >= ? GROUP BY lane";
        let written: Vec<(_, _, i64, _, _)> =
            rows(db, sql, params![LATEST_EFFECTS, writes_since], |row| row.try_into())?;
        for (lane, count, _, at, summary) in written {
            let lane = lanes.entry(lane).or_default();
            (lane.recent_writes, lane.last_write) = (count, Some((at, summary)));
        }
        Ok(lanes)
    }
}

/// The pauses of lanes: all of them, or those that bear on one run.
pub fn pauses(db: &Connection, run: Option<RunSeq>) -> Result<Vec<(String, LanePause)>> {
    let sql = "SELECT lane, paused_at, actor, lane_rules.reason, id, name, plan_name
               FROM lane_rules LEFT JOIN runs ON seq = run
               WHERE paused_at IS NOT NULL AND (run = ?1 OR run = ?2 OR (?2 IS NULL AND ended_at IS NULL AND id IS NOT NULL))";
    rows(db, sql, params![ALL_RUNS, run], |row| {
        let (at, actor, reason) = (row.get("paused_at")?, row.get("actor")?, row.get("reason")?);
        Ok((row.get("lane")?, LanePause { run: listed(row, ())?.run, at, actor, reason }))
    })
}
