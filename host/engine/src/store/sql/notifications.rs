//! The runs that send notifications.

use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::Labels;
use stepwell_rules::run::{Act, Awaited, Notification, RunEvent, RunId, Standing, Status, Verb};

use super::create::PlanRow;
use super::db::{Db, RunSeq, params};
use super::{keys, plans};
use crate::store::{FIRST_EPOCH, KeyHolder, KeyTerm, KeyedRun, NewRun};

/// A commit that is tried again within this time makes no second notification.
const REMEMBERED: Duration = Duration::from_secs(24 * 3600);

/// Gives the run that will send it.
pub fn add(db: &dyn Db, notification: &Notification) -> Result<RunId> {
    let keyed = run_of(notification)?;
    let plan = &*notification.plan;
    let keep_plan = || Ok(PlanRow { hash: plans::keep(db, plan, &[])?, plan });
    loop {
        match keys::start(db, &keyed, keep_plan)? {
            None => return Ok(keyed.run.id),
            Some(KeyHolder { run: Some((id, _)), .. }) if id == keyed.run.id || join(db, id)? => {
                return Ok(id);
            }
            Some(_) => db.execute("DELETE FROM taken_keys WHERE key = $1", params![keyed.key])?,
        };
    }
}

/// Counts one more event for a group, unless a worker has taken its run.
fn join(db: &dyn Db, id: RunId) -> Result<bool> {
    let untaken = format!("SELECT seq FROM runs WHERE id = $1 AND epoch = $2 {}", db.lock_rows());
    let Some(run) = db.optional::<RunSeq>(&untaken, params![id, FIRST_EPOCH])? else {
        return Ok(false);
    };
    let mut event: RunEvent = db.one("SELECT input FROM run_data WHERE run = $1", params![run])?;
    event.count += 1;
    db.execute("UPDATE run_data SET input = $2 WHERE run = $1", params![run, event]).map(|_| true)
}

fn run_of(&Notification { ref event, at, seed, group, .. }: &Notification) -> Result<KeyedRun> {
    let (key, term, standing) = match group {
        None => (seed, REMEMBERED, Standing::queued(None, at)),
        Some((key, window)) => {
            let waiting = Standing::at_rest(Status::Waiting);
            (
                key,
                window,
                Standing { awaits: Some(Awaited::Timer), due_at: Some(at + window), ..waiting },
            )
        }
    };
    let (actor, action) =
        ("notify".to_owned(), format!("run ({} of run {})", event.status, event.name));
    let run = NewRun {
        id: RunId::drawn(at, Digest::of(seed.0)),
        name: None,
        input: Json::parse(&serde_json::to_string(event)?)?,
        labels: Labels::from([("notifies".to_owned(), event.run.clone())]),
        seed,
        standing,
        traceparent: None,
        act: Act { at, actor, verb: Verb::Run, action, reason: None },
    };
    Ok(KeyedRun { key, term: KeyTerm::Until(at + term), request: None, run })
}
