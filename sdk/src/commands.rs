//! Programs that the plan grants. They run with no shell and a clean environment.

use std::borrow::Cow;

use crate::bindings::stepwell::plugin::commands;
use crate::{EffectError, Failure, Result, host};

/// How much of the end of stderr is quoted in a failure.
const QUOTED_BYTES: usize = 1000;

/// Runs a grant's command with more arguments, each of which the grant must allow, and waits for it.
pub fn run(
    grant: &str,
    args: &[impl AsRef<str>],
    stdin: impl AsRef<[u8]>,
) -> Result<Output, EffectError> {
    let args: Vec<_> = args.iter().map(|argument| argument.as_ref().to_owned()).collect();
    let commands::Output { status, stdout, stderr } =
        host::run(grant, &args, stdin.as_ref()).map_err(EffectError::from_wit)?;
    Ok(Output { status, stdout, stderr })
}

/// A command that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// The exit status, or 128 plus the number of the signal that ended it.
    pub status: i32,
    /// All that it wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that it wrote to stderr.
    pub stderr: Vec<u8>,
}

impl Output {
    /// Passes an exit status of 0 on, and fails on any other with the end of stderr.
    pub fn ok(self) -> Result<Self> {
        if self.status == 0 {
            return Ok(self);
        }
        let said =
            String::from_utf8_lossy(&self.stderr[self.stderr.len().saturating_sub(QUOTED_BYTES)..]);
        let colon = if said.trim().is_empty() { "" } else { ": " };
        Err(Failure::new(format!(
            "the command exited with status {}{colon}{}",
            self.status,
            said.trim()
        )))
    }

    /// Stdout as text, by its byte order mark or else as UTF-8, with U+FFFD for what is neither.
    pub fn text(&self) -> Cow<'_, str> {
        encoding_rs::UTF_8.decode(&self.stdout).0
    }
}
