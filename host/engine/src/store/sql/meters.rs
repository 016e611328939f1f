//! What the meters of grants have counted.

use std::collections::BTreeMap;

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::base::Timestamp;
use stepwell_rules::effect::{Allowance, Meter, Tally};
use stepwell_rules::run::RunId;
use stepwell_sandbox::clock;

use super::db::{Db, Need, RunSeq, params};
use super::ids::seq;
use crate::store::Reading;
use crate::store::Store;

/// A call that asks its meter whether it may go.
pub struct Reservation {
    pub key: Digest,
    pub run: RunId,
    pub epoch: u64,
    pub grant: String,
    pub meter: Meter,
    /// By then it has been answered or given up.
    pub until: Timestamp,
}

impl Store {
    pub async fn reserve(&self, reservation: Reservation) -> Result<Allowance> {
        self.enter().await.writer.write(move |tx| reserve(tx.db, &reservation)).await
    }
}

fn reserve(
    db: &dyn Db,
    Reservation { key, run, epoch, grant, meter, until }: &Reservation,
) -> Result<Allowance> {
    // The day's row is shared by all runs of the plan.
    db.require(Need::OnlyWriter)?;
    let (run, now) = (seq(db, *run)?, clock::now());
    let plan: String = db.one("SELECT plan_name FROM runs WHERE seq = $1", params![run])?;
    let sql = "INSERT INTO day_meters VALUES ($1, $2, 0, 0, NULL) ON CONFLICT DO NOTHING";
    db.execute(sql, params![plan, grant])?;

    // Those that a crash has left behind count as lost.
    let sql = "DELETE FROM reservations AS own WHERE plan_name = $1 AND grant_name = $2
        AND (until <= $3 OR key = $4 OR NOT EXISTS (SELECT 1 FROM runs WHERE seq = own.run AND runs.epoch = own.epoch))
        RETURNING run, amount";
    for (run, amount) in db.all::<(RunSeq, f64)>(sql, params![plan, grant, now, key])? {
        add(db, run, grant, amount, None, now)?;
    }

    let sql = "SELECT run, amount FROM reservations WHERE plan_name = $1 AND grant_name = $2";
    let reserved: Vec<(RunSeq, f64)> = db.all(sql, params![plan, grant])?;
    let tally = |settled, only: Option<RunSeq>| {
        let own = reserved.iter().filter(|(run, _)| only.is_none_or(|only| only == *run));
        Tally {
            settled,
            in_flight: own.clone().count() as u64,
            reserved: own.map(|(_, amount)| amount).sum(),
        }
    };
    let used = settled(db, run, now)?.remove(grant).unwrap_or_default();
    let dearest = db.one(
        "SELECT dearest FROM day_meters WHERE plan_name = $1 AND grant_name = $2",
        params![plan, grant],
    )?;
    let allowance = meter.allow(tally(used.run, Some(run)), tally(used.day, None), dearest);
    if let Allowance::Reserved(amount) = allowance {
        let sql = "INSERT INTO reservations VALUES ($1, $2, $3, $4, $5, $6, $7)";
        db.execute(sql, params![key, run, epoch, plan, grant, amount, until])?;
    }
    Ok(allowance)
}

pub fn release(db: &dyn Db, run: RunSeq, key: Digest) -> Result<()> {
    db.require(Need::OnlyWriter)?;
    db.defer(run, "DELETE FROM reservations WHERE key = $1", params![key])
}

/// `reported` is the amount too, unless that is an estimate.
pub fn add(
    db: &dyn Db,
    run: RunSeq,
    grant: &str,
    amount: f64,
    reported: Option<f64>,
    at: Timestamp,
) -> Result<()> {
    db.require(Need::OnlyWriter)?;
    db.defer(
        run,
        "INSERT INTO run_meters SELECT seq, $2, $3 FROM runs WHERE seq = $1
         ON CONFLICT (run, grant_name) DO UPDATE SET used = run_meters.used + excluded.used",
        params![run, grant, amount],
    )?;
    db.defer(
        run,
        "INSERT INTO day_meters AS old SELECT plan_name, $2, $3, $4, $5 FROM runs WHERE seq = $1
         ON CONFLICT (plan_name, grant_name) DO UPDATE SET
             used = excluded.used + CASE WHEN old.day < excluded.day THEN 0 ELSE old.used END,
             dearest = CASE WHEN old.day < excluded.day OR old.dearest < excluded.dearest
                 THEN coalesce(excluded.dearest, old.dearest) ELSE coalesce(old.dearest, excluded.dearest) END,
             day = CASE WHEN old.day < excluded.day THEN excluded.day ELSE old.day END",
        params![run, grant, at.day(), amount, reported],
    )
}

/// With the calls in flight, and those that a crash has left.
pub fn read(db: &dyn Db, run: RunSeq, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
    let mut readings = settled(db, run, now)?;
    let sql = "SELECT grant_name, run, amount FROM reservations WHERE plan_name = (SELECT plan_name FROM runs WHERE seq = $1)";
    for (grant, of, amount) in db.all::<(String, RunSeq, f64)>(sql, params![run])? {
        let reading: &mut Reading = readings.entry(grant).or_default();
        reading.run += if of == run { amount } else { 0.0 };
        reading.day += amount;
    }
    Ok(readings)
}

fn settled(db: &dyn Db, run: RunSeq, now: Timestamp) -> Result<BTreeMap<String, Reading>> {
    let sql = "SELECT grant_name, coalesce(own.used, 0.0), CASE WHEN day < $2 THEN 0.0 ELSE day_meters.used END
               FROM runs JOIN day_meters USING (plan_name)
               LEFT JOIN (SELECT * FROM run_meters WHERE run = $1) AS own USING (grant_name)
               WHERE seq = $1";
    let reading = |(grant, run, day)| (grant, Reading { run, day });
    Ok(db.all(sql, params![run, now.day()])?.into_iter().map(reading).collect())
}
