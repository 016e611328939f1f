//! Finds a text however its characters are escaped for JSON or a URL, and across the line breaks of
//! wrapped base64 and the NULs of UTF-16. Encoders differ in which characters they escape, so each
//! character is matched by itself.

use memchr::memchr3_iter;

/// What may stand between two characters.
const GAPS: [&[u8]; 5] = [b"\0", b"\r", b"\n", br"\r", br"\n"];

/// The signs that an encoder may leave as they are, although what follows makes them look like an
/// escape. JSON leaves `%25`, and a URL leaves `\\`.
const LEFT_PLAIN: [&[char]; 4] = [&[], &['%'], &['\\'], &['%', '\\']];

pub struct SecretPattern {
    text: String,
    /// Those of [`LEFT_PLAIN`] that make a difference for the text.
    readings: Vec<&'static [char]>,
}

impl SecretPattern {
    pub fn new(text: String) -> Self {
        let matters = |signs: &&[char]| signs.iter().all(|&sign| text.contains(sign));
        Self { readings: LEFT_PLAIN.into_iter().filter(matters).collect(), text }
    }

    pub fn replace(&self, bytes: Vec<u8>, with: &[u8]) -> Vec<u8> {
        let Some(&first) = self.text.as_bytes().first() else { return bytes };
        let (mut replaced, mut copied) = (Vec::new(), 0);
        for at in memchr3_iter(first, b'%', b'\\', &bytes) {
            if let Some(length) = (at >= copied).then(|| self.length_at(&bytes[at..])).flatten() {
                replaced.extend_from_slice(&bytes[copied..at]);
                replaced.extend_from_slice(with);
                copied = at + length;
            }
        }
        if copied == 0 {
            return bytes;
        }
        replaced.extend_from_slice(&bytes[copied..]);
        replaced
    }

    /// How many bytes the text takes, if they start with it.
    fn length_at(&self, bytes: &[u8]) -> Option<usize> {
        self.readings.iter().filter_map(|plain| self.length_with(plain, bytes)).max()
    }

    fn length_with(&self, plain: &[char], bytes: &[u8]) -> Option<usize> {
        let step = |mut at: usize, character: char| loop {
            let length = match plain.contains(&character) {
                true => (bytes.get(at).copied().map(char::from) == Some(character)).then_some(1),
                false => length_of(character, &bytes[at..]),
            };
            match length {
                Some(length) => return Some(at + length),
                None => at += GAPS.iter().find(|gap| at > 0 && bytes[at..].starts_with(gap))?.len(),
            }
        };
        self.text.chars().try_fold(0, step)
    }
}

/// How many bytes a character takes, if they start with it in any spelling.
fn length_of(character: char, bytes: &[u8]) -> Option<usize> {
    let (mut utf8, mut utf16) = ([0; 4], [0; 2]);
    let plain = character.encode_utf8(&mut utf8).as_bytes();
    let escaped = match (bytes, character) {
        ([b'%', ..], _) => in_hex(plain.iter().map(|&byte| byte.into()), b"%", 2, bytes),
        ([b'\\', b'u', ..], _) => {
            in_hex(character.encode_utf16(&mut utf16).iter().copied(), br"\u", 4, bytes)
        }
        ([b'\\', same, ..], '"' | '/' | '\\') if char::from(*same) == character => Some(2),
        ([b'\\', b'n', ..], '\n') | ([b'\\', b'r', ..], '\r') | ([b'\\', b't', ..], '\t') => {
            Some(2)
        }
        ([b'+', ..], ' ') => Some(1),
        _ => None,
    };
    escaped.or(bytes.starts_with(plain).then_some(plain.len()))
}

/// How many bytes some units take, if they start with each as `prefix` and so many hex digits.
fn in_hex(
    mut units: impl Iterator<Item = u16>,
    prefix: &[u8],
    digits: usize,
    bytes: &[u8],
) -> Option<usize> {
    units.try_fold(0, |at, unit| {
        let number = str::from_utf8(bytes[at..].strip_prefix(prefix)?.get(..digits)?).ok()?;
        (u16::from_str_radix(number, 16) == Ok(unit)).then_some(at + prefix.len() + digits)
    })
}
