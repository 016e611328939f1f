//! Letters to runs.

use anyhow::Result;
use rusqlite::{Connection, params};

use super::read::{RunSeq, rows, seq};
use super::write::execute;
use crate::base::Timestamp;
use crate::run::{Letter, RunId, WorkerId};
use crate::store::{Backlog, Mark};

pub fn post(db: &Connection, run: RunSeq, letter: &Letter, id: Option<&str>) -> Result<()> {
    execute(
        db,
        "UPDATE runs SET mail = mail + 1,
             due_at = iif(worker IS NULL AND status = 'waiting', min(coalesce(due_at, ?1), ?1), due_at)
         WHERE seq = ?2",
        params![Timestamp::now(), run],
    )?;
    execute(
        db,
        "INSERT INTO mail SELECT seq, mail, ? FROM runs WHERE seq = ?",
        params![letter, run],
    )?;
    id.into_iter()
        .try_for_each(|id| execute(db, "INSERT INTO mail_ids VALUES (?, ?)", params![run, id]))
}

pub fn after(db: &Connection, run: RunSeq, number: u64) -> Result<Vec<(u64, Letter)>> {
    let sql = "SELECT number, letter FROM mail WHERE run = ? AND number > ? ORDER BY number";
    rows(db, sql, params![run, number], |row| row.try_into())
}

pub fn backlog(db: &Connection, run: RunId, id: Option<&str>) -> Result<Backlog> {
    let sql = "SELECT count(*), coalesce(sum(octet_length(letter)), 0),
                      EXISTS (SELECT 1 FROM mail_ids WHERE run = ?1 AND id = ?2)
               FROM mail WHERE run = ?1";
    let (letters, bytes, has_id) =
        db.prepare_cached(sql)?.query_row(params![seq(db, run)?, id], |row| row.try_into())?;
    Ok(Backlog { letters, bytes, has_id })
}

pub fn notices(db: &Connection, worker: &WorkerId) -> Result<Vec<(RunId, Mark)>> {
    let sql = "SELECT id, epoch, request, mail FROM runs INDEXED BY runs_noticed
               WHERE worker = ? AND (request IS NOT NULL OR mail > mail_read)";
    rows(db, sql, [worker], |row| {
        let (id, epoch, request, mail) = row.try_into()?;
        Ok((id, Mark { epoch, request, mail }))
    })
}
