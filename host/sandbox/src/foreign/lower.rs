//! From JSON to WIT values. The schema has explained most mistakes by now.

use std::str::FromStr;

use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::json::{Part, Shape};
use stepwell_rules::base::text;
use stepwell_rules::run::{Reason, Trouble};
use wasmtime::component::{Type, Val};

pub struct Lowering {
    cap: Cap,
    /// Each value takes this much of the host's memory, however short its JSON is.
    bytes: usize,
}

impl Lowering {
    pub fn new(cap: Cap) -> Self {
        Self { cap, bytes: 0 }
    }

    /// The members of an object, as a record's fields or a function's parameters. What is missing
    /// is null.
    pub fn fields<'t>(
        &mut self,
        fields: impl Iterator<Item = (&'t str, Type)>,
        json: Part<'_>,
    ) -> Result<Vec<(String, Val)>, Trouble> {
        let Shape::Object(members) = json.shape() else { return Err(misfit(json, "an object")) };
        let field = |(name, of): (&str, Type)| {
            let member = members
                .iter()
                .rfind(|(key, _)| key == name)
                .map_or(Part::NULL, |(_, member)| *member);
            self.charge(size_of::<String>() + name.len())?;
            Ok((name.to_owned(), self.value(&of, member)?))
        };
        fields.map(field).collect()
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Trouble> {
        self.bytes += bytes;
        Ok(self.cap.check("the function's arguments", self.bytes)?)
    }

    fn value(&mut self, of: &Type, json: Part<'_>) -> Result<Val, Trouble> {
        self.charge(size_of::<Val>())?;
        Ok(match of {
            Type::Bool => {
                Val::Bool(json.as_str().parse().map_err(|_| misfit(json, "true or false"))?)
            }
            Type::S8 => Val::S8(integer(json)?),
            Type::U8 => Val::U8(integer(json)?),
            Type::S16 => Val::S16(integer(json)?),
            Type::U16 => Val::U16(integer(json)?),
            Type::S32 => Val::S32(integer(json)?),
            Type::U32 => Val::U32(integer(json)?),
            Type::S64 => Val::S64(integer(json)?),
            Type::U64 => Val::U64(integer(json)?),
            Type::Float32 => Val::Float32(float(json)?),
            Type::Float64 => Val::Float64(float(json)?),
            Type::Char => {
                Val::Char(string(json)?.parse().map_err(|_| misfit(json, "one character"))?)
            }
            Type::String => Val::String(string(json)?),
            Type::Enum(names) => Val::Enum(one_of(json, names.names())?),
            Type::Flags(names) => Val::Flags(
                items(json)?
                    .into_iter()
                    .map(|item| one_of(item, names.names()))
                    .collect::<Result<_, _>>()?,
            ),
            Type::List(list) if list.ty() == Type::U8 && json.as_str().starts_with('"') => {
                let text = string(json)?;
                self.charge(text.len() * size_of::<Val>())?;
                Val::List(text.bytes().map(Val::U8).collect())
            }
            Type::List(list) => Val::List(self.each(std::iter::repeat(list.ty()), items(json)?)?),
            Type::Tuple(tuple) => match items(json)? {
                items if items.len() == tuple.types().len() => {
                    Val::Tuple(self.each(tuple.types(), items)?)
                }
                _ => return Err(misfit(json, "an array of the tuple's length")),
            },
            Type::Record(record) => {
                Val::Record(self.fields(record.fields().map(|field| (field.name, field.ty)), json)?)
            }
            Type::Variant(variant) => {
                let (name, payload) =
                    self.case(variant.cases().map(|case| (case.name, case.ty)), json)?;
                Val::Variant(name, payload)
            }
            Type::Result(result) => {
                match self.case([("ok", result.ok()), ("err", result.err())].into_iter(), json)? {
                    (name, payload) if name == "ok" => Val::Result(Ok(payload)),
                    (_, payload) => Val::Result(Err(payload)),
                }
            }
            Type::Option(_) if json.as_str() == "null" => Val::Option(None),
            Type::Option(option) => Val::Option(match option.ty() {
                inner @ Type::Option(_) => self.case([("some", Some(inner))].into_iter(), json)?.1,
                inner => Some(Box::new(self.value(&inner, json)?)),
            }),
            Type::Map(_)
            | Type::FixedLengthList(_)
            | Type::Own(_)
            | Type::Borrow(_)
            | Type::Future(_)
            | Type::Stream(_)
            | Type::ErrorContext => {
                return Err(misfit(json, "of a type that JSON can give"));
            }
        })
    }

    fn each(
        &mut self,
        types: impl Iterator<Item = Type>,
        items: Vec<Part<'_>>,
    ) -> Result<Vec<Val>, Trouble> {
        types.zip(items).map(|(of, item)| self.value(&of, item)).collect()
    }

    /// `{"NAME": PAYLOAD}`, or just `"NAME"` for a case with none.
    fn case<'t>(
        &mut self,
        mut cases: impl Iterator<Item = (&'t str, Option<Type>)>,
        json: Part<'_>,
    ) -> Result<(String, Option<Box<Val>>), Trouble> {
        let (name, payload) = match json.shape() {
            Shape::String(name) => (name, Part::NULL),
            Shape::Object(mut members) if members.len() == 1 => members.remove(0),
            _ => return Err(misfit(json, "an object with one key")),
        };
        let (_, of) = cases
            .find(|(case, _)| *case == name)
            .ok_or_else(|| misfit(json, "one of the cases"))?;
        Ok((name, of.map(|of| self.value(&of, payload).map(Box::new)).transpose()?))
    }
}

fn misfit(json: Part<'_>, expected: &str) -> Trouble {
    Trouble::new(
        Reason::BadInput,
        format!(
            "the input does not fit the function: {} is not {expected}",
            text::clip(json.as_str(), 60)
        ),
    )
}

fn integer<T: TryFrom<i128>>(json: Part<'_>) -> Result<T, Trouble> {
    whole_number(json.as_str())
        .and_then(|number| number.try_into().ok())
        .ok_or_else(|| misfit(json, &format!("a {}", std::any::type_name::<T>())))
}

/// From the text, so that no digit is lost. `2.0` and `1e3` are whole numbers too.
fn whole_number(text: &str) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_end_matches('0');
    if matches!(significant, "" | "-") {
        return Some(0);
    }
    let zeros = (digits.len() - significant.len()) as i128 - fraction.len() as i128;
    let power = exponent.parse::<i128>().ok()?.checked_add(zeros)?.try_into().ok()?;
    significant.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(power)?)
}

