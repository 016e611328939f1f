//! Checks a value against a plugin's schema: here if that is sure to be quick, and else in a
//! helper.

use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::Json;
use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::plan::Schema;
use stepwell_rules::run::{Ending, Reason, Trouble};

use super::{Share, trap};
use crate::helper::{self, Helper, HelperError, Job, Queue};

pub const JOB: &str = "schema";

fn job(caps: HostCaps) -> Job {
    Job {
        name: JOB,
        what: "checking a value against the step's schema",
        time: caps.schema_time,
        memory: caps.schema_memory,
        caps,
    }
}

pub struct SchemaChecker {
    helper: Helper,
    /// On a schema.
    pub(crate) cap: Cap,
    job: Job,
    /// Bounds the memory of all of its helpers together.
    queue: Queue,
}

impl SchemaChecker {
    pub(crate) fn new(helper: &Helper, caps: HostCaps) -> Self {
        Self {
            helper: helper.clone(),
            job: job(caps),
            cap: caps.schema,
            queue: Queue::new(4, 2, Duration::from_secs(2)),
        }
    }

    /// Gives the attempt's ending, unless the value fits. `misfit` makes the trouble from the way
    /// in which the value departs.
    pub async fn check(
        &self,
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
        Ok(Some(match Box::pin(self.queue.run(|| self.job.run(&self.helper, &texts))).await {
            Ok(_) => return Ok(None),
            Err(HelperError::Objection(mismatch)) => Ending::Stopped(misfit(mismatch)),
            Err(error @ (HelperError::OverCap(_) | HelperError::Crash(..))) => {
                Ending::Stopped(Trouble::new(Reason::Limit, error.to_string()))
            }
            Err(HelperError::Shortage(shortage)) => trap::short_of(shortage, self.job.what),
            Err(error @ HelperError::Unavailable(_)) => return Err(error.into()),
        }))
    }
}

/// The main function of the helper.
pub fn serve() -> ! {
    job(helper::parents_caps()).serve(|[schema, value]| {
        let parse = |bytes: Vec<u8>| {
            Json::parse(&String::from_utf8_lossy(&bytes)).map_err(|why| why.to_string())
        };
        let checked = Schema::new(Some(&parse(schema)?)).check(&parse(value)?, &[]);
        checked.map(|()| Vec::new()).map_err(|mismatch| mismatch.to_string())
    })
}
