//! `${…}`: finding references in the plan's text, and following them into values.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::caps::Caps;
use crate::base::json::{Part, Shape};
use crate::base::{Json, names};

/// A stretch of a string in a plan.
#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    Text(&'a str),
    /// `${root.a.b}` has the path `["a", "b"]`.
    Reference {
        root: &'a str,
        path: Vec<&'a str>,
    },
}

/// Splits a string at its references. `$${` is a literal `${`.
pub(crate) fn tokenize(mut text: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if before.ends_with('$') {
            tokens.extend([Token::Text(before), Token::Text("{")]);
            text = after;
            continue;
        }
        let (inside, rest) =
            after.split_once('}').ok_or("`${` is not closed; write `$${` for a literal `${`")?;
        let mut segments = inside.trim().split('.');
        let root = segments.next().unwrap_or_default();
        let path: Vec<&str> = segments.collect();
        if root.is_empty() || path.contains(&"") || inside.contains(['[', ']', '{']) {
            return Err(format!(
                "`${{{inside}}}` is not a reference; write it like ${{input.a.0}}"
            ));
        }
        tokens.extend([Token::Text(before), Token::Reference { root, path }]);
        text = rest;
    }
    tokens.push(Token::Text(text));
    tokens.retain(|token| *token != Token::Text(""));
    Ok(tokens)
}

/// A value that is known only in a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reference {
    pub root: Root,
    pub path: Vec<String>,
    /// It is written `${+…}`, so in a URL its value is part of the URL's text, and not data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_url_text: bool,
}

/// Why a path leads nowhere in a value.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PathError {
    /// Another value of the same kind might have it.
    #[error("{0}")]
    Absent(String),
    /// No value of that kind has it, as with a key inside a string.
    #[error("{0}")]
    Impossible(String),
}

/// Where a [`Reference`] starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Root {
    Input,
    RunId,
    Step(String),
    /// What the step that is being undone saved last.
    State,
    /// The input of a tool call.
    Call,
    /// In an `output`, what the step has returned.
    Result,
    /// In a step with `each`.
    Item,
    Index,
    /// In a `confirm`, the write in doubt.
    Effect,
    /// In a notification, what it tells of.
    Event,
}

/// Where some references have led, so that a large value is not searched again for each item.
pub type Resolved = HashMap<Reference, Result<Json, PathError>>;

/// The values that references can reach. `None` is a value that is not known yet.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub input: Option<&'a Json>,
    pub run_id: Option<&'a Json>,
    /// A step's output, by its id.
    pub output: &'a dyn Fn(&str) -> Option<&'a Json>,
    pub state: Option<&'a Json>,
    pub call: Option<&'a Json>,
    pub result: Option<&'a Json>,
    pub item: Option<&'a Json>,
    pub index: Option<&'a Json>,
    pub effect: Option<&'a Json>,
    pub event: Option<&'a Json>,
    pub resolved: Option<&'a Resolved>,
    /// On what is made of them.
    pub caps: &'a Caps,
}

impl<'a> Scope<'a> {
    /// Lets `look` see these values, and the input of a tool call too.
    pub(crate) fn with_call<T>(self, call: &Json, look: impl FnOnce(Scope<'_>) -> T) -> T {
        look(Scope { output: &|id| (self.output)(id), call: Some(call), ..self })
    }

    /// What is known before there is a run.
    pub const EMPTY: Self = Self {
        input: None,
        run_id: None,
        output: &|_| None,
        state: None,
        call: None,
        result: None,
        item: None,
        index: None,
        effect: None,
        event: None,
        resolved: None,
        caps: &Caps::DEFAULT,
    };
}

impl Reference {
    /// The value that this stands for, if its root is known.
    pub fn resolve<'a>(&self, scope: Scope<'a>) -> Result<Option<Part<'a>>, PathError> {
        if let Some(found) = scope.resolved.and_then(|resolved| resolved.get(self)) {
            return found.as_ref().map(|value| Some(value.part())).map_err(Clone::clone);
        }
        let root = match &self.root {
            Root::Input => scope.input,
            Root::RunId => scope.run_id,
            Root::Step(id) => (scope.output)(id),
            Root::State => scope.state,
            Root::Call => scope.call,
            Root::Result => scope.result,
            Root::Item => scope.item,
            Root::Index => scope.index,
            Root::Effect => scope.effect,
            Root::Event => scope.event,
        };
        let Some(root) = root else { return Ok(None) };
        // An output or a state that a step never gave is null, and so is everything in it.
        if matches!(self.root, Root::Step(_) | Root::State) && root.as_str() == "null" {
            return Ok(Some(Part::NULL));
        }
        descend(root, &self.path).map(Some).map_err(|error| match error {
            PathError::Absent(why) => PathError::Absent(format!("`{self}` is missing: {why}")),
            PathError::Impossible(why) => {
                PathError::Impossible(format!("`{self}` is missing: {why}"))
            }
        })
    }
}

