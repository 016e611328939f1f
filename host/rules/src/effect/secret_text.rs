//! A grant's text, which may use vars and secrets.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::json::Shape;
use crate::base::names;
use crate::syntax::reference::{Token, tokenize};
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;
use crate::syntax::vars::Vars;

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
    pub(crate) fn read(node: &Node<'_>, vars: &Vars) -> Result<Self, Flaw> {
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

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Secret(name) => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }
}

impl From<String> for SecretText {
    fn from(text: String) -> Self {
        Self(vec![Piece::Text(text)])
    }
}

/// With each secret's name in place of its value.
impl fmt::Display for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fill(|name| Ok(format!("${{secret.{name}}}")))?)
    }
}

/// Reads a path, which may use vars, and makes it absolute.
pub(crate) fn read_path(node: &Node<'_>, vars: &Vars, folder: &Path) -> Result<PathBuf, Flaw> {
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
