//! `[grants]`: named permissions for effects.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use super::reference::{Token, tokenize};
use super::source::Flaw;
use super::table::{Node, Table};
use super::vars::Vars;
use crate::base::json::Shape;
use crate::base::names;

/// A permission for effects.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    Http(HttpGrant),
    Dir(DirGrant),
}

/// Permission to call URLs under a prefix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HttpGrant {
    pub url: SecretText,
    pub methods: Vec<String>,
    pub headers: Vec<(String, SecretText)>,
    pub repeat: Repeat,
    pub key_header: String,
    /// How long the target remembers a key.
    pub key_lifetime: Duration,
    /// Statuses besides 4xx which promise that a write took no effect.
    pub no_effect: Vec<u16>,
    /// For one send, with its whole answer.
    pub timeout: Duration,
}

/// Permission to use the files under a folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DirGrant {
    pub path: PathBuf,
    pub write: bool,
}

/// What may be done about a write whose fate is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Repeat {
    /// Nothing, until an operator has looked.
    Ask,
    /// Send it again under the same key.
    Keyed,
    /// Do it again, like a read.
    Safe,
}

/// Text with the names of secrets in it. Their values are added at the moment of sending.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecretText(Vec<Piece>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Piece {
    Text(String),
    Secret(String),
}

impl SecretText {
    fn read(node: &Node<'_>, vars: &Vars) -> Result<Self, Flaw> {
        let piece = |token| match token {
            Token::Text(text) => Ok(Piece::Text(text.to_owned())),
            Token::Reference { root: "vars", path } => {
                let value = vars.get(&path)?;
                Ok(Piece::Text(match value.shape() {
                    Shape::String(text) => text,
                    _ => value.as_str().to_owned(),
                }))
            }
            Token::Reference { root: "secret", path } => match path[..] {
                [name] if name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') => {
                    Ok(Piece::Secret(name.to_owned()))
                }
                _ => Err("a secret is ${secret.NAME}, with letters, digits and `_`".to_owned()),
            },
            Token::Reference { root, .. } => {
                let help = names::suggest(root, ["vars", "secret"]);
                Err(format!("`{root}` cannot be used here; {help}"))
            }
        };
        let pieces = tokenize(node.string()?).and_then(|t| t.into_iter().map(piece).collect());
        pieces.map(Self).map_err(|why| node.flaw(why))
    }

    /// The text, with each secret replaced by what `secret` gives for its name.
    pub fn fill<E>(&self, mut secret: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Secret(name) => secret(name),
        };
        self.0.iter().map(text).collect()
    }

    /// The text, if it holds no secret.
    pub fn plain(&self) -> Option<String> {
        self.fill(|_| Err(())).ok()
    }
}

/// Reads a path, which may use vars, and makes it absolute.
pub(super) fn read_path(node: &Node<'_>, vars: &Vars, folder: &Path) -> Result<PathBuf, Flaw> {
    match SecretText::read(node, vars)?.plain() {
        None => Err(node.flaw("a path cannot hold a secret")),
        Some(path) if path.is_empty() => {
            Err(node.flaw("the path is empty; the plan's folder is \".\""))
        }
        Some(path) => {
            // The folder has no links in it, so a leading `..` is just its parent.
            let mut rest =
                Path::new(&path).components().skip_while(|c| *c == Component::CurDir).peekable();
            let mut base = folder;
            while rest.next_if_eq(&Component::ParentDir).is_some() {
                base = base.parent().unwrap_or(base);
            }
            Ok(base.components().chain(rest).collect())
        }
    }
}

impl Grant {
    /// The names of the secrets that this uses.
    pub fn secrets(&self) -> Vec<&str> {
        let Self::Http(grant) = self else { return Vec::new() };
        let texts = grant.headers.iter().map(|(_, value)| value).chain([&grant.url]);
        let names = texts.flat_map(|text| &text.0).filter_map(|piece| match piece {
            Piece::Secret(name) => Some(name.as_str()),
            Piece::Text(_) => None,
        });
        names.collect()
    }

    pub(super) fn read(node: &Node<'_>, vars: &Vars, folder: &Path) -> Result<Self, Flaw> {
        const DIR_KEYS: [&str; 2] = ["dir", "write"];
        const PLANNED: [&str; 5] = ["meter", "command", "args", "cwd", "env"];
        let table = node.table()?;
        let place = format!("the grant `{}`", node.key);
        match (table.get("http"), table.get("dir")) {
            (Some(_), Some(dir)) => Err(dir.flaw("a grant has `http` or `dir`; split this in two")),
            (Some(url), None) => {
                table.allow(&place, &HttpGrant::KEYS, &PLANNED)?;
                HttpGrant::read(&table, &url, vars).map(Self::Http)
            }
            (None, Some(dir)) => {
                table.allow(&place, &DIR_KEYS, &[])?;
                let write = table.optional("write", Node::boolean)?.unwrap_or(false);
                Ok(Self::Dir(DirGrant { path: read_path(&dir, vars, folder)?, write }))
            }
            (None, None) => {
                table.allow(&place, &[&HttpGrant::KEYS[..], &DIR_KEYS].concat(), &PLANNED)?;
                Err(node.flaw(format!("{place} needs http = \"URL\" or dir = \"FOLDER\"")))
            }
        }
    }
}

