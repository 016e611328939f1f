//! Secrets: fetched at the moment of sending, and struck from whatever comes back.

use std::env;
use std::path::PathBuf;

use memchr::memmem;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::{Position, Url};

use crate::base::{caps, text};

const REDACTED: &[u8] = b"[redacted]";

/// The secrets of one send, in each form in which a target is likely to echo them.
#[derive(Default)]
pub struct Secrets {
    forms: Vec<String>,
}

impl Secrets {
    /// Gives a secret's value, and remembers to redact it.
    pub fn fetch(&mut self, name: &str) -> Result<String, String> {
        let value = look_up(name)?;
        self.remember(&value);
        Ok(value)
    }

    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    fn remember(&mut self, value: &str) {
        let quoted = Value::from(value).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let unreserved =
            const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~') };
        let in_url = utf8_percent_encode(value, unreserved).to_string();
        self.forms.extend([
            value.to_owned(),
            in_json.to_owned(),
            in_json.replace('/', "\\/"),
            in_url,
        ]);
        // Of a secret URL, the target sees the path apart from the rest.
        if let Ok(url) = Url::parse(value)
            && let path = url[Position::BeforePath..].trim_end_matches('/')
            && path.starts_with('/')
        {
            self.forms.push(path.to_owned());
        }
        // Longest first, since one secret may hold another.
        self.forms.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.forms.dedup();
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

fn look_up(name: &str) -> Result<String, String> {
    let variable = format!("STEPWELL_SECRET_{name}");
    let file = env::var_os("STEPWELL_SECRETS_DIR").map(|folder| PathBuf::from(folder).join(name));
    let value = match (env::var(&variable), file) {
        (Ok(value), _) if !value.is_empty() => value,
        (_, Some(file)) if file.exists() => text::read(&file, caps::REQUEST_HEAD)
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

    #[test]
    fn a_secret_is_struck_in_each_usual_spelling() {
        let mut secrets = Secrets::default();
        secrets.remember("a/b\"c");
        secrets.remember("https://hooks.test/T1/k3y");
        assert_eq!(
            secrets.redact_text(r#"a/b"c, a/b\"c, a\/b\"c, a%2Fb%22c, no route /T1/k3y"#),
            "[redacted], [redacted], [redacted], [redacted], no route [redacted]"
        );
    }
}
