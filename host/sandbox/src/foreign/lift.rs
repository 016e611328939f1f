//! From WIT values to JSON.

use serde::ser::{Error, Serialize, Serializer};
use stepwell_rules::base::caps::{Cap, OverCap};
use wasmtime::component::Val;

/// A value as JSON text, or null for none. Writing stops at the cap, as escapes can swell it.
pub fn to_json(value: Option<&Val>, cap: Cap) -> Result<String, OverCap> {
    let mut text = Bounded(Vec::new(), cap.amount);
    serde_json::to_writer(&mut text, &value.map(Lifted))
        .map_err(|_| cap.passed_by("the function's result"))?;
    Ok(String::from_utf8_lossy(&text.0).into_owned())
}

struct Bounded(Vec<u8>, usize);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let room = &bytes[..bytes.len().min(self.1 - self.0.len())];
        self.0.write(room)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Lifted<'a>(&'a Val);

impl Serialize for Lifted<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let case = |out: S, name: &str, payload: &Option<Box<Val>>| {
            out.collect_map([(name, payload.as_deref().map(Lifted))])
        };
        let not_finite = |out: S, number: f64| {
            out.serialize_str(if number.is_nan() {
                "NaN"
            } else if number > 0.0 {
                "Infinity"
            } else {
                "-Infinity"
            })
        };
        match self.0 {
            Val::Bool(value) => value.serialize(out),
            Val::S8(number) => number.serialize(out),
            Val::U8(number) => number.serialize(out),
            Val::S16(number) => number.serialize(out),
            Val::U16(number) => number.serialize(out),
            Val::S32(number) => number.serialize(out),
            Val::U32(number) => number.serialize(out),
            Val::S64(number) => number.serialize(out),
            Val::U64(number) => number.serialize(out),
            Val::Float32(number) if number.is_finite() => number.serialize(out),
            Val::Float64(number) if number.is_finite() => number.serialize(out),
            Val::Float32(number) => not_finite(out, (*number).into()),
            Val::Float64(number) => not_finite(out, *number),
            Val::Char(character) => character.serialize(out),
            Val::String(text) | Val::Enum(text) | Val::Variant(text, None) => text.serialize(out),
            Val::Flags(names) => names.serialize(out),
            Val::List(items) | Val::Tuple(items) | Val::FixedLengthList(items) => {
                out.collect_seq(items.iter().map(Lifted))
            }
            Val::Map(pairs) => {
                out.collect_seq(pairs.iter().map(|(key, value)| [Lifted(key), Lifted(value)]))
            }
            Val::Record(fields) => {
                out.collect_map(fields.iter().map(|(name, value)| (name, Lifted(value))))
            }
            Val::Variant(name, payload) => case(out, name, payload),
            Val::Result(Ok(payload)) => case(out, "ok", payload),
            Val::Result(Err(payload)) => case(out, "err", payload),
            // Otherwise `some(none)` would be null too.
            Val::Option(payload) if matches!(payload.as_deref(), Some(Val::Option(_))) => {
                case(out, "some", payload)
            }
            Val::Option(payload) => payload.as_deref().map(Lifted).serialize(out),
            Val::Resource(_) | Val::Future(_) | Val::Stream(_) | Val::ErrorContext(_) => {
                Err(S::Error::custom("a handle is not JSON"))
            }
        }
    }
}
