//! What keeps the sends of a grant back, across runs and workers: its rate, and a `Retry-After`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Admission, Rate, RateQueue};
use stepwell_sandbox::clock;

use super::Store;
use super::db::{ALL_RUNS, Db, RunSeq, params};
use super::row_write::insert;

/// How many of a rate's earlier sends are read at a time.
const READ_AHEAD: i64 = 64;

/// A hold that another process has made counts here after this long at most.
const HOLDS_FRESH_FOR: Duration = Duration::from_millis(50);

/// The holds that this process knows of, so that not every send has to ask.
#[derive(Default)]
pub struct Holds(Mutex<(Timestamp, HashMap<Digest, Timestamp>)>);

/// A send that asks the rate which goes by `key` for room.
#[derive(Debug)]
pub struct RateRequest {
    pub key: Digest,
    pub rate: Rate,
    pub has_turn: bool,
    pub leeway: Duration,
}

impl Store {
    /// Until when sends under a key are held, which may be past.
    pub async fn held_until(&self, key: Digest) -> Result<Timestamp> {
        let (Holds(known), began) = (&self.sql.holds, clock::steady());
        if began - known.lock().0 >= HOLDS_FRESH_FOR {
            let (now, sql) = (clock::now(), "SELECT key, until FROM holds WHERE until > $1");
            let stored = self.enter().await.read(move |db| db.all(sql, params![now])).await?;
            stored.into_iter().for_each(|(key, until)| self.note_hold(key, until));
            let (looked_at, holds) = &mut *known.lock();
            holds.retain(|_, until| *until > now);
            *looked_at = began;
        }
        Ok(known.lock().1.get(&key).copied().unwrap_or_default())
    }

    /// Lets a hold count in this process before it is committed.
    pub fn note_hold(&self, key: Digest, until: Timestamp) {
        let (_, holds) = &mut *self.sql.holds.0.lock();
        holds.entry(key).and_modify(|known| *known = until.max(*known)).or_insert(until);
    }
}

pub fn hold(db: &dyn Db, run: RunSeq, key: Digest, until: Timestamp) -> Result<()> {
    let sql = "INSERT INTO holds VALUES ($1, $2)
        ON CONFLICT (key) DO UPDATE SET until = $2 WHERE holds.until < $2";
    db.defer(run, sql, params![key, until])
}

/// The rates that a transaction has locked.
#[derive(Default)]
pub struct Rates(HashMap<Digest, OpenRate>);

pub struct OpenRate {
    key: Digest,
    queue: RateQueue,
    /// When sends leave their window, by number, as far as that has been read.
    leaving: HashMap<i64, Timestamp>,
    /// The latest send that is known to have left it.
    has_left: Option<i64>,
}

impl Rates {
    pub fn admit(&mut self, db: &dyn Db, request: &RateRequest) -> Result<Admission> {
        self.open(db, request.key)?.admit(db, request)
    }

    pub fn open(&mut self, db: &dyn Db, key: Digest) -> Result<&mut OpenRate> {
        let vacant = match self.0.entry(key) {
            Entry::Occupied(open) => return Ok(open.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        // This locks the row, whether or not it was there.
        let sql = "INSERT INTO rates VALUES ($1, 0, 0, 0)
            ON CONFLICT (key) DO UPDATE SET admitted = rates.admitted
            RETURNING admitted, busy_until, last_turn_us";
        let (admitted, busy_until, last_turn_us) = db.one(sql, params![key])?;
        let queue = RateQueue { admitted, busy_until, last_turn_us };
        Ok(vacant.insert(OpenRate { key, queue, leaving: HashMap::new(), has_left: None }))
    }

    pub fn save(&self, db: &dyn Db) -> Result<()> {
        self.0.values().try_for_each(|OpenRate { key, queue, has_left, .. }| {
            if let Some(number) = has_left {
                let sql =
                    "DELETE FROM rate_sends WHERE key = $1 AND number <= $2 AND leaves_at <= $3";
                db.defer(ALL_RUNS, sql, params![key, number, clock::now()])?;
            }
            let sql =
                "UPDATE rates SET admitted = $2, busy_until = $3, last_turn_us = $4 WHERE key = $1";
            db.defer(
                ALL_RUNS,
                sql,
                params![key, queue.admitted, queue.busy_until, queue.last_turn_us],
            )
        })
    }
}

impl OpenRate {
    fn admit(&mut self, db: &dyn Db, request: &RateRequest) -> Result<Admission> {
        let &RateRequest { rate, has_turn, leeway, .. } = request;
        let number = self.queue.admitted as i64;
        let earlier = number - i64::from(rate.sends);
        let room_at = if earlier < 0 { Timestamp::default() } else { self.leaves_at(db, earlier)? };
        let admission = rate.admit(&mut self.queue, room_at, has_turn, leeway, clock::now());
        if let Admission::Until(latest) = admission {
            self.has_left = self.has_left.max((earlier >= 0).then_some(earlier));
            self.leaving.insert(number, latest + rate.window);
            insert!(db, ALL_RUNS, "rate_sends", params![self.key, number, latest + rate.window])?;
        }
        Ok(admission)
    }

    /// A send that has no row has left long ago.
    fn leaves_at(&mut self, db: &dyn Db, number: i64) -> Result<Timestamp> {
        if !self.leaving.contains_key(&number) {
            let sql = "SELECT number, leaves_at FROM rate_sends WHERE key = $1 AND number >= $2 AND number < $3";
            let found =
                db.all::<(i64, Timestamp)>(sql, params![self.key, number, number + READ_AHEAD])?;
            self.leaving.extend(found);
        }
        Ok(self.leaving.get(&number).copied().unwrap_or_default())
    }
}
