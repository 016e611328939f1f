//! Finds a text however its characters are escaped for JSON or a URL. Encoders differ in which
//! characters they escape, so each character is matched by itself.

use memchr::memchr3_iter;
use serde_json::Value;

pub struct Needle {
    text: String,
    /// The escapes of each character.
    escapes: Vec<Vec<String>>,
}

impl Needle {
    pub fn new(text: String) -> Self {
        Self { escapes: text.chars().map(escapes_of).collect(), text }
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
        let step = |at: usize, (character, escapes): (char, &Vec<String>)| {
            let (rest, mut buffer) = (&bytes[at..], [0; 4]);
            let is_next = |escape: &&String| {
                rest.get(..escape.len())
                    .is_some_and(|next| next.eq_ignore_ascii_case(escape.as_bytes()))
            };
            let plain = character.encode_utf8(&mut buffer).as_bytes();
            let length = escapes.iter().find(is_next).map(String::len);
            Some(at + length.or(rest.starts_with(plain).then_some(plain.len()))?)
        };
        // The text itself may hold what looks like an escape.
        let as_it_is = || bytes.starts_with(self.text.as_bytes()).then_some(self.text.len());
        self.text.chars().zip(&self.escapes).try_fold(0, step).or_else(as_it_is)
    }
}

fn escapes_of(character: char) -> Vec<String> {
    let text = character.to_string();
    let in_json = Value::from(&*text).to_string();
    let short = match character {
        '/' => "\\/",
        ' ' => "+",
        _ => &in_json[1..in_json.len() - 1],
    };
    let in_url = text.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let by_number = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    [in_url, by_number].into_iter().chain((short != text).then(|| short.to_owned())).collect()
}
