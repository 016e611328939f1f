//! Statements that need no answer, gathered so that many runs' go as one.

use std::collections::HashMap;
use std::sync::Arc;

use super::connection::Prepared;
use super::dialect::Bulk;
use crate::store::sql::{RunSeq, Value};

/// With more than this, it is time to send.
const FULL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Outbox {
    parcels: Vec<Parcel>,
    /// The parcel that has each run's latest statement.
    latest: HashMap<RunSeq, usize>,
    bytes: usize,
}

/// One statement, for one row of parameters or for many.
pub struct Parcel {
    pub statement: Arc<Prepared>,
    pub rows: Vec<Vec<Value<'static>>>,
}

impl Outbox {
    /// Puts the row in the first parcel that keeps the run's statements in order.
    pub fn add(&mut self, run: RunSeq, statement: Arc<Prepared>, row: Vec<Value<'static>>) {
        self.bytes += row.iter().map(Value::weight).sum::<usize>();
        let earliest = match (statement.bulk, self.latest.get(&run)) {
            (Bulk::No, _) => self.parcels.len(),
            (_, None) => 0,
            (Bulk::AnyRows, Some(&latest)) => latest,
            (Bulk::RowPerRun, Some(&latest)) => latest + 1,
        };
        let fits = |&index: &usize| Arc::ptr_eq(&self.parcels[index].statement, &statement);
        let index = (earliest..self.parcels.len()).find(fits).unwrap_or_else(|| {
            self.parcels.push(Parcel { statement, rows: Vec::new() });
            self.parcels.len() - 1
        });
        self.parcels[index].rows.push(row);
        self.latest.insert(run, index);
    }

    pub fn is_full(&self) -> bool {
        self.bytes > FULL_BYTES
    }

    pub fn into_parcels(self) -> Vec<Parcel> {
        self.parcels
    }
}

impl Parcel {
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
