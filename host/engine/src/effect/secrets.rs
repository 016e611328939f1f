//! SecretValues: fetched at the moment of sending, and struck from whatever comes back.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use encoding_rs::{Encoding, UTF_8};
use url::Url;

use super::secret_pattern::SecretPattern;
use crate::Secrets;

const REDACTED: &[u8] = b"[redacted]";

/// A part of a secret URL that is shorter than this, like `v=2`, is no secret by itself.
const SHORTEST_PART: usize = 8;
/// The fewest characters of a secret that has only letters or only digits, and of any other.
const SHORTEST_WORD: usize = 8;
const SHORTEST: usize = 6;

/// The secrets of a plan at the moment of one send.
pub struct SecretValues {
    values: HashMap<String, Result<String, String>>,
    /// Longest first, as one may hold another.
    patterns: Vec<SecretPattern>,
}

impl SecretValues {
    /// Fetches all of them, since a target may show what it was sent under another grant. The
    /// `tokens` are struck too.
    pub fn fetch(names: &[String], source: &Secrets, tokens: &[String]) -> Self {
        Self::new(names.iter().map(|name| (name.clone(), look_up(name, source))).collect(), tokens)
    }

    fn new(values: HashMap<String, Result<String, String>>, tokens: &[String]) -> Self {
        let secrets = values
            .values()
            .flatten()
            .chain(tokens)
            .filter(|value| !is_too_short_for_a_secret(value));
        let mut parts: Vec<_> = secrets.flat_map(|value| parts_of(value)).collect();
        parts.extend(parts.iter().flat_map(|part| in_base64(part)).collect::<Vec<_>>());
        parts.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        parts.dedup();
        Self { values, patterns: parts.into_iter().map(SecretPattern::new).collect() }
    }

    /// A secret's value, or why there is none.
    pub fn get(&self, name: &str) -> Result<String, String> {
        self.values
            .get(name)
            .cloned()
            .unwrap_or_else(|| Err(format!("the secret {name} is unknown")))
    }