impl HttpGrant {
    const KEYS: [&str; 8] = [
        "http",
        "methods",
        "headers",
        "repeat",
        "key-header",
        "key-lifetime",
        "no-effect",
        "timeout",
    ];

    fn read(table: &Table<'_>, url_node: &Node<'_>, vars: &Vars) -> Result<Self, Flaw> {
        let url = SecretText::read(url_node, vars)?;
        if let Some(text) = url.plain() {
            parse_grant_url(&text).map_err(|why| url_node.flaw(format!("`{text}` {why}")))?;
        }
        let key_header = table.optional("key-header", |node| header_name(node, node.string()?))?;
        let key_header = key_header.unwrap_or_else(|| "idempotency-key".to_owned());
        let header = |node: &Node<'_>| {
            let (name, value) = (header_name(node, node.key)?, SecretText::read(node, vars)?);
            if name == key_header {
                return Err(node.flaw(format!("`{}` carries each write's own key", node.key)));
            }
            match value.fill(|_| Ok(String::new())).and_then(HeaderValue::try_from) {
                Ok(_) => Ok((name, value)),
                Err(_) => Err(node.flaw("a header cannot hold a line break or control character")),
            }
        };
        let status = |node: &Node<'_>| node.count(300, 599).map(|status| status as u16);
        let methods = table.optional("methods", |node| node.list(method))?;
        Ok(Self {
            url,
            methods: methods.unwrap_or_else(|| vec!["GET".to_owned(), "HEAD".to_owned()]),
            headers: table.section("headers")?.iter().map(header).collect::<Result<_, _>>()?,
            repeat: table.optional("repeat", repeat)?.unwrap_or(Repeat::Ask),
            key_lifetime: table
                .optional("key-lifetime", Node::duration)?
                .unwrap_or(Duration::from_secs(24 * 3600)),
            no_effect: table.optional("no-effect", |node| node.list(status))?.unwrap_or_default(),
            timeout: table.optional("timeout", Node::timeout)?.unwrap_or(Duration::from_secs(120)),
            key_header,
        })
    }
}

/// Parses a grant's URL. The error follows the URL in a sentence, and never quotes it.
pub fn parse_grant_url(text: &str) -> Result<Url, String> {
    let example = "write it like https://api.example/v1/";
    let url = Url::parse(text).map_err(|why| format!("is not a URL ({why}); {example}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        Err(format!("is not an HTTP URL; {example}"))
    } else if url.host_str().is_some_and(|host| host.contains('*')) {
        Err("has a wildcard host, which this version of stepwell does not support".to_owned())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("has a user name or password; put them in an Authorization header".to_owned())
    } else {
        Ok(url)
    }
}

/// Whether a lower-case header name is the host's to set, because it routes or frames a request.
pub fn is_reserved_header(name: &str) -> bool {
    ["host", "content-length", "transfer-encoding", "connection", "upgrade"].contains(&name)
}

fn header_name(node: &Node<'_>, name: &str) -> Result<String, Flaw> {
    match HeaderName::try_from(name) {
        Ok(valid) if !is_reserved_header(valid.as_str()) => Ok(valid.as_str().to_owned()),
        Ok(_) => Err(node.flaw(format!("the header `{name}` is set by stepwell; remove it"))),
        Err(_) => Err(node.flaw(format!("`{name}` is not a valid header name"))),
    }
}

fn method(node: &Node<'_>) -> Result<String, Flaw> {
    const USUAL: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let method = node.string()?.to_ascii_uppercase();
    // Other methods exist, but one that is a slip away from a usual one is a typo.
    let is_typo = names::nearest(&method, USUAL).is_some_and(|usual| usual != method);
    if is_typo || method == "CONNECT" || Method::from_bytes(method.as_bytes()).is_err() {
        let help = names::suggest(&method, USUAL);
        return Err(node.flaw(format!("`{method}` is not a method that can be granted; {help}")));
    }
    Ok(method)
}

fn repeat(node: &Node<'_>) -> Result<Repeat, Flaw> {
    match node.string()? {
        "ask" => Ok(Repeat::Ask),
        "keyed" => Ok(Repeat::Keyed),
        "safe" => Ok(Repeat::Safe),
        other => {
            let help = names::suggest(other, ["ask", "keyed", "safe"]);
            Err(node.flaw(format!("`{other}` is not a way to repeat; {help}")))
        }
    }
}
