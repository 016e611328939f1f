//! Lanes: who may begin a round, who is called when there is room, and what an operator sees.
//!
//! Rules change only in [`Need::OnlyWriter`]. The room of a limited lane is counted under the lock
//! of its rule's row, which looking the rule up takes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{Act, LaneState, Message, Step, StopRequest, WorkerId};
use stepwell_sandbox::clock;

use super::acts::put_act;
use super::db::{ALL_RUNS, Db, Need, Params, RunSeq, params};
use super::ids::seq;
use super::lane_rules::Rules;
use super::mail;
use super::records::label;
use super::tx::Tx;
use crate::store::{Lane, LaneChange, LaneOrder, LanePause};

/// A lane's recent writes are looked for among this many of the store's latest effects.
const LATEST_EFFECTS: u32 = 10_000;
/// Names no step, where one can be left out of a count.
const NO_STEP: (RunSeq, u32) = (ALL_RUNS, 0);

/// Whether a step may begin an attempt. One that has just ended a round keeps its place.
pub fn admit(tx: &mut Tx<'_>, run: RunSeq, step: &Step) -> Result<bool> {
    let (db, lane, own) = (tx.db, &step.lane, (run, step.number));
    let rule = tx.rules.of(db, lane, run)?;
    if let Some(room) = rule.fixed_room() {
        return Ok(room > 0);
    }
    let spare = &mut tx.rules.known(lane).spare;
    if *spare == 0 {
        let rounds = rounds_by_worker(db, lane, own)?;
        *spare = rule.room(rounds.iter().map(|(_, count)| count).sum());
        // Who is alive matters only when the lane seems full.
        if *spare == 0 {
            *spare = rule.room(of_the_living(db, rounds)?);
        }
    }
    Ok(spare.checked_sub(1).map(|left| *spare = left).is_some())
}

/// Calls held steps into the room that changes to steps of these lanes may have made.
pub fn refill<'l>(tx: &mut Tx<'_>, lanes: impl Iterator<Item = &'l str>) -> Result<()> {
    for lane in lanes.collect::<BTreeSet<_>>() {
        let Some(limit) = tx.rules.of(tx.db, lane, ALL_RUNS)?.limit else { continue };
        let holds_none = &mut tx.rules.known(lane).holds_none;
        *holds_none = *holds_none || next_held(tx.db, lane, 1)?.is_empty();
        if !*holds_none {
            let sql = "SELECT count(*) FROM (
                           SELECT 1 FROM steps WHERE seat = 'called' AND lane = $1 LIMIT $2) AS called";
            let called = tx.db.one(sql, params![lane, limit])?;
            let room = room(tx, lane)?.saturating_sub(called);
            call(tx, lane, room)?;
        }
    }
    Ok(())
}

/// The limited lanes that hold a step although they have room: a worker has died with a round in
/// flight, or a step that was called has not come.
pub fn stalled(db: &dyn Db) -> Result<Vec<String>> {
    let sql = "SELECT lane, max_rounds FROM lane_rules
        WHERE run = $1 AND max_rounds IS NOT NULL AND paused_at IS NULL";
    let mut stalled = Vec::new();
    for (lane, limit) in db.all::<(String, u32)>(sql, params![ALL_RUNS])? {
        if !next_held(db, &lane, 1)?.is_empty() && in_flight(db, &lane)? < limit {
            stalled.push(lane);
        }
    }
    Ok(stalled)
}

/// Calls held steps into all the room that a lane has, whoever else was called.
pub fn open(tx: &mut Tx<'_>, lane: &str) -> Result<()> {
    tx.db.require(Need::OnlyWriter)?;
    let room = room(tx, lane)?;
    call(tx, lane, room)
}

pub fn change_lane(
    tx: &mut Tx<'_>,
    LaneOrder { lane, run, change, act }: &LaneOrder,
) -> Result<()> {
    let db = tx.db;
    db.require(Need::OnlyWriter)?;
    let run = run.map(|id| seq(db, id)).transpose()?;
    let scope = run.unwrap_or(ALL_RUNS);
    let write = |sql: &str, params: Params<'_>| db.defer(ALL_RUNS, sql, params);
    let sql = "INSERT INTO lane_rules (lane, run) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    write(sql, params![lane, scope])?;
    let set_pause = |act: Option<&Act>| {
        let sql = "UPDATE lane_rules SET paused_at = $1, actor = $2, reason = $3 WHERE lane = $4 AND run = $5";
        let (at, actor, reason) =
            (act.map(|act| act.at), act.map(|act| &act.actor), act.map(|act| &act.reason));
        db.defer(ALL_RUNS, sql, params![at, actor, reason, lane, scope])
    };
    match change {
        LaneChange::Pause(request) => {
            set_pause(Some(act))?;
            announce_pause(tx, lane, run, request.for_store(clock::now(), clock::steady()))?;
        }
        LaneChange::Resume => set_pause(None)?,
        LaneChange::Limit(limit) => {
            let sql = "UPDATE lane_rules SET max_rounds = $1 WHERE lane = $2 AND run = $3";
            write(sql, params![limit, lane, scope])?;
        }
    }
    let sql = "DELETE FROM lane_rules WHERE lane = $1 AND paused_at IS NULL AND max_rounds IS NULL";
    write(sql, params![lane])?;
    tx.rules = Rules::default();
    open(tx, lane)?;
    put_act(db, run, act)
}

