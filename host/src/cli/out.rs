//! Writing to the terminal: results to stdout, and all else to stderr.

use std::fmt::{Display, Write as _};
use std::io;

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use serde::Serialize;
use stepwell_rules::base::text;

pub use super::streams::stop_blocking;
use super::streams::{self, STDOUT_FAILURE, Stream};
use crate::mcp::AfterWrite;

/// Whether the reader of stdout is known to have left.
pub fn is_unread() -> bool {
    *STDOUT_FAILURE.borrow() == Some(Errno::PIPE)
}

/// Waits until stdout takes no more. A reader that has left is no error.
pub async fn closed() -> Result<()> {
    STDOUT_FAILURE.subscribe().wait_for(Option::is_some).await.ok();
    check()
}

/// Prints a result, whose foreign text is escaped already. After [`stop_blocking`], an error may be
/// that of an earlier one.
pub fn result(text: impl Display) -> Result<()> {
    part(format!("{text}\n"))
}

/// The same, for a result whose sender must know when it is out.
pub fn result_then(text: String, after: AfterWrite) -> Result<()> {
    Stream::Stdout.write_then((text + "\n").into(), Some(after));
    check()
}

/// The same, for a part of a line.
pub fn part(text: String) -> Result<()> {
    Stream::Stdout.write(text.into());
    check()
}

/// Waits until all is written, or until a reader has stalled and the process `must_end`.
pub fn flush(must_end: impl Fn() -> bool) -> Result<()> {
    streams::flush(must_end);
    check()
}

fn check() -> Result<()> {
    match *STDOUT_FAILURE.borrow() {
        None | Some(Errno::PIPE) => Ok(()),
        Some(Errno::AGAIN) => bail!("cannot write to stdout: nobody is reading it"),
        Some(errno) => Err(io::Error::from(errno)).context("cannot write to stdout"),
    }
}

/// Prints a result as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    result(printable_json(&serde_json::to_string(value)?))
}

/// The same JSON value, with an escape for each character that a terminal would act on.
pub fn printable_json(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut printable, c| {
        if text::is_unprintable(c) {
            write!(printable, "\\u{:04x}", u32::from(c)).ok();
        } else {
            printable.push(c);
        }
        printable
    })
}

/// Prints progress or advice, whose foreign text is escaped already.
pub fn note(text: impl Display) {
    Stream::Stderr.write(format!("{text}\n").into());
}

pub fn warning(message: &str) {
    complain("warning", message);
}

pub fn error(error: &anyhow::Error) {
    complain("error", &format!("{error:#}"));
}

fn complain(kind: &str, message: &str) {
    let lines: Vec<_> = message.split('\n').map(text::escape).collect();
    note(format_args!("{kind}: {}", lines.join("\n  ")));
}
