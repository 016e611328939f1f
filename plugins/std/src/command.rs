//! The step for one command.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use stepwell_sdk::{Result, commands, step};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    /// The name of a command grant.
    grant: String,
    /// Added to the grant's own. Each must match its `args`.
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
    /// Exit statuses besides 0 that do not fail the step.
    #[serde(default)]
    accept: Vec<i32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Ended {
    status: i32,
    stdout: String,
    stderr: String,
    /// Stdout if it is JSON, or else null.
    json: Option<Box<RawValue>>,
}

/// Runs a granted command. It fails unless the exit status is 0 or listed in `accept`.
#[step]
pub fn command(Invocation { grant, args, stdin, accept }: Invocation) -> Result<Ended> {
    let output = commands::run(&grant, &args, stdin)?;
    let output = if accept.contains(&output.status) { output } else { output.ok()? };
    let (stdout, stderr) =
        (output.text().into_owned(), encoding_rs::UTF_8.decode(&output.stderr).0.into_owned());
    Ok(Ended { status: output.status, json: serde_json::from_str(&stdout).ok(), stdout, stderr })
}
