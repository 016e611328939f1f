//! Secrets: fetched at the moment of sending, and struck from whatever comes back.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;

use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::base::{caps, text};

const REDACTED: &[u8] = b"[redacted]";

/// A part of a secret URL that is shorter than this, like `v=2`, is no secret by itself.
const SHORTEST_PART: usize = 8;

/// The secrets of a plan at the moment of one send.
pub struct Secrets {
    values: HashMap<String, Result<String, String>>,
    /// Each way in which a target is likely to echo one. Longest first, as one may hold another.
    forms: Vec<String>,
}

impl Secrets {
    /// Fetches all of them, since a target may show what it was sent under another grant.
    pub fn fetch(names: &[String]) -> Self {
        Self::new(names.iter().map(|name| (name.clone(), look_up(name))).collect())
    }

    fn new(values: HashMap<String, Result<String, String>>) -> Self {
        let parts = values.values().flatten().flat_map(|value| parts_of(value));
        let mut forms: Vec<String> =
            parts.flat_map(|part| spellings_of(&part)).filter(|form| !form.is_empty()).collect();
        forms.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        forms.dedup();
        Self { values, forms }
    }

    /// A secret's value, or why there is none.
    pub fn get(&self, name: &str) -> Result<String, String> {
        self.values
            .get(name)
            .cloned()
            .unwrap_or_else(|| Err(format!("the secret {name} is unknown")))
    }

    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    pub fn redact(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for form in &self.forms {
            let (mut clean, mut copied) = (Vec::new(), 0);
            for at in memmem::find_iter(&bytes, form) {
                clean.extend_from_slice(&bytes[copied..at]);
                clean.extend_from_slice(REDACTED);
                copied = at + form.len();
            }
            if copied > 0 {
                clean.extend_from_slice(&bytes[copied..]);
                bytes = clean;
            }
        }
        bytes
    }

    pub fn redact_text(&self, text: impl Into<Vec<u8>>) -> String {
        String::from_utf8_lossy(&self.redact(text.into())).into_owned()
    }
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

/// Text as it is, in JSON, fully escaped for a URL, and as it goes out in a path or a query.
fn spellings_of(text: &str) -> Vec<String> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let quoted = Value::from(text).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let escaped = utf8_percent_encode(text, RESERVED).to_string();
    let mut spellings =
        vec![text.to_owned(), in_json.to_owned(), in_json.replace('/', "\\/"), escaped];
    for start in ["http://host/", "http://host/?"] {
        let sent = Url::parse(&format!("{start}{text}")).ok();
        spellings.extend(sent.and_then(|url| Some(url.as_str().strip_prefix(start)?.to_owned())));
    }
    spellings
}

fn look_up(name: &str) -> Result<String, String> {
    let variable = format!("STEPWELL_SECRET_{name}");
    let file = env::var_os("STEPWELL_SECRETS_DIR").map(|folder| PathBuf::from(folder).join(name));
    let value = match (env::var(&variable), file) {
        (Ok(value), _) if !value.is_empty() => value,
        (_, Some(file)) if file.exists() => text::read(&file, caps::host().plan)
            .map_err(|error| format!("the secret {name} is unusable: {error:#}"))?,
        _ => String::new(),
    };
    // Editors and `echo` add a line end, which is never part of a token.
    match value.trim() {
        "" => Err(format!(
            "the secret {name} is not set; set {variable}, or put it in the file {name} \
             in $STEPWELL_SECRETS_DIR"
        )),
        value => Ok(value.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secret: &str, text: &str) -> String {
        Secrets::new(HashMap::from([(String::new(), Ok(secret.to_owned()))])).redact_text(text)
    }

    #[test]
    fn a_secret_is_struck_in_each_usual_spelling() {
        let spellings =
            [r#"a/b"'c"#, r#"a/b\"'c"#, r#"a\/b\"'c"#, "a%2Fb%22%27c", "a/b%22'c", "a/b%22%27c"];
        assert_eq!(redact(spellings[0], &spellings.join(" ")), ["[redacted]"; 6].join(" "));
    }

    #[test]
    fn a_secret_url_is_struck_piece_by_piece() {
        let url = "https://hooks.test/in/made-up-path?v=2&token=made-up-token";
        let echo = "/in/made-up-path/rest, made-up-path, made-up-token, v=2";
        assert_eq!(redact(url, echo), "[redacted]/rest, [redacted], [redacted], v=2");
    }
}
