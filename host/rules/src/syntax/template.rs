//! JSON with references in it, as in `with` and `when`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::de::DeValue;

use super::reference::{Reference, Root, Scope, Token, tokenize};
use super::source::Flaw;
use super::table::Node;
use super::url::UrlBuilder;
use crate::base::json::{Part, Shape};
use crate::base::{Json, caps};

/// A value of the plan, split at its references once, so that values are never expanded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Template {
    Literal(Json),
    /// A string that is one reference, and so keeps the type of what it refers to.
    Reference(Reference),
    /// A string made of several pieces.
    Text(Vec<Template>),
    /// The same where a step takes a URL, so that values in it are data.
    Url(Vec<Template>),
    Array(Vec<Template>),
    Object(Vec<(String, Template)>),
}

/// Says what `${root.path}` stands for at some place in a plan, or why it cannot be used there.
pub type Binder<'a> = dyn FnMut(&Node<'_>, &str, &[&str]) -> Result<Template, String> + 'a;

/// A rendered template.
pub struct Rendered {
    pub json: Json,
    pub holes: Vec<Hole>,
}

/// A part of a rendered template whose value is not known yet.
pub struct Hole {
    pub pointer: String,
    pub lacks: Lack,
}

/// How much of a [`Hole`] is unknown.
#[derive(Clone, Copy, PartialEq)]
pub enum Lack {
    Value,
    /// It is a string.
    Text,
    /// It is an object, which may get more members.
    Members,
}

impl Template {
    pub(crate) fn read(node: &Node<'_>, bind: &mut Binder<'_>) -> Result<Self, Flaw> {
        Self::read_nested(node, bind, 0)
    }

    fn read_nested(node: &Node<'_>, bind: &mut Binder<'_>, depth: usize) -> Result<Self, Flaw> {
        if depth > caps::PLAN_DEPTH {
            let cap = caps::PLAN_DEPTH;
            return Err(
                node.flaw(format!("this is nested deeper than the cap of {cap}; pass it as input"))
            );
        }
        let literal = |value: Value| Ok(Self::Literal(value.into()));
        let number = |digits: &str| {
            let json = Json::parse(digits.trim_start_matches('+'));
            json.map(Self::Literal).map_err(|_| node.flaw(format!("JSON has no number {digits}")))
        };
        match node.value {
            DeValue::String(text) => {
                Self::read_text(node, text, bind).map_err(|why| node.flaw(why))
            }
            DeValue::Integer(_) => number(&node.integer()?.to_string()),
            DeValue::Float(float) => number(float.as_str()),
            DeValue::Boolean(boolean) => literal((*boolean).into()),
            DeValue::Datetime(datetime) => literal(datetime.to_string().into()),
            DeValue::Array(_) => {
                node.list(|item| Self::read_nested(item, bind, depth + 1)).map(Self::Array)
            }
            DeValue::Table(_) => {
                let member = |node: Node<'_>| {
                    Ok((node.key.to_owned(), Self::read_nested(&node, bind, depth + 1)?))
                };
                node.table()?.entries().map(member).collect::<Result<_, _>>().map(Self::Object)
            }
        }
    }

    fn read_text(node: &Node<'_>, text: &str, bind: &mut Binder<'_>) -> Result<Self, String> {
        let piece = |token| match token {
            Token::Text(text) => Ok::<_, String>(Self::Literal(Value::from(text).into())),
            Token::Reference { root, path } => {
                let plain = root.strip_prefix('+');
                let mut bound = bind(node, plain.unwrap_or(root), &path)?;
                if let Self::Reference(reference) = &mut bound {
                    reference.is_url_text = plain.is_some();
                }
                Ok(bound)
            }
        };
        let pieces: Vec<Self> = tokenize(text)?.into_iter().map(piece).collect::<Result<_, _>>()?;
        Ok(<[Self; 1]>::try_from(pieces).map_or_else(Self::Text, |[only]| only))
    }

    pub fn references(&self) -> Vec<&Reference> {
        match self {
            Self::Reference(reference) => vec![reference],
            Self::Literal(_) => Vec::new(),
            Self::Text(parts) | Self::Url(parts) | Self::Array(parts) => {
                parts.iter().flat_map(Self::references).collect()
            }
            Self::Object(members) => members.iter().flat_map(|(_, t)| t.references()).collect(),
        }
    }

    /// The ids of the steps whose output this needs.
    pub(crate) fn steps_used(&self) -> impl Iterator<Item = &str> {
        self.references().into_iter().filter_map(|reference| match &reference.root {
            Root::Step(id) => Some(id.as_str()),
            _ => None,
        })
    }

    /// Whether it is an object that sets this key.
    pub(crate) fn has_key(&self, key: &str) -> bool {
        matches!(self, Self::Object(members) if members.iter().any(|(own, _)| own == key))
    }

    /// Whether the two differ at most in the order of keys, and in how values go into a URL.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Object(ours), Self::Object(theirs)) => {
                let theirs: HashMap<_, _> = theirs.iter().map(|(key, t)| (key, t)).collect();
                ours.len() == theirs.len()
                    && ours
                        .iter()
                        .all(|(key, t)| theirs.get(key).is_some_and(|o| t.is_equivalent(o)))
            }
            (Self::Array(ours), Self::Array(theirs))
            | (Self::Text(ours) | Self::Url(ours), Self::Text(theirs) | Self::Url(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(t, o)| t.is_equivalent(o))
            }
            (Self::Reference(ours), Self::Reference(theirs)) => {
                (&ours.root, &ours.path) == (&theirs.root, &theirs.path)
            }
            _ => self == other,
        }
    }

    /// This without the members whose whole value is a reference that `is_left_out`.
    pub(crate) fn without(&self, is_left_out: &impl Fn(&Reference) -> bool) -> Self {
        match self {
            Self::Object(members) => {
                let kept = members.iter().filter(|(_, member)| {
                    !matches!(member, Self::Reference(reference) if is_left_out(reference))
                });
                Self::Object(kept.map(|(key, t)| (key.clone(), t.without(is_left_out))).collect())
            }
            Self::Array(items) => {
                Self::Array(items.iter().map(|t| t.without(is_left_out)).collect())
            }
            _ => self.clone(),
        }
    }

    /// Fills in the references that `scope` knows.
    pub fn render(&self, scope: Scope<'_>) -> Result<Rendered, Unrendered> {
        let mut out =
            Output { scope, json: String::new(), pointer: String::new(), holes: Vec::new() };
        let json = out.value(self).and_then(|()| {
            Json::parse_within(&out.json, scope.caps.input, scope.caps.json_depth)
                .map_err(|why| format!("the step's input is refused: {why}"))
        });
        match json {
            Ok(json) => Ok(Rendered { json, holes: out.holes }),
            Err(message) => Err(Unrendered { pointer: out.pointer, message }),
        }
    }
}

