//! Messages to runs.

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::run::{Message, RunId, WorkerId};
use stepwell_sandbox::clock;

use super::db::{Db, RunSeq, params};
use super::ids::seq;
use super::row_write::insert;
use super::tx::Tx;
use crate::store::{Backlog, Mark};

pub fn post(tx: &mut Tx<'_>, run: RunSeq, message: &Message, id: Option<&str>) -> Result<()> {
    let db = tx.db;
    tx.forget(run);
    db.notify_workers();
    let sql = "UPDATE runs SET mail = mail + 1, due_at = CASE
                   WHEN worker IS NULL AND status = 'waiting' AND coalesce(due_at > $2, TRUE) THEN $2
                   ELSE due_at END
               WHERE seq = $1";
    db.defer(run, sql, params![run, clock::now()])?;
    let sql = "INSERT INTO mail SELECT seq, mail, CAST($1 AS TEXT) FROM runs WHERE seq = $2";
    db.defer(run, sql, params![message, run])?;
    id.map(Digest::of).into_iter().try_for_each(|id| insert!(db, run, "mail_ids", params![run, id]))
}

pub fn after(db: &dyn Db, run: RunSeq, number: u64) -> Result<Vec<(u64, Message)>> {
    let sql = "SELECT number, letter FROM mail WHERE run = $1 AND number > $2 ORDER BY number";
    db.all(sql, params![run, number])
}

pub fn backlog(db: &dyn Db, run: RunId, id: Option<&str>) -> Result<Backlog> {
    let sql = "SELECT count(*), coalesce(sum(octet_length(letter)), 0),
                      EXISTS (SELECT 1 FROM mail_ids WHERE run = $1 AND id = $2)
               FROM mail WHERE run = $1";
    let (messages, bytes, has_id) = db.one(sql, params![seq(db, run)?, id.map(Digest::of)])?;
    Ok(Backlog { messages, bytes, has_id })
}

pub fn notices(db: &dyn Db, worker: &WorkerId) -> Result<Vec<(RunId, Mark)>> {
    let sql = &format!(
        "SELECT id, epoch, request, mail FROM runs {}
               WHERE worker = $1 AND (request IS NOT NULL OR mail > mail_read)",
        db.indexed_by("runs_noticed")
    );
    let notice = |(id, epoch, request, mail)| (id, Mark { epoch, request, mail });
    Ok(db.all(sql, params![worker])?.into_iter().map(notice).collect())
}
