//! What runs and workers are known by.

use std::fmt;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use crate::base::{Digest, Timestamp};

/// A run's id: a UUIDv7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(rename = "Id", with = "String", extend("format" = "uuid"))]
pub struct RunId(pub Uuid);

impl RunId {
    /// That of a run which begins at a time, with the start of a hash for its random part.
    pub fn drawn(at: Timestamp, random: Digest) -> Self {
        Self(
            uuid::Builder::from_unix_timestamp_millis(at.0 as u64, &random.0.as_chunks().0[0])
                .into_uuid(),
        )
    }

    /// The run's name if it has one, or else the end of its id, which is the random part.
    pub fn handle(self, name: Option<&str>) -> String {
        name.map_or_else(|| self.to_string().split_off(28), str::to_owned)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.hyphenated().fmt(f)
    }
}

impl Serialize for RunId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One life of a process that executes runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct WorkerId(pub String);
