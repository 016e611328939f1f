//! Letters to runs.

use anyhow::Result;

use super::db::{Db, RunSeq, params};
use super::read::seq;
use super::tx::Tx;
use crate::base::{Digest, Timestamp};
use crate::run::{Letter, RunId, WorkerId};
use crate::store::{Backlog, Mark};

pub fn post(tx: &mut Tx<'_>, run: RunSeq, letter: &Letter, id: Option<&str>) -> Result<()> {
    let db = tx.db;
    tx.forget(run);
    db.summon();
    let sql = "UPDATE runs SET mail = mail + 1, due_at = CASE
                   WHEN worker IS NULL AND status = 'waiting' AND coalesce(due_at > ?2, TRUE) THEN ?2
                   ELSE due_at END
               WHERE seq = ?1";
    db.defer(run, sql, params![run, Timestamp::now()])?;
    let sql = "INSERT INTO mail SELECT seq, mail, CAST(? AS TEXT) FROM runs WHERE seq = ?";
    db.defer(run, sql, params![letter, run])?;
    id.map(Digest::of)
        .into_iter()
        .try_for_each(|id| db.defer(run, "INSERT INTO mail_ids VALUES (?, ?)", params![run, id]))
}

pub fn after(db: &dyn Db, run: RunSeq, number: u64) -> Result<Vec<(u64, Letter)>> {
    let sql = "SELECT number, letter FROM mail WHERE run = ? AND number > ? ORDER BY number";
    db.all(sql, params![run, number])
}

pub fn backlog(db: &dyn Db, run: RunId, id: Option<&str>) -> Result<Backlog> {
    let sql = "SELECT count(*), coalesce(sum(octet_length(letter)), 0),
                      EXISTS (SELECT 1 FROM mail_ids WHERE run = ?1 AND id = ?2)
               FROM mail WHERE run = ?1";
    let (letters, bytes, has_id) = db.one(sql, params![seq(db, run)?, id.map(Digest::of)])?;
    Ok(Backlog { letters, bytes, has_id })
}

pub fn notices(db: &dyn Db, worker: &WorkerId) -> Result<Vec<(RunId, Mark)>> {
    let sql = "SELECT id, epoch, request, mail FROM runs INDEXED BY runs_noticed
               WHERE worker = ? AND (request IS NOT NULL OR mail > mail_read)";
    let notice = |(id, epoch, request, mail)| (id, Mark { epoch, request, mail });
    Ok(db.all(sql, params![worker])?.into_iter().map(notice).collect())
}