/// Why a template has no value, and the JSON pointer to the part at fault.
#[derive(Debug)]
pub struct Unrendered {
    pub pointer: String,
    pub message: String,
}

/// Appends a key to a JSON pointer.
pub(crate) fn point_to(pointer: &mut String, key: &str) {
    pointer.push('/');
    pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
}

struct Output<'a> {
    scope: Scope<'a>,
    json: String,
    pointer: String,
    holes: Vec<Hole>,
}

impl<'a> Output<'a> {
    /// A value that is not known yet is null, and leaves a hole.
    fn resolve(&mut self, reference: &Reference, lacks: Lack) -> Result<Part<'a>, String> {
        let part = reference.resolve(self.scope).map_err(|why| why.to_string())?;
        self.holes.extend(part.is_none().then(|| Hole { pointer: self.pointer.clone(), lacks }));
        Ok(part.unwrap_or(Part::NULL))
    }

    fn url(&mut self, pieces: &[Template]) -> Result<String, String> {
        let text = |part: Part<'_>| match part.shape() {
            Shape::String(text) => text,
            _ => part.as_str().to_owned(),
        };
        let mut url = UrlBuilder::default();
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                Template::Reference(reference) => {
                    let value = text(self.resolve(reference, Lack::Text)?);
                    url.push_value(reference, &value, index + 1 == pieces.len());
                }
                Template::Literal(json) => url.push_text(&text(json.part())),
                _ => return Err("a URL is made of text and references".to_owned()),
            }
            self.scope.caps.input.check("the URL", url.len()).map_err(|over| over.to_string())?;
        }
        url.finish()
    }

    fn value(&mut self, template: &Template) -> Result<(), String> {
        match template {
            Template::Literal(json) => self.json.push_str(json.as_str()),
            Template::Reference(reference) => {
                let part = self.resolve(reference, Lack::Value)?;
                self.json.push_str(part.as_str());
            }
            Template::Url(pieces) => {
                let url = self.url(pieces)?;
                self.json.push_str(&Value::from(url).to_string());
            }
            Template::Text(pieces) => {
                self.json.push('"');
                pieces.iter().try_for_each(|piece| self.text_of(piece))?;
                self.json.push('"');
            }
            Template::Array(items) => {
                self.json.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.json.push_str(if index == 0 { "" } else { "," });
                    self.child(&index.to_string(), item)?;
                }
                self.json.push(']');
            }
            Template::Object(members) => {
                self.json.push('{');
                for (index, (key, member)) in members.iter().enumerate() {
                    self.json.push_str(if index == 0 { "" } else { "," });
                    self.json.push_str(&format!("{}:", Value::from(key.as_str())));
                    self.child(key, member)?;
                }
                self.json.push('}');
            }
        }
        self.scope
            .caps
            .input
            .check("the step's input", self.json.len())
            .map_err(|over| over.to_string())
    }

    fn child(&mut self, key: &str, template: &Template) -> Result<(), String> {
        let parent = self.pointer.len();
        point_to(&mut self.pointer, key);
        self.value(template)?;
        self.pointer.truncate(parent);
        Ok(())
    }

    /// Writes a value into an open string: a string as itself, and any other as its JSON.
    fn text_of(&mut self, piece: &Template) -> Result<(), String> {
        let (start, known_holes) = (self.json.len(), self.holes.len());
        self.value(piece)?;
        self.holes[known_holes..].iter_mut().for_each(|hole| hole.lacks = Lack::Text);
        let mut quoted = self.json.split_off(start);
        if !quoted.starts_with('"') {
            quoted = Value::from(quoted).to_string();
        }
        self.json.push_str(&quoted[1..quoted.len() - 1]);
        Ok(())
    }
}
