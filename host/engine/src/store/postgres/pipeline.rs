//! Statements that need no answer, gathered so that many runs' go as one.

use std::collections::HashMap;
use std::sync::Arc;

use super::connection::Prepared;
use crate::store::sql::{RowWrite, RunSeq, Value};

/// With more than this, it is time to send.
const FULL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Pipeline {
    batches: Vec<Batch>,
    /// The batch that has each run's latest statement.
    latest: HashMap<RunSeq, usize>,
    bytes: usize,
}

/// One statement, for one row of parameters or for many.
pub struct Batch {
    pub statement: Arc<Prepared>,
    pub rows: Vec<Vec<Value<'static>>>,
}

impl Pipeline {
    /// Puts the row in the first batch that keeps the run's statements in order.
    pub fn add(&mut self, run: RunSeq, statement: Arc<Prepared>, row: Vec<Value<'static>>) {
        self.bytes += row.iter().map(Value::weight).sum::<usize>();
        let earliest =
            match (statement.write.as_ref().map(RowWrite::overwrites), self.latest.get(&run)) {
                (None, _) => self.batches.len(),
                (_, None) => 0,
                (Some(false), Some(&latest)) => latest,
                (Some(true), Some(&latest)) => latest + 1,
            };
        let fits = |&index: &usize| Arc::ptr_eq(&self.batches[index].statement, &statement);
        let index = (earliest..self.batches.len()).find(fits).unwrap_or_else(|| {
            self.batches.push(Batch { statement, rows: Vec::new() });
            self.batches.len() - 1
        });
        self.batches[index].rows.push(row);
        self.latest.insert(run, index);
    }

    pub fn is_full(&self) -> bool {
        self.bytes > FULL_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Its statements, if each is a write of just one row.
    pub fn single_writes(&self) -> Option<Vec<&Prepared>> {
        let is_single = |batch: &Batch| batch.rows.len() == 1 && batch.statement.write.is_some();
        self.batches.iter().map(|batch| is_single(batch).then_some(&*batch.statement)).collect()
    }

    pub fn into_batches(self) -> Vec<Batch> {
        self.batches
    }
}

impl Batch {
    /// The parameters: those of its one row, or else an array for each.
    pub fn into_params(mut self) -> Vec<Value<'static>> {
        if let [row] = &mut self.rows[..] {
            return std::mem::take(row);
        }
        let width = self.rows.first().map_or(0, Vec::len);
        let mut rows: Vec<_> = self.rows.into_iter().map(Vec::into_iter).collect();
        (0..width)
            .map(|_| Value::List(rows.iter_mut().filter_map(Iterator::next).collect()))
            .collect()
    }
}
