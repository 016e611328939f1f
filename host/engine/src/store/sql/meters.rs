//! What the meters of grants have counted.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Allowance, Meter, Tally};
use stepwell_rules::run::RunId;
use stepwell_sandbox::clock;

use super::db::{ALL_RUNS, Db, RunSeq, params};
use super::row_write::{RowWrite, built_once, insert};
use super::tx::{Held, Tx};
use crate::store::Reading;

/// A call that asks its meter whether it may go.
#[derive(Debug)]
pub struct Reservation {
    pub key: Digest,
    pub grant: String,
    pub meter: Meter,
    /// By then it has been answered or given up.
    pub until: Timestamp,
}

/// The meters that a transaction has locked, by plan and grant.
#[derive(Default)]
pub struct Meters(HashMap<(String, String), OpenMeter>);

pub struct OpenMeter {
    plan: String,
    grant: String,
    /// Only its latest day is kept.
    day: u64,
    used: f64,
    dearest: Option<f64>,
    has_changed: bool,
    /// Read when a call first asks.
    in_flight: Option<Vec<InFlight>>,
    /// What runs have used, as far as that has been asked.
    by_run: HashMap<RunSeq, f64>,
}

struct InFlight {
    key: Digest,
    /// There is none if it has been pruned.
    run: Option<RunSeq>,
    amount: f64,
    is_lost: bool,
}

pub fn reserve(tx: &mut Tx<'_>, held: Held, asked: &Reservation) -> Result<Allowance> {
    let Reservation { key, grant, until, .. } = asked;
    let (db, run, epoch, now) = (tx.db, held.seq, held.mark.epoch, clock::now());
    let name = (tx.label(run)?.plan.clone(), grant.clone());
    let meter = tx.meters.open(db, name)?;

    // Those that a crash has left behind count as lost.
    let mut in_flight =
        meter.in_flight.take().map_or_else(|| in_flight(db, &meter.plan, grant, now), Ok)?;
    for lost in in_flight.extract_if(.., |call| call.is_lost || call.key == *key) {
        meter.release(db, lost.run.unwrap_or(ALL_RUNS), lost.key)?;
        meter.add(db, lost.run, lost.amount, None, now)?;
    }

    let tally = |settled, only: Option<RunSeq>| {
        let own = in_flight.iter().filter(|call| only.is_none() || only == call.run);
        Tally {
            settled,
            in_flight: own.clone().count() as u64,
            reserved: own.map(|call| call.amount).sum(),
        }
    };
    let of_run = tally(meter.used_by(db, run, &tx.runs)?, Some(run));
    let of_day = tally(if meter.day < now.day() { 0.0 } else { meter.used }, None);
    let allowance = asked.meter.allow(of_run, of_day, meter.dearest);
    if let Allowance::Reserved(amount) = allowance {
        insert!(
            db,
            run,
            "reservations",
            params![key, run, epoch, meter.plan, grant, amount, until]
        )?;
        in_flight.push(InFlight { key: *key, run: Some(run), amount, is_lost: false });
    }
    meter.in_flight = Some(in_flight);
    Ok(allowance)
}

fn in_flight(db: &dyn Db, plan: &str, grant: &str, now: Timestamp) -> Result<Vec<InFlight>> {
    let sql = "SELECT key, seq, amount, until <= $3 OR seq IS NULL OR runs.epoch != own.epoch
        FROM reservations AS own LEFT JOIN runs ON seq = run
        WHERE own.plan_name = $1 AND grant_name = $2";
    let found = db.all(sql, params![plan, grant, now])?.into_iter();
    Ok(found.map(|(key, run, amount, is_lost)| InFlight { key, run, amount, is_lost }).collect())
}

/// The meter of a grant in a run's plan.
pub fn of<'t>(tx: &'t mut Tx<'_>, run: RunSeq, grant: &str) -> Result<&'t mut OpenMeter> {
    let plan = tx.label(run)?.plan.clone();
    tx.meters.open(tx.db, (plan, grant.to_owned()))
}

impl Meters {
    pub fn open(&mut self, db: &dyn Db, name: (String, String)) -> Result<&mut OpenMeter> {
        let vacant = match self.0.entry(name) {
            Entry::Occupied(open) => return Ok(open.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        // This locks the row, whether or not it was there.
        let sql = "INSERT INTO day_meters VALUES ($1, $2, 0, 0, NULL)
            ON CONFLICT (plan_name, grant_name) DO UPDATE SET day = day_meters.day
            RETURNING day, CAST(used AS DOUBLE PRECISION), CAST(dearest AS DOUBLE PRECISION)";
        let (plan, grant) = vacant.key().clone();
        let (day, used, dearest) = db.one(sql, params![plan, grant])?;
        Ok(vacant.insert(OpenMeter {
            plan,
            grant,
            day,
            used,
            dearest,
            has_changed: false,
            in_flight: None,
            by_run: HashMap::new(),
        }))
    }

    pub fn save(&self, db: &dyn Db) -> Result<()> {
        let sql = "UPDATE day_meters SET day = $3, used = $4, dearest = $5
            WHERE plan_name = $1 AND grant_name = $2";
        self.0.values().filter(|meter| meter.has_changed).try_for_each(|meter| {
            let OpenMeter { plan, grant, day, used, dearest, .. } = meter;
            db.defer(ALL_RUNS, sql, params![plan, grant, day, used, dearest])
        })
    }
}

impl OpenMeter {
    pub fn release(&mut self, db: &dyn Db, run: RunSeq, key: Digest) -> Result<()> {
        self.in_flight.iter_mut().for_each(|calls| calls.retain(|call| call.key != key));
        db.write_row(run, built_once!(RowWrite::delete("reservations", "key")), params![key])
    }

    /// `reported` is the amount too, unless that is an estimate.
    pub fn add(
        &mut self,
        db: &dyn Db,
        run: Option<RunSeq>,
        amount: f64,
        reported: Option<f64>,
        at: Timestamp,
    ) -> Result<()> {
        if self.day < at.day() {
            (self.day, self.used, self.dearest) = (at.day(), 0.0, reported.or(self.dearest));
        }
        self.used += amount;
        self.has_changed = true;
        self.dearest = self.dearest.into_iter().chain(reported).reduce(f64::max);
        let Some(run) = run else { return Ok(()) };
        self.by_run.entry(run).and_modify(|used| *used += amount);
        let add = built_once!(RowWrite::add("run_meters", "run, grant_name", "used"));
        db.write_row(run, add, params![run, self.grant, amount])
    }

    /// Reads that of all `runs`, which are likely to ask next.
    fn used_by(&mut self, db: &dyn Db, run: RunSeq, runs: &[RunId]) -> Result<f64> {
        if !self.by_run.contains_key(&run) {
            let sql = format!(
                "SELECT seq, coalesce((SELECT used FROM run_meters WHERE run = seq AND grant_name = $2), 0.0)
                 FROM runs WHERE id {}",
                db.is_among(1)
            );
            self.by_run.extend(db.all::<(RunSeq, f64)>(&sql, params![runs.to_vec(), self.grant])?);
        }
        Ok(self.by_run.get(&run).copied().unwrap_or_default())
    }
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
