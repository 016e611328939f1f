//! Steps that touch nothing.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use stepwell_sdk::{Next, Result, again, done, step};

/// Returns its input unchanged.
#[step]
pub fn echo(input: Box<RawValue>) -> Result<Box<RawValue>> {
    Ok(input)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sleep {
    /// How long, in milliseconds.
    ms: u64,
}

/// Waits without holding a worker. The time runs on through pauses and crashes.
#[step]
pub fn sleep(input: Sleep, slept: Option<()>) -> Result<Next<(), ()>> {
    Ok(match slept {
        None => again(()).after(Duration::from_millis(input.ms)),
        Some(()) => done(()),
    })
}
