//! Text in messages and notes.

use std::borrow::Cow;

/// The start of a text, and how much of it is left out.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (_, "") => text.into(),
        (kept, rest) => format!("{kept}… ({} more bytes)", rest.len()).into(),
    }
}
