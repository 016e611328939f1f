//! JSON-RPC as text, for both ends of MCP.
//!
//! rmcp reads and writes trees of values, which round long numbers, and types that leave out what
//! they do not know. So a call's arguments and its result go round those.

use std::collections::BTreeMap;
use std::mem;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::{RawValue, to_raw_value};
use stepwell_rules::base::Json;
use stepwell_rules::base::json::without_lone_surrogates;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// So much of each end of a line that is too long is kept, to find its id in.
const END_BYTES: usize = 1024;

/// One level of an object.
pub type Members<'a> = BTreeMap<String, &'a RawValue>;

/// A message as text, with U+FFFD for what is no character.
pub fn text_of(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    without_lone_surrogates(text.trim_start_matches('\u{FEFF}').trim_ascii()).into_owned()
}

/// A message in which the object under `key` also has the members of `added`.
pub fn with_members(message: &str, key: &str, added: &Json) -> serde_json::Result<String> {
    let mut outer: Members<'_> = serde_json::from_str(message)?;
    let mut inner: Members<'_> = serde_json::from_str(outer.get(key).map_or("{}", |it| it.get()))?;
    inner.append(&mut serde_json::from_str(added.as_str())?);
    let inner = to_raw_value(&inner)?;
    outer.insert(key.to_owned(), &inner);
    serde_json::to_string(&outer)
}

/// The id of a message that is not JSON or not whole, if it comes before or after all its content.
pub fn id_in_fragment(line: &str) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        let id = r#""id"\s*:\s*(0|-?[1-9][0-9]*|"[^"\\\x00-\x1f]*")\s*"#;
        let other = r#"\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*"#;
        let pattern = format!(r"^\{{(?:{other},)*\s*{id}[,}}]|,\s*{id}(?:,{other})*\}}$");
        Regex::new(&pattern).expect("the pattern is fixed")
    });
    ID.captures(line)?.iter().skip(1).flatten().next().map(|id| id.as_str())
}

/// Reads messages from a pipe, one to a line.
pub struct Lines<R> {
    reader: BufReader<R>,
    /// Kept here, since a read may be dropped and begun again.
    unfinished: Vec<u8>,
    is_too_long: bool,
}

/// One line, which may be anything.
pub struct Line {
    /// As [`text_of`] gives it.
    pub text: String,
    /// If so, its middle is missing.
    pub is_too_long: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Begins to read.
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::with_capacity(64 << 10, reader),
            unfinished: Vec::new(),
            is_too_long: false,
        }
    }

    /// There is none once the pipe has ended or failed. `longest` is asked as the bytes come.
    pub async fn next(&mut self, longest: impl Fn() -> usize) -> Option<Line> {
        let Self { reader, unfinished: bytes, is_too_long } = self;
        loop {
            let available = reader.fill_buf().await.ok()?;
            if available.is_empty() && bytes.is_empty() {
                return None;
            }
            let end = memchr::memchr(b'\n', available).map(|newline| newline + 1);
            let taken = end.unwrap_or(available.len());
            bytes.extend_from_slice(&available[..taken]);
            reader.consume(taken);
            *is_too_long |= bytes.len() > longest().max(2 * END_BYTES);
            if *is_too_long {
                bytes.drain(END_BYTES..bytes.len() - END_BYTES);
            }
            if end.is_some() || taken == 0 {
                return Some(Line {
                    text: text_of(&mem::take(bytes)),
                    is_too_long: mem::take(is_too_long),
                });
            }
        }
    }
}
