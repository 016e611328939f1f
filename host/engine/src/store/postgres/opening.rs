//! The calls that begin a write, which are held back until something else has to be sent.
//!
//! The server answers each statement by itself, and that takes it longer than a small write does.
//! So a transaction that asks no question travels as one statement, if its writes allow that.

use std::collections::HashSet;

use crate::store::sql::{RowWrite, Value};

/// See the functions `enter` and `assume` in the schema.
pub struct Opening {
    pub enter: Vec<Value<'static>>,
    pub assume: Option<Vec<Value<'static>>>,
}

const ENTER: &str = "SELECT enter($1, $2, $3, $4, $5)";
pub const ASSUME: &str = "SELECT assume($1, $2, $3, $4, $5, $6, $7, $8, $9)";
const BOTH: &str = "SELECT assume($6, $7, $8, $9, $10, $11, $12, $13, $14)
    FROM (SELECT enter($1, $2, $3, $4, $5)) AS entered";
const BOTH_VALUES: usize = 14;

impl Opening {
    pub fn sql(&self) -> &'static str {
        if self.assume.is_some() { BOTH } else { ENTER }
    }

    pub fn into_values(self) -> impl Iterator<Item = Value<'static>> {
        self.enter.into_iter().chain(self.assume.into_iter().flatten())
    }
}

/// The statement that makes both calls and these writes, whose values follow those of the calls.
///
/// The writes see the database as it was before the locks were taken, which is sound since `assume`
/// vouches that their run has not changed. They do not see each other or the run's new row, so there
/// is no such statement unless each has a table to itself.
pub fn assuming_with<'w>(writes: impl Iterator<Item = &'w RowWrite>) -> Option<String> {
    let (mut parts, mut tables, mut offset) = (Vec::new(), HashSet::from(["runs"]), BOTH_VALUES);
    for write in writes {
        if !tables.insert(write.table()) {
            return None;
        }
        parts.push(format!("into_{} AS ({})", write.table(), write.for_one_row_after(offset)));
        offset += write.width();
    }
    (!parts.is_empty()).then(|| format!("WITH {} {BOTH}", parts.join(", ")))
}
