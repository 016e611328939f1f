//! Steps that touch nothing.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use stepwell_sdk::{Next, Result, Wake, again, context, done, step};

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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// The signal's name.
    name: String,
    /// How long to wait at most, in milliseconds. The default is forever.
    timeout_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Heard {
    /// False if the time ran out.
    received: bool,
    payload: Option<Box<RawValue>>,
}

/// Waits for `stepwell signal`, without holding a worker.
#[step]
pub fn await_signal(
    Expectation { name, timeout_ms }: Expectation,
    _: Option<()>,
) -> Result<Next<(), Heard>> {
    Ok(match (context().wake, timeout_ms) {
        (Wake::Signal(signal), _) => done(Heard { received: true, payload: signal.payload()? }),
        (Wake::TimedOut, _) => done(Heard { received: false, payload: None }),
        (_, Some(ms)) => again(()).on_signal(name).after(Duration::from_millis(ms)),
        (_, None) => again(()).on_signal(name),
    })
}
