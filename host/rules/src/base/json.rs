//! JSON, kept as text.
//!
//! A tree of values would round large numbers, reorder keys and reject lone surrogates. Text lets
//! any value pass through a run unchanged.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::caps::{self, Cap, OverCap};

/// One valid JSON value, with no white space between its tokens. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(Arc<str>);

/// Why text is not accepted as a [`Json`].
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it is not JSON: {0}")]
    Syntax(serde_json::Error),
    #[error("it is nested {0} deep, and no JSON may be deeper than {cap}", cap = caps::JSON_DEPTH)]
    TooDeep(usize),
    #[error(transparent)]
    OverCap(#[from] OverCap),
}

impl Json {
    /// Like [`Json::parse`], for text from outside, within caps on its size and its nesting.
    pub fn parse_within(text: &str, size: Cap, depth: Cap) -> Result<Self, JsonError> {
        size.check("it", text.len())?;
        let (json, deepest) = Self::compact(text)?;
        Ok(depth.check("its nesting", deepest).map(|()| json)?)
    }

    /// Checks the syntax, and drops white space.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        match Self::compact(text)? {
            (_, deepest) if deepest > caps::JSON_DEPTH => Err(JsonError::TooDeep(deepest)),
            (json, _) => Ok(json),
        }
    }

    fn compact(text: &str) -> Result<(Self, usize), JsonError> {
        serde_json::from_str::<&RawValue>(text).map_err(JsonError::Syntax)?;
        let mut compact = String::with_capacity(text.len());
        let (mut copied, mut deepest) = (0, 0);
        for Mark { at, byte, depth } in outside_strings(text) {
            deepest = deepest.max(depth);
            if byte.is_ascii_whitespace() {
                compact.push_str(&text[copied..at]);
                copied = at + 1;
            }
        }
        compact.push_str(&text[copied..]);
        Ok((Self(compact.into()), deepest))
    }

    /// `null`.
    pub fn null() -> Self {
        Value::Null.into()
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        Self("{}".into())
    }

    /// An object with these members, in this order.
    pub fn object<'a>(members: impl Iterator<Item = (impl AsRef<str>, Part<'a>)>) -> Self {
        let members =
            members.map(|(key, value)| format!("{}:{}", Value::from(key.as_ref()), value.0));
        Self(format!("{{{}}}", members.collect::<Vec<_>>().join(",")).into())
    }

    /// An array of these items.
    pub fn array<'a>(items: impl Iterator<Item = Part<'a>>) -> Self {
        Self(format!("[{}]", items.map(Part::as_str).collect::<Vec<_>>().join(",")).into())
    }

    /// Whether any number in it is written with a fraction or an exponent.
    pub(crate) fn has_decimals(&self) -> bool {
        let follows_digit = |at: usize| self.0.as_bytes()[at - 1].is_ascii_digit();
        outside_strings(&self.0).any(|mark| b".eE".contains(&mark.byte) && follows_digit(mark.at))
    }

    /// Its size without its strings, which is what makes a tree of it large.
    pub(crate) fn structure_bytes(&self) -> usize {
        outside_strings(&self.0).count()
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value itself, to look inside.
    pub fn part(&self) -> Part<'_> {
        Part(&self.0)
    }

    /// Where the items of an array stand in its text, from the one that starts at a byte on. The first
    /// starts at 1. Each costs only its own length.
    pub fn item_spans(&self, mut start: usize) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let mut values =
                serde_json::Deserializer::from_str(self.0.get(start..)?).into_iter::<IgnoredAny>();
            values.next()?.ok()?;
            let span = start..start + values.byte_offset();
            start = span.end + 1;
            Some(span)
        })
    }

    /// The item that [`item_spans`](Self::item_spans) has found there.
    pub fn item_at(&self, span: Range<usize>) -> Part<'_> {
        self.0.get(span).map_or(Part::NULL, Part)
    }

    /// Whether two values have the same [`canonical_text`](Self::canonical_text).
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self == other || self.canonical_text() == other.canonical_text()
    }

    /// Text that depends neither on the order of keys, nor on the spelling of strings, nor on
    /// zeros that end a fraction. Hashes of it are stored.
    pub fn canonical_text(&self) -> String {
        self.part().canonical()
    }
}

/// A value inside a [`Json`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part<'a>(&'a str);

