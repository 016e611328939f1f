//! A plan's text, and errors that point into it.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::base::text;

/// Bytes of a line that an error quotes.
const QUOTED_BYTES: usize = 160;

/// The text of a plan, and where it came from.
#[derive(Debug)]
pub struct Source {
    /// The file, as the user named it.
    pub path: PathBuf,
    /// The folder, absolute and without links, that the plan's paths are relative to.
    pub folder: PathBuf,
    pub text: String,
}

/// A range of bytes in a [`Source`].
pub type Span = Range<usize>;

/// Something wrong at a place in the plan.
#[derive(Debug)]
pub struct Flaw {
    span: Span,
    message: String,
}

impl Flaw {
    pub fn new(span: &Span, message: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into() }
    }
}

impl Source {
    /// Turns a flaw's place into a file, a line and a column.
    pub fn locate(&self, flaw: Flaw) -> PlanError {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(flaw.span.start));
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line_end = before.len() + after.find('\n').unwrap_or(after.len());
        PlanError {
            path: self.path.clone(),
            line: 1 + before.matches('\n').count(),
            column: 1 + before[line_start..].chars().count(),
            quoted: text::clip(self.text[line_start..line_end].trim(), QUOTED_BYTES).into_owned(),
            message: flaw.message,
        }
    }
}

/// A mistake in a plan, or in the way an input meets it.
#[derive(Debug, thiserror::Error)]
pub struct PlanError {
    path: PathBuf,
    line: usize,
    column: usize,
    quoted: String,
    message: String,
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, line, column, quoted, message } = self;
        write!(f, "{}:{line}:{column}: {message}", path.display())?;
        if quoted.is_empty() { Ok(()) } else { write!(f, "\n{line} | {quoted}") }
    }
}
