//! Text on its way in from files, and on its way out to terminals.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::caps::Cap;

/// Reads a file or a pipe, but never more than `cap`.
pub fn read_bytes(path: &Path, cap: Cap) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        let file = File::open(path)?;
        cap.check("the file", file.metadata()?.len().try_into()?)?;
        let mut bytes = Vec::new();
        file.take((cap.amount as u64).saturating_add(1)).read_to_end(&mut bytes)?;
        cap.check("the file", bytes.len())?;
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads text as people save it: UTF-8 or UTF-16, with or without a byte order mark, and with
/// any line ends, which become `\n`.
pub fn read(path: &Path, cap: Cap) -> Result<String> {
    let text = decode(&read_bytes(path, cap)?);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn decode(bytes: &[u8]) -> Result<String> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] | rest @ [1..=255, 0, ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] | rest @ [0, 1..=255, ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => Ok(text.to_owned()),
            Err(error) => {
                let line = 1 + memchr::memchr_iter(b'\n', &rest[..error.valid_up_to()]).count();
                bail!("line {line} is not UTF-8; save the file as UTF-8")
            }
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    let text = text.ok().filter(|_| odd_byte.is_empty());
    text.ok_or_else(|| anyhow!("it is neither UTF-8 nor UTF-16; save the file as UTF-8"))
}

/// Cuts text to about `bytes` bytes, and marks the cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
}

/// Whether a terminal would act on a character instead of showing it.
pub fn is_unprintable(c: char) -> bool {
    let reorders = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders || matches!(c, '\u{2028}' | '\u{2029}')
}

/// Makes foreign text one harmless line.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let text = "a = \"é𝄞\"";
        let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("{mark}{text}").encode_utf16().flat_map(unit).collect()
        };
        for mark in ["", "\u{FEFF}"] {
            assert_eq!(decode(format!("{mark}{text}").as_bytes()).unwrap(), text);
            assert_eq!(decode(&utf16(mark, u16::to_le_bytes)).unwrap(), text);
            assert_eq!(decode(&utf16(mark, u16::to_be_bytes)).unwrap(), text);
        }
        assert!(decode(b"ok\ncaf\xE9").unwrap_err().to_string().contains("line 2"));
    }

    #[test]
    fn escaping_leaves_nothing_for_a_terminal_to_act_on() {
        assert_eq!(escape("a\x1b[2J\n\u{202E}é"), r"a\u{1b}[2J\n\u{202e}é");
        assert_eq!(clip("aéb", 2), "a…");
    }
}