/// One level of a value.
pub enum Shape<'a> {
    Object(Vec<(String, Part<'a>)>),
    Array(Vec<Part<'a>>),
    String(String),
    /// A number, a boolean or null.
    Other,
}

impl<'a> Part<'a> {
    /// `null`.
    pub const NULL: Self = Self("null");

    /// The member with this key, if it is an object that has one.
    pub fn member(self, key: &str) -> Option<Self> {
        self.members().into_iter().rfind(|(own, _)| own == key).map(|(_, member)| member)
    }

    /// There are none unless it is an object.
    pub fn members(self) -> Vec<(String, Self)> {
        if let Shape::Object(members) = self.shape() { members } else { Vec::new() }
    }

    /// There are none unless it is an array.
    pub fn items(self) -> Vec<Self> {
        if let Shape::Array(items) = self.shape() { items } else { Vec::new() }
    }

    /// What it says, if it is a string.
    pub fn string(self) -> Option<String> {
        if let Shape::String(text) = self.shape() { Some(text) } else { None }
    }

    /// The JSON text.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// What kind of value it is, for a message.
    pub fn kind(self) -> &'a str {
        match self.0.as_bytes().first() {
            Some(b'[') => "an array",
            Some(b'{') => "an object",
            Some(b'"') => "a string",
            Some(b't' | b'f' | b'n') => self.0,
            _ => "a number",
        }
    }

    /// Splits the value one level down.
    pub fn shape(self) -> Shape<'a> {
        match self.0.as_bytes().first() {
            Some(b'[') => Shape::Array(self.children()),
            Some(b'{') => {
                let member = |[key, value]: &[Self; 2]| (key.unquote(), *value);
                Shape::Object(self.children().as_chunks().0.iter().map(member).collect())
            }
            Some(b'"') => Shape::String(self.unquote()),
            _ => Shape::Other,
        }
    }

    /// The nearest tree of values, which is good enough to check against a schema.
    pub fn approximate(self) -> Value {
        serde_json::from_str(self.0).unwrap_or_else(|_| match self.shape() {
            Shape::Object(members) => {
                members.into_iter().map(|(key, value)| (key, value.approximate())).collect()
            }
            Shape::Array(items) => items.into_iter().map(Self::approximate).collect(),
            Shape::String(text) => text.into(),
            Shape::Other => if self.0.starts_with('-') { f64::MIN } else { f64::MAX }.into(),
        })
    }

    fn canonical(self) -> String {
        match self.shape() {
            Shape::Object(_) => {
                let named = |[key, value]: &[Self; 2]| (key.unquote_or_keep_escapes(), *value);
                let members: BTreeMap<_, _> =
                    self.children().as_chunks().0.iter().map(named).collect();
                let members = members.into_iter();
                let member = |(key, value): (_, Self)| {
                    format!("{}:{}", Value::String(key), value.canonical())
                };
                format!("{{{}}}", members.map(member).collect::<Vec<_>>().join(","))
            }
            Shape::Array(items) => {
                format!(
                    "[{}]",
                    items.into_iter().map(Self::canonical).collect::<Vec<_>>().join(",")
                )
            }
            Shape::String(_) => Value::String(self.unquote_or_keep_escapes()).to_string(),
            Shape::Other if self.0.contains('.') && !self.0.contains(['e', 'E']) => {
                self.0.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            Shape::Other => self.0.to_owned(),
        }
    }

    /// An array's items, or an object's keys and values in turn.
    fn children(self) -> Vec<Self> {
        let ends_child = |mark: &Mark| mark.depth == 1 && b",:]}".contains(&mark.byte);
        let mut start = 1;
        let child = |end: Mark| Self(&self.0[std::mem::replace(&mut start, end.at + 1)..end.at]);
        let children = outside_strings(self.0).filter(ends_child).map(child);
        children.filter(|child| !child.0.is_empty()).collect()
    }

    /// A lone surrogate has no Rust form, and becomes U+FFFD.
    fn unquote(self) -> String {
        serde_json::from_str(&without_lone_surrogates(self.0)).unwrap_or_default()
    }

    /// Unlike [`unquote`](Self::unquote), this tells one lone surrogate from another.
    fn unquote_or_keep_escapes(self) -> String {
        serde_json::from_str(self.0).unwrap_or_else(|_| self.0[1..self.0.len() - 1].to_owned())
    }

    /// A whole number in plain digits, however it is written: `10.0` and `1e1` give `10`.
    pub(crate) fn as_integer(self) -> Option<String> {
        /// Past any integer type, so that an exponent cannot make a value huge.
        const MOST_DIGITS: usize = 40;

        let (sign, number) = self.0.split_at(usize::from(self.0.starts_with('-')));
        number.starts_with(|c: char| c.is_ascii_digit()).then_some(())?;
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{fraction}");
        let significant = digits.trim_end_matches('0');
        let point = whole.len().checked_add_signed(exponent.parse().ok()?);
        let zeros = point.and_then(|point| point.checked_sub(significant.len()));
        match significant.trim_start_matches('0') {
            "" => Some("0".to_owned()),
            start => {
                Some(format!("{sign}{start}{}", "0".repeat(zeros.filter(|n| *n <= MOST_DIGITS)?)))
            }
        }
    }
}

/// JSON text in which the escape of each half of a surrogate pair that stands alone is U+FFFD's.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    while let Some(at) = json.get(next..).and_then(|rest| Some(next + rest.find('\\')?)) {
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => next = at + 12,
            (Some(0xD800..0xE000), _) => mended.to_mut().replace_range(at + 2..at + 6, "fffd"),
            _ => {}
        }
    }
    mended
}

