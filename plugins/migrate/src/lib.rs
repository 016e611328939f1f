//! An example plugin: copies a table in batches under a lock that expires, and can undo that.
//!
//! The plan grants `db`, which is the API in `examples/api`.

mod lock;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stepwell_sdk::{Failure, Next, Result, again, context, done, http, step};

use self::lock::Lock;

stepwell_sdk::export!(copy, remove, has_schema, verify);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pace {
    /// Rows in each round.
    batch: u32,
    /// How long to take the lock for at a time.
    lock_ms: u64,
    /// How long to sleep between rounds.
    rest_ms: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    lock: Lock,
    /// The id of the last row that was copied.
    cursor: u64,
    rows: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Count {
    rows: u64,
}

impl Pace {
    /// One round under the lock. `batch` says how many rows it has dealt with, and none ends the step.
    fn round(
        &self,
        progress: Option<Progress>,
        batch: impl Fn(&mut Progress) -> Result<u64>,
    ) -> Result<Next<Progress, Count>> {
        let (mut progress, term) =
            (progress.unwrap_or_default(), Duration::from_millis(self.lock_ms));
        if !progress.lock.keep(term)? {
            return Ok(again(progress).after(term / 4));
        }
        match batch(&mut progress)? {
            0 => progress.lock.give_up().map(|()| done(Count { rows: progress.rows })),
            rows => {
                progress.rows += rows;
                Ok(again(progress).after(Duration::from_millis(self.rest_ms)))
            }
        }
    }
}

#[derive(Deserialize)]
struct OldRow {
    id: u64,
    name: String,
}

#[derive(Debug, PartialEq, Serialize)]
struct NewRow<'a> {
    id: u64,
    given: &'a str,
    family: &'a str,
}

impl OldRow {
    fn convert(&self) -> NewRow<'_> {
        let (given, family) = self.name.rsplit_once(' ').unwrap_or(("", &self.name));
        NewRow { id: self.id, given, family }
    }
}

/// Copies the old table to the new one, and splits each name in two.
#[step]
fn copy(pace: Pace, progress: Option<Progress>) -> Result<Next<Progress, Count>> {
    pace.round(progress, |progress| {
        let url = format!("http://db.grant/old?after={}&limit={}", progress.cursor, pace.batch);
        let old: Vec<OldRow> = http::get(url).send()?.ok()?.json()?;
        if let Some(last) = old.last() {
            let rows: Vec<_> = old.iter().map(OldRow::convert).collect();
            http::post("http://db.grant/new")
                .json(&json!({ "by": context().run, "rows": rows }))
                .send()?
                .ok()?;
            progress.cursor = last.id;
        }
        Ok(old.len() as u64)
    })
}

/// Removes the rows that this run has copied.
#[step]
fn remove(pace: Pace, progress: Option<Progress>) -> Result<Next<Progress, Count>> {
    // By the run's id and not by the copy's cursor, which lacks the batch of a round that was cut.
    pace.round(progress, |_| {
        let url = format!("http://db.grant/new?by={}&limit={}", context().run, pace.batch);
        Ok(http::delete(url).send()?.ok()?.json::<Count>()?.rows)
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Schema {
    version: u32,
}

/// Whether the new table's schema has this version.
#[step]
fn has_schema(expected: Schema) -> Result<bool> {
    Ok(http::get("http://db.grant/schema").send()?.ok()?.json::<Schema>()?.version
        == expected.version)
}

/// Fails unless the new table has this many rows.
#[step]
fn verify(expected: Count) -> Result<Count> {
    match http::get("http://db.grant/new").send()?.ok()?.json()? {
        Count { rows } if rows == expected.rows => Ok(expected),
        Count { rows } => {
            Err(Failure::new(format!("the new table has {rows} rows, not {}", expected.rows)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_word_of_a_name_is_the_family_name() {
        let row = |name: &str| OldRow { id: 1, name: name.to_owned() };
        assert_eq!(row("Ada K. Lee").convert(), NewRow { id: 1, given: "Ada K.", family: "Lee" });
        assert_eq!(row("Lee").convert(), NewRow { id: 1, given: "", family: "Lee" });
    }
}
