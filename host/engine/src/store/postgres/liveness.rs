//! Who is alive: whoever has a recent heartbeat, by the database's clock.
//!
//! While the server was away nobody could beat, and that time is held against no worker. A server's
//! start and its promotion count as a beat of all, and so does the end of a gap in the heartbeat of
//! the process that asks.
//!
//! A worker also holds a lock on its own machine, where its death is therefore known at once.

use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::WorkerId;

use super::server::Server;
use crate::os::machine;
use crate::store::sql::{Db, Params, params};

/// The class of the advisory locks that heartbeats hold: "STPX".
const SESSION_LOCKS: u32 = 0x5354_5058;

/// A time of the database's, as a [`Timestamp`].
pub fn in_millis(time: &str) -> String {
    format!("(1000 * extract(epoch FROM {time}))::bigint")
}

pub fn is_alive(server: &Server, db: &dyn Db, worker: &WorkerId) -> Result<bool> {
    Ok(!live_among(server, db, "id = $1", params![worker])?.is_empty())
}

pub fn live_workers(server: &Server, db: &dyn Db) -> Result<Vec<(WorkerId, Option<Duration>)>> {
    live_among(server, db, "TRUE", params![])
}

fn live_among(
    server: &Server,
    db: &dyn Db,
    condition: &str,
    params: Params<'_>,
) -> Result<Vec<(WorkerId, Option<Duration>)>> {
    let seen = "greatest(seen_at, pg_postmaster_start_time())";
    let [now, seen, timeout] = ["clock_timestamp()", seen, "timeout"].map(in_millis);
    let sql = format!("SELECT id, {now}, {seen}, {timeout} FROM workers WHERE {condition}");
    let rows = db.all::<(WorkerId, Timestamp, Timestamp, u64)>(&sql, params)?;
    let live = rows.into_iter().filter_map(|(worker, now, seen, timeout)| {
        let excused =
            server.pulse.lock().end_of_gap(now).map(|end| end + server.address.time_to_return());
        let latest = seen.max(excused.unwrap_or_default());
        let is_beating = latest + Duration::from_millis(timeout) > now;
        (is_beating && is_alive_here(server, &worker) != Some(false))
            .then(|| (worker, Some(now - seen)))
    });
    Ok(live.collect())
}

/// Makes a heartbeat's session show that its process is there. A process that is frozen keeps its
/// connection, and the server's probes end that of a machine which is gone.
pub fn mark_session(db: &dyn Db, worker: &WorkerId) -> Result<()> {
    let sql = format!(
        "SELECT pg_advisory_lock_shared({SESSION_LOCKS}, hashtext($1)), set_config('tcp_keepalives_idle', '10', FALSE),
                set_config('tcp_keepalives_interval', '5', FALSE), set_config('tcp_keepalives_count', '4', FALSE)"
    );
    db.execute(&sql, params![worker]).map(drop)
}

/// Whether a worker's process may still be there, although it has missed its heartbeats.
pub fn may_wake(server: &Server, db: &dyn Db, worker: &WorkerId) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND classid = {SESSION_LOCKS} AND objid = hashtext($1)::oid"
    );
    match is_alive_here(server, worker) {
        Some(is_alive) => Ok(is_alive),
        None => Ok(is_alive(server, db, worker)? || db.exists(&sql, params![worker])?),
    }
}

/// The folder may be shared with other machines, whose locks might not show.
pub fn is_from_here(worker: &WorkerId) -> bool {
    worker.0.rsplitn(3, '-').nth(2) == Some(machine::name())
}

/// `None` unless the worker has a lock on this machine.
fn is_alive_here(server: &Server, worker: &WorkerId) -> Option<bool> {
    server.locks.as_ref().filter(|_| is_from_here(worker))?.is_alive(worker).ok()?
}
