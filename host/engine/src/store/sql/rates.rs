//! What keeps the sends of a grant back, across runs and workers: its rate, and a `Retry-After`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Admission, Rate, RateQueue};
use stepwell_sandbox::clock;

use super::Store;
use super::db::{Db, RunSeq, params};

/// A hold that another process has made counts here after this long at most.
const HOLDS_FRESH_FOR: Duration = Duration::from_millis(50);

/// The holds that this process knows of, so that not every send has to ask.
#[derive(Default)]
pub struct Holds(Mutex<(Timestamp, HashMap<Digest, Timestamp>)>);

impl Store {
    /// Rules on a send under the rate that goes by `key`.
    pub async fn admit(
        &self,
        key: Digest,
        rate: Rate,
        has_turn: bool,
        leeway: Duration,
    ) -> Result<Admission> {
        self.enter().await.writer.write(move |tx| admit(tx.db, key, rate, has_turn, leeway)).await
    }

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

fn admit(
    db: &dyn Db,
    key: Digest,
    rate: Rate,
    has_turn: bool,
    leeway: Duration,
) -> Result<Admission> {
    // This locks the row, whether or not it was there.
    let sql = "INSERT INTO rates VALUES ($1, 0, 0, 0) ON CONFLICT (key) DO UPDATE SET admitted = rates.admitted
        RETURNING admitted, busy_until, last_turn_us";
    let (admitted, busy_until, last_turn_us) = db.one(sql, params![key])?;
    let mut queue = RateQueue { admitted, busy_until, last_turn_us };
    let earlier = admitted as i64 - i64::from(rate.sends);
    let sql = "SELECT leaves_at FROM rate_sends WHERE key = $1 AND number = $2";
    let room_at = db.optional(sql, params![key, earlier])?.unwrap_or_default();

    let now = clock::now();
    let admission = rate.admit(&mut queue, room_at, has_turn, leeway, now);
    if let Admission::Until(latest) = admission {
        let sql = "DELETE FROM rate_sends WHERE key = $1 AND number <= $2 AND leaves_at <= $3";
        db.execute(sql, params![key, earlier, now])?;
        db.execute(
            "INSERT INTO rate_sends VALUES ($1, $2, $3)",
            params![key, admitted, latest + rate.window],
        )?;
    }
    let sql = "UPDATE rates SET admitted = $2, busy_until = $3, last_turn_us = $4 WHERE key = $1";
    db.execute(sql, params![key, queue.admitted, queue.busy_until, queue.last_turn_us])?;
    Ok(admission)
}