    /// Fails if a secret could be ordinary text, since striking it would garble answers.
    pub fn check_lengths(&self) -> Result<(), String> {
        let short = self
            .values
            .iter()
            .filter(|(_, value)| value.as_deref().is_ok_and(is_too_short_for_a_secret));
        short.map(|(name, _)| name).min().map_or(Ok(()), |name| {
            Err(format!(
                "the secret {name} is too short to be told from ordinary text in answers; \
                 give it {SHORTEST_WORD} characters or more, or use a var if it is not secret"
            ))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn redact(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.patterns.iter().fold(bytes, |bytes, pattern| pattern.replace(bytes, REDACTED))
    }

    /// Redacts a document that has a byte order mark, or else is in `charset`. One that holds no
    /// secret keeps its bytes.
    pub fn redact_document(&self, bytes: Vec<u8>, charset: &'static Encoding) -> Vec<u8> {
        let (text, encoding, _) = charset.decode(&bytes);
        let redacted = (encoding != UTF_8).then(|| self.redact_text(&*text));
        let Some(redacted) = redacted.filter(|redacted| *redacted != text) else {
            return self.redact(bytes);
        };
        match encoding.encode(&redacted) {
            (again, written, _) if written == encoding => self.redact(again.into_owned()),
            // UTF-16 comes out as UTF-8, and a mark outranks the charset that was declared.
            _ => self.redact(format!("\u{FEFF}{redacted}").into()),
        }
    }

    pub fn redact_text(&self, text: impl Into<Vec<u8>>) -> String {
        String::from_utf8_lossy(&self.redact(text.into())).into_owned()
    }
}

/// Whether a value could be ordinary text, so that striking it would garble answers.
pub fn is_too_short_for_a_secret(secret: &str) -> bool {
    let is_word = secret.chars().all(char::is_alphabetic) || secret.chars().all(char::is_numeric);
    secret.chars().count() < if is_word { SHORTEST_WORD } else { SHORTEST }
}

/// The characters of base64 that a text alone decides, wherever in a group of three bytes it
/// starts.
fn in_base64(text: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |offset: usize| {
        let bytes = [&[0; 2][..offset], text.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD]
            .map(|kind| kind.encode(&bytes)[own.clone()].to_owned())
    })
}

/// A secret, and if it is a URL the pieces of it that the target sees apart.
fn parts_of(secret: &str) -> Vec<String> {
    let mut parts = Vec::new();
    if let Some(url) = Url::parse(secret).ok().filter(Url::has_host) {
        let path = url.path().trim_end_matches('/');
        parts.extend(
            [path].into_iter().chain(path.rsplit('/').next()).chain(url.query()).map(str::to_owned),
        );
        parts.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        parts.retain(|part| part.len() >= SHORTEST_PART);
    }
    parts.push(secret.to_owned());
    parts
}

pub fn look_up(name: &str, source: &Secrets) -> Result<String, String> {
    // Editors and `echo` add a line end, which is never part of a token.
    match source(name)?.trim() {
        "" => Err(format!("the secret {name} is empty")),
        value => Ok(value.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secret: &str, text: &str) -> String {
        SecretValues::new(HashMap::from([(String::new(), Ok(secret.to_owned()))]), &[])
            .redact_text(text)
    }

    #[test]
    fn a_secret_is_struck_in_each_usual_spelling() {
        let spellings =
            [r#"a/b"'c"#, r#"a/b\"'c"#, r#"a\/b\"'c"#, "a%2Fb%22%27c", "a/b%22'c", "a/b%22%27c"];
        assert_eq!(redact(spellings[0], &spellings.join(" ")), ["[redacted]"; 6].join(" "));
        for echo in [r"\u0061\u002B \u0026\ud834\udd1e", "a%2b+&%F0%9D%84%9E", "%61+%20%26𝄞"] {
            assert_eq!(redact("a+ &𝄞zz", &format!("aa%{echo}zz\\")), "aa%[redacted]\\");
        }
        assert_eq!(redact(r"1%25\\", r"1%25\\ 1%2525%5C%5c"), "[redacted] [redacted]");
    }

    #[test]
    fn a_secret_is_struck_from_base64_at_every_alignment_and_across_lines() {
        let secret = "made-up???>>>token";
        for before in ["", "a", "ab", "user:", "x".repeat(50).as_str()] {
            for kind in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
                let mut echo = kind.encode(format!("{before}{secret}!"));
                let left = redact(secret, &echo);
                assert!(left.len() <= echo.len() - 22 + REDACTED.len(), "{left}");
                echo.insert_str(echo.len() - 9, "\r\n");
                assert_eq!(redact(secret, &echo), left);
            }
        }
    }

    #[test]
    fn any_secret_is_struck_from_what_any_usual_encoder_makes_of_it() {
        let in_json = |text: &str| {
            let quoted = serde_json::to_string(text).unwrap();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let in_ascii = |text: String| -> String {
            let unit = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
                Some(byte) => char::from(byte).to_string(),
                None => format!("\\u{unit:04x}"),
            };
            text.encode_utf16().map(unit).collect()
        };
        let pieces =
            ["a", "n", "u", "25", "0025", "5C", "%", "\\", "/", "\"", "+", " ", "é", "𝄞", "\n"];
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..5000 {
            let middle: String = (0..rng.u8(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
            let secret = format!("key{middle}_end");
            let echoes = [
                secret.clone(),
                in_json(&secret),
                in_ascii(in_json(&secret).replace('/', "\\/")),
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
                secret.replace('%', "%25").replace(' ', "%20").replace('"', "%22"),
                secret.replace(' ', "%20"),
            ];
            for echo in echoes {
                assert_eq!(redact(&secret, &format!("k%{echo}\\")), "k%[redacted]\\", "{secret:?}");
            }
        }
    }

    #[test]
    fn any_answer_that_holds_no_secret_keeps_its_bytes() {
        let secrets = SecretValues::new(HashMap::new(), &["%\\ké𝄞-end".to_owned()]);
        let pieces: [&[u8]; 12] = [
            b"%",
            b"\\",
            b"k",
            b"u",
            b"%25",
            b"\\u00",
            b"\0",
            b"\n",
            b"\xff\xfe",
            b"\xc3",
            b"\xa9",
            b"%C3%A9",
        ];
        let mut rng = fastrand::Rng::with_seed(10);
        for _ in 0..20_000 {
            let answer: Vec<u8> =
                (0..rng.u8(..12)).flat_map(|_| rng.choice(pieces).unwrap()).copied().collect();
            let charset =
                rng.choice([UTF_8, encoding_rs::UTF_16BE, encoding_rs::SHIFT_JIS]).unwrap();
            assert_eq!(secrets.redact_document(answer.clone(), charset), answer);
        }
    }

    #[test]
    fn a_secret_url_is_struck_piece_by_piece() {
        let url = "https://hooks.test/in/made-up-path?v=2&token=made-up-token";
        let echo = "/in/made-up-path/rest, made-up-path, made-up-token, v=2";
        assert_eq!(redact(url, echo), "[redacted]/rest, [redacted], [redacted], v=2");
    }
}
