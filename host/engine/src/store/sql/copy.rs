//! Copying a store row by row, from either database to either.

use anyhow::{Result, bail, ensure};
use stepwell_rules::run::Reason;
use stepwell_sandbox::clock;

use super::Connections;
use super::db::{ALL_RUNS, Db, Need, params};
use super::row_write::RowWrite;
use super::tables::{self, VISIBLE};
use super::value::ToValue;
use crate::store::Copied;

/// The tables that number their rows, each with where its numbers may be found. A run's outlives
/// it, and must not be given to another.
const NUMBERED: [(&str, &str); 4] = [
    (
        "runs",
        "(SELECT max(seq) AS seq FROM runs UNION SELECT max(run) FROM pruned
          UNION SELECT max(run) FROM taken_keys UNION SELECT max(run) FROM once_waiters) AS used",
    ),
    ("effects", "effects"),
    ("logs", "logs"),
    ("acts", "acts"),
];

/// Why a store is copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The copy takes the place of a source that is quiet.
    Move,
    /// The source goes on, so the copy cannot know what its unfinished runs will do.
    Backup,
}

/// Copies one moment of a store into an empty one, in one transaction. It blocks.
///
/// A copy that fails must not pass for a backup. So the target is opened, which creates it, only
/// for a source that will do, and an empty source will not.
pub fn copy(
    from: &Connections,
    purpose: Purpose,
    open_target: impl FnOnce() -> Result<Connections>,
) -> Result<Copied> {
    from.database.read(&mut |source| {
        ensure!(!is_empty(source)?, "it is empty, so there is nothing to copy; check its name");
        check_quiet(source, purpose)
    })?;
    let to = open_target()?;
    let mut outcome = Ok(Copied::default());
    // Kept apart, so that each fault is laid at the door of the store that has it.
    let mut source_fault = None;
    let written = to.writer.write_here(|target| {
        target.require(Need::OnlyWriter)?;
        target.require(Need::Time)?;
        if !is_empty(target)? {
            outcome = Err(format!(
                "the store at {} is not empty; copy to a new folder or database",
                to.database.location()
            ));
            return Ok(());
        }
        let mut target_fault = None;
        let read = from.database.read(&mut |source| {
            let mut copy = Copy { source, target, purpose, target_fault: &mut target_fault };
            copy.all().map(|copied| outcome = Ok(copied))
        });
        match (target_fault, read) {
            (Some(fault), _) => Err(fault),
            (None, Err(fault)) => bail!("{}", source_fault.insert(fault)),
            (None, Ok(())) => Ok(()),
        }
    });
    source_fault.map_or(written, Err)?;
    outcome.map_err(anyhow::Error::msg)
}

/// A worker would go on with runs that the copy has too, and each would send their writes.
fn check_quiet(source: &dyn Db, purpose: Purpose) -> Result<()> {
    match source.live_workers()?.first().filter(|_| purpose == Purpose::Move) {
        Some((worker, _)) => bail!(
            "it is not quiet: worker {} counts as alive; stop all workers, and copy once \
             `stepwell workers` shows none alive, or take a `store backup`",
            worker.0
        ),
        None => Ok(()),
    }
}

/// Blocks every unfinished run until an operator resumes it, and says how many there are. A cancel
/// that was under way is still carried out then.
fn hold_unfinished(db: &dyn Db) -> Result<u64> {
    let message = format!(
        "this store is a backup from {}, and does not know what the run has sent since",
        clock::now()
    );
    let sql = &format!(
        "UPDATE effects {} SET status = 'in-doubt', note = $1
               WHERE unsettled AND status = 'started'",
        db.indexed_by("effects_unsettled")
    );
    db.execute(sql, params!["it was in flight when the backup was made"])?;
    // They may have fired since.
    db.execute("UPDATE schedules SET next_at = NULL, is_owing = FALSE", params![])?;
    let sql = format!("UPDATE runs SET status = 'blocked', reason = $1, message = $2, awaits = NULL, worker = NULL, due_at = NULL,
                         epoch = epoch + 1, request = CASE WHEN status = 'cancelling' THEN request END
         WHERE status NOT IN ('done', 'cancelled') AND {VISIBLE}");
    db.execute(&sql, params![Reason::Restored, message])
}

fn is_empty(db: &dyn Db) -> Result<bool> {
    for table in tables::all() {
        if db.exists(&format!("SELECT 1 FROM {table} LIMIT 1"), params![])? {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Copy<'a> {
    source: &'a dyn Db,
    target: &'a dyn Db,
    purpose: Purpose,
    target_fault: &'a mut Option<anyhow::Error>,
}

impl Copy<'_> {
    fn all(&mut self) -> Result<Copied> {
        // Only if the source was lost midway is there something to clear away.
        for table in tables::all() {
            self.write(|db| db.execute(&format!("DELETE FROM {table}"), params![]))?;
        }
        check_quiet(self.source, self.purpose)?;
        self.source.require(Need::Snapshot)?;
        self.source.require(Need::Time)?;
        let mut copied = Copied::default();
        for table in tables::all() {
            let rows = self.table(table)?;
            copied.rows += rows;
            copied.runs += if table == "runs" { rows } else { 0 };
        }
        for (table, numbers) in NUMBERED {
            let sql = format!("SELECT max(seq) FROM {numbers}");
            if let Some(last) = self.source.one(&sql, params![])? {
                self.write(|db| db.count_on_from(table, last))?;
            }
        }
        if self.purpose == Purpose::Backup {
            copied.held = self.write(hold_unfinished)?;
        }
        Ok(copied)
    }

    fn table(&mut self, table: &str) -> Result<u64> {
        let (mut insert, mut rows) = (None, 0);
        self.source.query(&format!("SELECT * FROM {table}"), params![], &mut |row| {
            let cells = (0..row.names().count()).map(|index| row.cell(index));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            let values: Vec<_> = cells.iter().map(|cell| cell as &dyn ToValue).collect();
            let insert = insert.get_or_insert_with(|| {
                let names: Vec<_> = row.names().map(|name| name.replace('"', "")).collect();
                RowWrite::insert(&format!("{table} (\"{}\")", names.join("\", \"")), names.len())
            });
            rows += 1;
            self.write(|db| db.write_row(ALL_RUNS, insert, &values))
        })?;
        Ok(rows)
    }

    fn write<T>(&mut self, work: impl FnOnce(&dyn Db) -> Result<T>) -> Result<T> {
        work(self.target).or_else(|fault| bail!("{}", self.target_fault.insert(fault)))
    }
}
