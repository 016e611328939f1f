//! Reads TOML values by type, and remembers where each one stands.

use std::collections::HashSet;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::source::{Flaw, Span};
use crate::base::Digest;
use crate::base::{names, units};

/// A TOML table.
#[derive(Clone)]
pub struct Table<'a> {
    entries: &'a DeTable<'a>,
    pub span: Span,
}

/// A TOML value, under the key that errors call it by.
#[derive(Clone)]
pub struct Node<'a> {
    pub key: &'a str,
    pub key_span: Span,
    pub value: &'a DeValue<'a>,
    pub span: Span,
}

impl<'a> Table<'a> {
    pub fn root(document: &'a Spanned<DeTable<'a>>) -> Self {
        Self { entries: document.get_ref(), span: 0..0 }
    }

    pub fn entries(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.entries.iter().map(|(key, value)| Node {
            key: key.get_ref(),
            key_span: key.span(),
            value: value.get_ref(),
            span: value.span(),
        })
    }

    /// Refuses all keys but `known`.
    pub fn allow(&self, place: &str, known: &[&str]) -> Result<(), Flaw> {
        let Some(Node { key, key_span, .. }) = self.entries().find(|n| !known.contains(&n.key))
        else {
            return Ok(());
        };
        let help = names::suggest(key, known.iter().copied());
        Err(Flaw::new(&key_span, format!("unknown key `{key}` in {place}; {help}")))
    }

    /// Refuses `keys`, which mean nothing in a table that lacks the key `missing`.
    pub(crate) fn refuse_without(&self, keys: &[&str], missing: &str) -> Result<(), Flaw> {
        let Some(Node { key, key_span, .. }) = self.entries().find(|n| keys.contains(&n.key))
        else {
            return Ok(());
        };
        Err(Flaw::new(
            &key_span,
            format!("`{key}` goes with `{missing}`; add that, or remove this"),
        ))
    }

    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.entries().find(|node| node.key == key)
    }

    /// Reads a key that may be absent.
    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Node<'a>) -> Result<T, Flaw>,
    ) -> Result<Option<T>, Flaw> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// The entries of an inner table that may be absent.
    pub fn section(&self, key: &str) -> Result<Vec<Node<'a>>, Flaw> {
        Ok(self.optional(key, Node::table)?.iter().flat_map(Table::entries).collect())
    }

    pub fn require(&self, key: &str, example: &str) -> Result<Node<'a>, Flaw> {
        let missing =
            || Flaw::new(&self.span, format!("`{key}` is missing; add {key} = {example}"));
        self.get(key).ok_or_else(missing)
    }
}

impl<'a> Node<'a> {
    pub fn flaw(&self, message: impl Into<String>) -> Flaw {
        Flaw::new(&self.span, message)
    }

    pub fn expected(&self, kind: &str) -> Flaw {
        let (key, found) = (self.key, self.value.type_str());
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.flaw(format!("`{key}` takes {kind}, but this is {article} {found}"))
    }

    pub fn table(&self) -> Result<Table<'a>, Flaw> {
        let entries = self.value.as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(Table { entries, span: self.span.clone() })
    }

    /// Reads each item of an array.
    pub fn list<T>(&self, mut read: impl FnMut(&Self) -> Result<T, Flaw>) -> Result<Vec<T>, Flaw> {
        let items = self.value.as_array().ok_or_else(|| self.expected("an array"))?;
        let node = |item: &'a Spanned<DeValue<'a>>| Self {
            value: item.get_ref(),
            span: item.span(),
            ..self.clone()
        };
        items.iter().map(|item| read(&node(item))).collect()
    }

    /// Reads a list of names, each of which must be `known` as one of a `kind`.
    pub(crate) fn names_among(&self, known: &[&str], kind: &str) -> Result<Vec<String>, Flaw> {
        let mut listed = HashSet::new();
        self.list(|node| match node.string()? {
            name if !known.contains(&name) => {
                let help = names::suggest(name, known.iter().copied());
                Err(node.flaw(format!("there is no {kind} `{name}` under [{kind}s]; {help}")))
            }
            name if !listed.insert(name) => {
                Err(node.flaw(format!("`{name}` is listed twice; remove one")))
            }
            name => Ok(name.to_owned()),
        })
    }

    pub fn string(&self) -> Result<&'a str, Flaw> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// The name of a plan or a lane, which operators type.
    pub fn label(&self) -> Result<&'a str, Flaw> {
        let name = self.string()?;
        if name.contains("${") {
            return Err(self.flaw(format!("`{}` cannot hold a reference", self.key)));
        }
        names::check_label(name).map(|()| name).map_err(|why| self.flaw(why))
    }

    pub fn digest(&self) -> Result<Digest, Flaw> {
        self.string()?.parse().map_err(|_| self.flaw(format!("`{}` takes 64 hex digits", self.key)))
    }

    pub fn boolean(&self) -> Result<bool, Flaw> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn integer(&self) -> Result<i128, Flaw> {
        let integer = self.value.as_integer().ok_or_else(|| self.expected("a whole number"))?;
        i128::from_str_radix(integer.as_str(), integer.radix())
            .map_err(|_| self.flaw("this number is too large; write it as a string"))
    }

    /// A whole number from `least` to `most`.
    pub fn count(&self, least: u64, most: u64) -> Result<u64, Flaw> {
        let count = u64::try_from(self.integer()?).ok().filter(|n| (least..=most).contains(n));
        count.ok_or_else(|| self.flaw(format!("`{}` must be from {least} to {most}", self.key)))
    }

    pub fn duration(&self) -> Result<Duration, Flaw> {
        let text = self.value.as_str().ok_or_else(|| self.expected("a duration like \"30s\""))?;
        units::duration(text).map_err(|message| self.flaw(message))
    }

    /// A duration that is not zero.
    pub fn timeout(&self) -> Result<Duration, Flaw> {
        let timeout = Some(self.duration()?).filter(|timeout| !timeout.is_zero());
        timeout.ok_or_else(|| self.flaw(format!("`{}` must be more than zero", self.key)))
    }

    pub fn size(&self) -> Result<u64, Flaw> {
        match self.value {
            DeValue::Integer(_) => self.count(1, units::MAX_COUNT),
            DeValue::String(text) => units::size(text).map_err(|message| self.flaw(message)),
            _ => Err(self.expected("a size like \"256MiB\"")),
        }
    }
}

/// Refuses a name that could not stand in a reference, a path or a host name.
pub(crate) fn check_name(name: &str, span: &Span) -> Result<(), Flaw> {
    const LONGEST: usize = 128;
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if (1..=LONGEST).contains(&name.len()) && name.bytes().all(allowed) && !name.starts_with('-') {
        return Ok(());
    }
    let rule = format!("use 1 to {LONGEST} letters, digits, `_` and `-`, with no `-` first");
    Err(Flaw::new(span, format!("`{name}` is not a valid name; {rule}")))
}