/// A byte of valid JSON that is not in a string. Brackets count as inside what they enclose.
struct Mark {
    at: usize,
    byte: u8,
    depth: usize,
}

fn outside_strings(text: &str) -> impl Iterator<Item = Mark> {
    let bytes = text.as_bytes();
    let (mut next, mut open) = (0, 0);
    std::iter::from_fn(move || {
        while *bytes.get(next)? == b'"' {
            next += 1;
            while let Some(offset) = memchr::memchr2(b'"', b'\\', bytes.get(next..)?) {
                next += offset + 1;
                if bytes[next - 1] == b'"' {
                    break;
                }
                next += 1;
            }
        }
        let (at, byte) = (next, bytes[next]);
        next += 1;
        open += usize::from(matches!(byte, b'[' | b'{'));
        let depth = open;
        open -= usize::from(matches!(byte, b']' | b'}'));
        Some(Mark { at, byte, depth })
    })
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<Part<'_>> for Json {
    fn from(part: Part<'_>) -> Self {
        Self(part.0.into())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Json {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::Schema::default()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw = serde_json::from_str::<&RawValue>(&self.0);
        raw.map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(raw.get()).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Json {
        Json::parse(text).unwrap()
    }

    #[test]
    fn only_white_space_between_tokens_is_lost() {
        let odd = r#"{"z":1e999,"a":[123456789012345678901234567890,-0.0,"\ud800 \\\" ]"],"z":{}}"#;
        let spaced = odd.replace(":", " :\n\t").replace(",", " , ");
        assert_eq!(parse(&spaced).as_str(), odd);
        assert_eq!(serde_json::to_string(&parse(odd)).unwrap(), odd);
    }

    #[test]
    fn values_that_a_tree_cannot_hold_are_approximated() {
        let tree = parse(r#"{"n":-1e999,"s":["\ud800",[],{}]}"#).part().approximate();
        assert_eq!(tree, json!({ "n": f64::MIN, "s": ["\u{FFFD}", [], {}] }));
        let text = parse(r#""\udc00\n\\ud800 \ud83d\ude00\ud83d""#).part().approximate();
        assert_eq!(text, "\u{FFFD}\n\\ud800 😀\u{FFFD}");
    }

    #[test]
    fn a_whole_number_is_an_integer_in_any_spelling() {
        let integer = |text| parse(text).part().as_integer();
        for (text, digits) in [
            ("10.0", "10"),
            ("-1.50E+1", "-15"),
            ("1200e-2", "12"),
            ("0.05e2", "5"),
            ("-0.0", "0"),
            ("20000000000000000001.0", "20000000000000000001"),
        ] {
            assert_eq!(integer(text).as_deref(), Some(digits));
        }
        for text in ["1.5", "1e-1", "1e-9", "1e999", "null", "\"1\""] {
            assert_eq!(integer(text), None, "{text}");
        }
    }

    #[test]
    fn equivalence_ignores_key_order_but_no_digit() {
        assert!(parse(r#"{"a":1,"b":"é"}"#).is_equivalent(&parse(r#"{"b":"\u00e9","a":1}"#)));
        assert!(
            !parse("[12345678901234567890123]").is_equivalent(&parse("[12345678901234567890124]"))
        );
        assert_eq!(parse("[10.0,0.50,100,1.0e10]").canonical_text(), "[10,0.5,100,1.0e10]");
        assert!(!parse(r#""1""#).is_equivalent(&parse("1")));
    }

    #[test]
    fn depth_is_capped() {
        let nested = |depth| Json::parse(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(nested(caps::JSON_DEPTH).unwrap().part().approximate().is_array());
        assert!(matches!(nested(1_000_000), Err(JsonError::TooDeep(1_000_000))));
    }

    #[test]
    fn splitting_agrees_with_a_real_parser() {
        fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
            let text = |rng: &mut fastrand::Rng| -> String {
                (0..rng.u8(..5))
                    .map(|_| rng.choice("\"\\,:[]{} é\0".chars().collect::<Vec<_>>()).unwrap())
                    .collect()
            };
            match rng.u8(..if depth == 0 { 2 } else { 4 }) {
                0 => text(rng).into(),
                1 => true.into(),
                2 => (0..rng.u8(..4)).map(|_| random(rng, depth - 1)).collect(),
                _ => (0..rng.u8(..4)).map(|_| (text(rng), random(rng, depth - 1))).collect(),
            }
        }
        fn rebuild(part: Part<'_>) -> Value {
            match part.shape() {
                Shape::Object(members) => {
                    members.into_iter().map(|(k, v)| (k, rebuild(v))).collect()
                }
                Shape::Array(items) => items.into_iter().map(rebuild).collect(),
                Shape::String(text) => text.into(),
                Shape::Other => part.approximate(),
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = random(&mut rng, 4);
            assert_eq!(rebuild(parse(&format!("{value:#}")).part()), value);
        }
    }
}
