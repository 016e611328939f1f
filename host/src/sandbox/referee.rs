//! Checks a value against a plugin's schema: here if that is sure to be quick, and else in a helper.

use anyhow::Result;
use tokio::sync::Semaphore;

use crate::base::helper::{self, Bounds, Setback};
use crate::base::{Json, caps};
use crate::plan::Schema;
use crate::run::{Reason, Trouble};

pub const JOB: &str = "schema";

/// Bounds the memory of all such helpers together.
static TURNS: Semaphore = Semaphore::const_new(4);

fn bounds() -> Bounds {
    Bounds {
        what: "checking a value against the step's schema",
        time: caps::host().schema_time,
        memory: caps::host().schema_memory,
    }
}

/// Gives the trouble, if there is any. `misfit` makes it from the way in which the value departs.
pub async fn check(
    schema: &Schema,
    value: &Json,
    misfit: impl FnOnce(String) -> Trouble,
) -> Result<Option<Trouble>> {
    let Some(source) = schema.source().filter(|_| !schema.is_quick_for(value)) else {
        return Ok(schema.check(value, &[]).err().map(|mismatch| misfit(mismatch.to_string())));
    };
    let _turn = TURNS.acquire().await;
    let texts = [source, value].map(|json| json.as_str().as_bytes());
    match Box::pin(bounds().run(helper::command(JOB)?, &texts)).await {
        Ok(()) => Ok(None),
        Err(Setback::Objection(mismatch)) => Ok(Some(misfit(mismatch))),
        Err(setback @ (Setback::OverCap(_) | Setback::Crash(..))) => {
            Ok(Some(Trouble::new(Reason::Limit, setback.to_string())))
        }
        Err(setback @ Setback::Unavailable(_)) => Err(setback.into()),
    }
}

/// The helper's whole life.
pub fn serve() -> ! {
    bounds().serve(|[schema, value]| {
        let parse = |bytes: Vec<u8>| {
            Json::parse(&String::from_utf8_lossy(&bytes)).map_err(|why| why.to_string())
        };
        Schema::new(Some(&parse(schema)?))
            .check(&parse(value)?, &[])
            .map_err(|mismatch| mismatch.to_string())
    })
}