/// A number that is too large for the type must not turn into its infinity.
fn float<T: FromStr + Copy + Into<f64>>(json: Part<'_>) -> Result<T, Trouble> {
    let text = json.as_str();
    let number = text.trim_matches('"').parse::<T>().ok();
    number
        .filter(|&number| number.into().is_finite() || text.starts_with('"'))
        .ok_or_else(|| misfit(json, &format!("in the range of an {}", std::any::type_name::<T>())))
}

fn string(json: Part<'_>) -> Result<String, Trouble> {
    serde_json::from_str(json.as_str()).map_err(|_| misfit(json, "a string of Unicode"))
}

fn one_of<'t>(json: Part<'_>, mut names: impl Iterator<Item = &'t str>) -> Result<String, Trouble> {
    Some(string(json)?)
        .filter(|name| names.any(|known| known == name))
        .ok_or_else(|| misfit(json, "one of the names"))
}

fn items(json: Part<'_>) -> Result<Vec<Part<'_>>, Trouble> {
    if let Shape::Array(items) = json.shape() { Ok(items) } else { Err(misfit(json, "an array")) }
}

#[cfg(test)]
mod tests {
    use super::whole_number;

    #[test]
    fn a_whole_number_is_one_however_it_is_spelt() {
        for (text, number) in [
            ("-0.0", Some(0)),
            ("0e999999999999", Some(0)),
            ("100", Some(100)),
            ("-1.50E+1", Some(-15)),
            ("0.001e3", Some(1)),
            ("1200e-2", Some(12)),
            ("1.8446744073709551615e19", Some(u64::MAX.into())),
            ("1.0000000000000000001", None),
            ("1e-1", None),
            ("1e999", None),
            ("\"0\"", None),
            ("true", None),
        ] {
            assert_eq!(whole_number(text), number, "{text}");
        }
    }
}