/// Follows keys and indexes into a value.
pub(crate) fn descend<'a>(
    value: &'a Json,
    path: &[impl AsRef<str>],
) -> Result<Part<'a>, PathError> {
    use PathError::{Absent, Impossible};

    path.iter().map(AsRef::as_ref).try_fold(value.part(), |part, key| match part.shape() {
        Shape::Object(members) => match members.iter().rfind(|(name, _)| name == key) {
            Some((_, member)) => Ok(*member),
            None => {
                let help = names::suggest(key, members.iter().map(|(name, _)| name.as_str()));
                Err(Absent(format!("there is no key `{key}`; {help}")))
            }
        },
        Shape::Array(items) => {
            let why = || format!("an array of {} has no item `{key}`", items.len());
            let index: usize = key.parse().map_err(|_| Impossible(why()))?;
            items.get(index).copied().ok_or_else(|| Absent(why()))
        }
        Shape::String(_) => Err(Impossible(format!("a string has no key `{key}`"))),
        Shape::Other if part.as_str() == "null" => Err(Absent(format!("null has no key `{key}`"))),
        Shape::Other => Err(Impossible(format!("{} has no key `{key}`", part.as_str()))),
    })
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.root {
            Root::Input => f.write_str("${input")?,
            Root::RunId => f.write_str("${run.id")?,
            Root::State => f.write_str("${state")?,
            Root::Call => f.write_str("${call")?,
            Root::Result => f.write_str("${result")?,
            Root::Item => f.write_str("${item")?,
            Root::Index => f.write_str("${index")?,
            Root::Effect => f.write_str("${effect")?,
            Root::Event => f.write_str("${event")?,
            Root::Step(id) => write!(f, "${{steps.{id}")?,
        }
        self.path.iter().try_for_each(|key| write!(f, ".{key}"))?;
        f.write_str("}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_found_between_text() {
        let reference = Token::Reference { root: "input", path: vec!["a", "0"] };
        assert_eq!(
            tokenize("#${input.a.0}$ {}").unwrap(),
            [Token::Text("#"), reference, Token::Text("$ {}")]
        );
        for broken in ["${input", "${}", "${input..a}", "${input[0]}", "${a${b}}"] {
            assert!(tokenize(broken).is_err(), "{broken}");
        }
    }

    #[test]
    fn any_text_can_be_escaped() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let pieces = ["$", "{", "}", ".", "é", "${"];
            let text: String = (0..rng.u8(..10)).map(|_| rng.choice(pieces).unwrap()).collect();
            let escaped = text.replace("${", "$${");
            let literal = tokenize(&escaped).unwrap().into_iter().map(|token| match token {
                Token::Text(text) => text,
                reference => panic!("{escaped} holds {reference:?}"),
            });
            assert_eq!(literal.collect::<String>(), text);
        }
    }

    #[test]
    fn whatever_is_accepted_reads_the_same_when_written_out_again() {
        let mut rng = fastrand::Rng::with_seed(3);
        let pieces = ["$", "{", "}", ".", "é", " ", "${", "${input", "${steps.a.0}", "$${"];
        let write = |token: &Token<'_>| match token {
            Token::Text(text) => text.replace('$', "<dollar>"),
            Token::Reference { root, path } => {
                format!("${{{}}}", [&[*root], &path[..]].concat().join("."))
            }
        };
        let mut references = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.u8(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
            let Ok(tokens) = tokenize(&text) else { continue };
            let is_reference = |token: &&Token<'_>| matches!(token, Token::Reference { .. });
            let written: String = tokens.iter().map(write).collect();
            let again = tokenize(&written).unwrap();
            assert!(
                tokens.iter().filter(is_reference).eq(again.iter().filter(is_reference)),
                "{text}"
            );
            references += tokens.iter().filter(is_reference).count();
        }
        assert!(references > 1000);
    }
}
