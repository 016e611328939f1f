//! Writing to the terminal: results to stdout, and all else to stderr.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::base::text;

static IS_UNREAD: AtomicBool = AtomicBool::new(false);

/// Whether the reader of stdout is known to have left.
pub fn is_unread() -> bool {
    IS_UNREAD.load(Ordering::Relaxed)
}

/// Prints a result, whose foreign text is escaped already. A reader that has left is no error.
pub fn result(text: impl Display) -> Result<()> {
    match io::stdout().lock().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            IS_UNREAD.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written.context("cannot write to stdout"),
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
    io::stderr().lock().write_all(format!("{text}\n").as_bytes()).ok();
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
