//! Values in queries and bodies, read by the same rules as the flags of commands.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use stepwell_engine::operator::{self, check_input_hash};
use stepwell_rules::base::units::{self, MAX_COUNT, positive};
use stepwell_rules::base::{Timestamp, caps, names};
use stepwell_rules::plan::check_label_pair;
use stepwell_rules::run::{Goal, RunId, Status, StopRequest};
use uuid::Uuid;

/// Defines types that are read as one type, and then parsed or checked.
macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident($inner:ty) = |$raw:ident: $from:ty| $parse:expr;)+) => {$(
        $(#[$doc])*
        pub struct $name(pub $inner);

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                <$from>::json_schema(generator)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
                let $raw = <$from>::deserialize(reader)?;
                let parsed: Result<$inner, String> = $parse;
                parsed.map(Self).map_err(serde::de::Error::custom)
            }
        }
    )+};
}

fields! {
    /// Of a run, a plan, a signal or a person.
    Name(String) = |text: String| names::check_label(&text).map(|()| text);
    LaneName(String) = |text: String| names::check_lane(&text).map(|()| text);
    InputHash(String) = |text: String| check_input_hash(&text).map(|()| text);
    /// Why somebody acts. It is loaded with every report of the run.
    Reason(String) = |text: String| match text.len() <= caps::MESSAGE_BYTES && !text.contains('\0') {
        true => Ok(text),
        false => Err(format!("a reason takes up to {} bytes, with no NUL", caps::MESSAGE_BYTES)),
    };
    Id(RunId) = |text: String| Uuid::try_parse(&text).map(RunId).map_err(|_| format!("`{text}` is not a run's whole id"));
    Statuses(Vec<Status>) = |text: String| text.split(',').map(str::parse).collect();
    Labels(Vec<(String, String)>) = |text: String| labels(&text);
    SearchText(String) = |text: String| match text.len() <= 200 && !text.contains('\0') {
        true => Ok(text),
        false => Err("a search takes up to 200 bytes, with no NUL".to_owned()),
    };
    Time(Timestamp) = |text: String| operator::parse_time(&text);
    Span(Duration) = |text: String| units::duration(&text);
    Count(u64) = |count: u64| Ok(count.min(MAX_COUNT));
    Fuel(u64) = |count: Count| positive(count.0);
    Memory(u64) = |text: String| units::size(&text).and_then(positive);
    Timeout(Duration) = |span: Span| positive(span.0);
}

/// Reads `a=1,b=2`. A comma that no `KEY=` follows is part of a value.
fn labels(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut labels = Vec::<(String, String)>::new();
    for piece in text.split(',') {
        match (piece.split_once('='), labels.last_mut()) {
            (Some((key, value)), _) => labels.push((key.to_owned(), value.to_owned())),
            (None, Some((_, value))) => value.extend([",", piece]),
            (None, None) => return Err("write a label like KEY=VALUE".to_owned()),
        }
    }
    labels.iter().try_for_each(|(key, value)| check_label_pair(key, value)).map(|()| labels)
}

/// A request to stop whose budget starts now.
pub fn stop_request(goal: Goal, budget: Option<Span>, now: bool) -> StopRequest {
    operator::stop_request(goal, budget.map(|budget| budget.0), now)
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