fn announce_pause(
    tx: &mut Tx<'_>,
    lane: &str,
    run: Option<RunSeq>,
    request: StopRequest,
) -> Result<()> {
    let sql = &format!("SELECT run, number FROM steps {}
               WHERE seat IS NOT NULL AND seat IN ('running', 'cleared') AND lane = $1 AND (run = $2 OR $2 IS NULL)", tx.db.indexed_by("steps_seated"));
    for (run, step) in tx.db.all(sql, params![lane, run])? {
        mail::post(tx, run, &Message::LanePaused { step, request }, None)?;
    }
    Ok(())
}

fn room(tx: &mut Tx<'_>, lane: &str) -> Result<u32> {
    let rule = tx.rules.of(tx.db, lane, ALL_RUNS)?;
    rule.fixed_room().map_or_else(|| Ok(rule.room(in_flight(tx.db, lane)?)), Ok)
}

/// The lane's rounds that live workers have in flight.
fn in_flight(db: &dyn Db, lane: &str) -> Result<u32> {
    of_the_living(db, rounds_by_worker(db, lane, NO_STEP)?)
}

/// Leaves one step's out.
fn rounds_by_worker(
    db: &dyn Db,
    lane: &str,
    (run, step): (RunSeq, u32),
) -> Result<Vec<(WorkerId, u32)>> {
    let sql = &format!(
        "SELECT worker, count(*) FROM steps {} CROSS JOIN runs
               WHERE seq = run AND seat = 'running' AND lane = $1 AND (run, number) != ($2, $3)
                 AND worker IS NOT NULL
               GROUP BY worker",
        db.indexed_by("steps_seated")
    );
    db.all(sql, params![lane, run, step])
}

fn of_the_living(db: &dyn Db, by_worker: Vec<(WorkerId, u32)>) -> Result<u32> {
    let live = |(worker, rounds)| Ok(if db.is_alive(&worker)? { rounds } else { 0 });
    by_worker.into_iter().map(live).sum()
}

/// Oldest run first, so that runs finish instead of all inching along.
fn next_held(db: &dyn Db, lane: &str, count: u32) -> Result<Vec<(RunSeq, u32)>> {
    let sql = &format!("SELECT run, number FROM steps {}
               WHERE seat = 'held' AND lane = $1
                 AND run NOT IN (SELECT run FROM lane_rules WHERE lane = $1 AND paused_at IS NOT NULL)
               ORDER BY run, number LIMIT $2", db.indexed_by("steps_seated"));
    db.all(sql, params![lane, count])
}

fn call(tx: &mut Tx<'_>, lane: &str, count: u32) -> Result<()> {
    for (run, step) in next_held(tx.db, lane, count)? {
        tx.hold_other(run)?;
        let sql = "UPDATE steps SET seat = $1 WHERE run = $2 AND number = $3 AND seat = 'held'";
        tx.db.defer(run, sql, params![LaneState::Called, run, step])?;
        mail::post(tx, run, &Message::LaneOpen { step }, None)?;
    }
    Ok(())
}

/// Every lane that a stored plan has or a rule names, by name.
pub fn survey(db: &dyn Db, writes_since: Timestamp) -> Result<BTreeMap<String, Lane>> {
    db.require(Need::Snapshot)?;
    let named =
        db.all("SELECT lane FROM plan_lanes UNION SELECT lane FROM lane_rules", params![])?;
    let mut lanes: BTreeMap<String, Lane> =
        named.into_iter().map(|name| (name, Lane::default())).collect();

    let sql = "SELECT lane, max_rounds FROM lane_rules WHERE max_rounds IS NOT NULL";
    for (lane, limit) in db.all(sql, params![])? {
        lanes.entry(lane).or_default().limit = limit;
    }
    for (lane, pause) in pauses(db, None)? {
        lanes.entry(lane).or_default().pauses.push(pause);
    }
    let sql = &format!(
        "SELECT lane, seat, count(*) FROM steps {}
               WHERE seat IS NOT NULL GROUP BY seat, lane",
        db.indexed_by("steps_seated")
    );
    for (name, lane_state, count) in db.all::<(String, LaneState, u32)>(sql, params![])? {
        let lane = lanes.entry(name.clone()).or_default();
        match lane_state {
            LaneState::Running => lane.running = in_flight(db, &name)?,
            LaneState::Held | LaneState::Called => lane.waiting += count,
            LaneState::Cleared => {}
        }
    }
    let sql = "
        SELECT lane, writes, at, summary FROM (
            SELECT lane, count(*) AS writes, max(effect.seq) AS latest
            FROM (SELECT seq, run, step, at, write AND sends > 0 AND NOT continued AS was_sent
                  FROM effects ORDER BY seq DESC LIMIT $1) AS effect
            CROSS JOIN steps
            WHERE (steps.run, number) = (effect.run, step) AND was_sent AND at >= $2 GROUP BY lane
        ) AS lanes JOIN effects ON seq = latest";
    for (lane, count, at, summary) in db.all(sql, params![LATEST_EFFECTS, writes_since])? {
        let lane = lanes.entry(lane).or_default();
        (lane.recent_writes, lane.last_write) = (count, Some((at, summary)));
    }
    Ok(lanes)
}

/// The pauses of lanes: all of them, or those that bear on one run.
pub fn pauses(db: &dyn Db, run: Option<RunSeq>) -> Result<Vec<(String, LanePause)>> {
    let sql = "SELECT lane, paused_at, actor, lane_rules.reason, id, name, plan_name
               FROM lane_rules LEFT JOIN runs ON seq = run
               WHERE paused_at IS NOT NULL
                 AND (run = $1 OR run = $2 OR ($2 IS NULL AND ended_at IS NULL AND id IS NOT NULL))
               ORDER BY lane, run";
    db.rows(sql, params![ALL_RUNS, run], |row| {
        let (at, actor, reason) = (row.get("paused_at")?, row.get("actor")?, row.get("reason")?);
        Ok((row.get("lane")?, LanePause { run: label(row)?, at, actor, reason }))
    })
}
