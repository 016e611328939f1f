//! The client's lines, each within a cap.

use std::mem;

use tokio::io::{AsyncBufReadExt, BufReader, Stdin};

/// So much of each end of a line that is too long is kept, to find its id in.
const END_BYTES: usize = 1024;

pub struct Lines {
    stdin: BufReader<Stdin>,
    pub longest: usize,
    /// Kept here, since a read may be dropped and begun again.
    unfinished: Line,
}

#[derive(Default)]
pub struct Line {
    pub bytes: Vec<u8>,
    /// If so, its middle is missing.
    pub is_too_long: bool,
}

impl Lines {
    pub fn new(longest: usize) -> Self {
        let stdin = BufReader::with_capacity(64 << 10, tokio::io::stdin());
        Self { stdin, longest, unfinished: Line::default() }
    }

    /// There is none once stdin has ended or failed.
    pub async fn next(&mut self) -> Option<Line> {
        let Self { stdin, longest, unfinished: line } = self;
        loop {
            let available = stdin.fill_buf().await.ok()?;
            if available.is_empty() {
                return Some(mem::take(line)).filter(|last| !last.bytes.is_empty());
            }
            let end = memchr::memchr(b'\n', available).map(|newline| newline + 1);
            let taken = end.unwrap_or(available.len());
            line.bytes.extend_from_slice(&available[..taken]);
            stdin.consume(taken);
            if line.bytes.len() > *longest {
                line.bytes.drain(END_BYTES..line.bytes.len() - END_BYTES);
                line.is_too_long = true;
            }
            if end.is_some() {
                return Some(mem::take(line));
            }
        }
    }
}
