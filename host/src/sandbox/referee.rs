//! Checks a value against a plugin's schema: here if that is sure to be quick, and else in a helper.

use std::time::Duration;

use anyhow::Result;

use super::{Share, trap};
use crate::base::helper::{Job, Queue, Setback};
use crate::base::{Json, caps};
use crate::plan::Schema;
use crate::run::{Ending, Reason, Trouble};

pub const JOB: &str = "schema";

/// Bounds the memory of all such helpers together.
static QUEUE: Queue = Queue::new(4, 2, Duration::from_secs(2));

fn job() -> Job {
    Job {
        name: JOB,
        what: "checking a value against the step's schema",
        time: caps::host().schema_time,
        memory: caps::host().schema_memory,
    }
}

/// Gives the attempt's ending, unless the value fits. `misfit` makes the trouble from the way in
/// which the value departs.
pub async fn check(
    share: &Share,
    schema: &Schema,
    value: &Json,
    misfit: impl FnOnce(String) -> Trouble,
) -> Result<Option<Ending>> {
    let Some(source) = schema.source().filter(|_| !schema.is_quick_for(value)) else {
        let mismatch = schema.check(value, &[]).err();
        return Ok(mismatch.map(|mismatch| Ending::Stopped(misfit(mismatch.to_string()))));
    };
    let _helper = share.schema_helpers.acquire().await;
    let texts = [source, value].map(|json| json.as_str().as_bytes());
    Ok(Some(match Box::pin(QUEUE.run(|| job().run(&texts))).await {
        Ok(_) => return Ok(None),
        Err(Setback::Objection(mismatch)) => Ending::Stopped(misfit(mismatch)),
        Err(setback @ (Setback::OverCap(_) | Setback::Crash(..))) => {
            Ending::Stopped(Trouble::new(Reason::Limit, setback.to_string()))
        }
        Err(Setback::Shortage(shortage)) => trap::short_of(shortage, job().what),
        Err(setback @ Setback::Unavailable(_)) => return Err(setback.into()),
    }))
}

/// The helper's whole life.
pub fn serve() -> ! {
    job().serve(|[schema, value]| {
        let parse = |bytes: Vec<u8>| {
            Json::parse(&String::from_utf8_lossy(&bytes)).map_err(|why| why.to_string())
        };
        let checked = Schema::new(Some(&parse(schema)?)).check(&parse(value)?, &[]);
        checked.map(|()| Vec::new()).map_err(|mismatch| mismatch.to_string())
    })
}
