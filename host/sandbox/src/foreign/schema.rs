//! JSON Schemas for WIT types, so that `check` finds a wrong input and `inspect` shows the right
//! one.

use serde_json::{Map, Value, json};
use stepwell_rules::base::Json;
use stepwell_rules::base::caps::HostCaps;
use wasmtime::component::Type;
use wasmtime::component::types::ComponentFunc;

/// About what a type takes when written out, apart from its names.
const TYPE_BYTES: usize = 100;

/// Why a function has no schemas. It follows "because".
type Obstacle = &'static str;

/// Types can be shared, so a small component can have signatures that are huge when written out.
pub struct Writer {
    /// For each function.
    most: usize,
    /// For the function at hand.
    bytes_left: usize,
    /// For all of the component's.
    total_left: usize,
}

impl Writer {
    pub fn new(caps: &HostCaps) -> Self {
        Self { most: caps.schema.amount, bytes_left: 0, total_left: caps.catalogue_bytes() }
    }

    /// Of a function's input and of its output.
    pub fn function(&mut self, function: &ComponentFunc) -> Result<(Json, Json), Obstacle> {
        self.bytes_left = self.most;
        let input = self.object(function.params())?;
        let output = match function.results().next() {
            Some(Type::Result(result)) => {
                self.payload(result.err()).and(self.payload(result.ok()))?
            }
            returned => self.payload(returned)?,
        };
        Ok((input.into(), output.into()))
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Obstacle> {
        let left = self.bytes_left.checked_sub(bytes).zip(self.total_left.checked_sub(bytes));
        (self.bytes_left, self.total_left) =
            left.ok_or("its signature is too large; STEPWELL_CAP_SCHEMA sets the cap")?;
        Ok(())
    }

    fn name<'t>(&mut self, name: &'t str) -> Result<&'t str, Obstacle> {
        self.charge(2 * name.len() + size_of::<Value>()).map(|()| name)
    }

    fn choice<'t>(&mut self, names: impl Iterator<Item = &'t str>) -> Result<Value, Obstacle> {
        Ok(json!({ "enum": names.map(|name| self.name(name)).collect::<Result<Vec<_>, _>>()? }))
    }

    fn schema(&mut self, of: Type) -> Result<Value, Obstacle> {
        self.charge(TYPE_BYTES)?;
        let integer =
            |least: i64, most: u64| json!({ "type": "integer", "minimum": least, "maximum": most });
        let signed = |most: i64| integer(-most - 1, most.unsigned_abs());
        Ok(match of {
            Type::Bool => json!({ "type": "boolean" }),
            Type::S8 => signed(i8::MAX.into()),
            Type::S16 => signed(i16::MAX.into()),
            Type::S32 => signed(i32::MAX.into()),
            Type::S64 => signed(i64::MAX),
            Type::U8 => integer(0, u8::MAX.into()),
            Type::U16 => integer(0, u16::MAX.into()),
            Type::U32 => integer(0, u32::MAX.into()),
            Type::U64 => integer(0, u64::MAX),
            Type::Float32 | Type::Float64 => {
                json!({ "anyOf": [{ "type": "number" }, { "enum": ["NaN", "Infinity", "-Infinity"] }] })
            }
            Type::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
            Type::String => json!({ "type": "string" }),
            Type::Enum(names) => self.choice(names.names())?,
            Type::Flags(names) => {
                json!({ "type": "array", "items": self.choice(names.names())? })
            }
            Type::List(list) if list.ty() == Type::U8 => {
                json!({ "type": ["array", "string"], "items": self.schema(Type::U8)? })
            }
            Type::List(list) => json!({ "type": "array", "items": self.schema(list.ty())? }),
            Type::Tuple(tuple) => {
                let items =
                    tuple.types().map(|of| self.schema(of)).collect::<Result<Vec<_>, _>>()?;
                json!({ "type": "array", "minItems": items.len(), "maxItems": items.len(), "prefixItems": items })
            }
            Type::Record(record) => {
                self.object(record.fields().map(|field| (field.name, field.ty)))?
            }
            Type::Variant(variant) => {
                self.cases(variant.cases().map(|case| (case.name, case.ty)))?
            }
            Type::Result(result) => {
                self.cases([("ok", result.ok()), ("err", result.err())].into_iter())?
            }
            Type::Option(option) => {
                let some = match option.ty() {
                    inner @ Type::Option(_) => self.cases([("some", Some(inner))].into_iter())?,
                    inner => self.schema(inner)?,
                };
                json!({ "if": { "type": "null" }, "else": some })
            }
            Type::Own(_)
            | Type::Borrow(_)
            | Type::Future(_)
            | Type::Stream(_)
            | Type::ErrorContext => {
                return Err(
                    "it takes or gives a resource or another handle, which JSON cannot hold",
                );
            }
            Type::Map(_) | Type::FixedLengthList(_) => {
                return Err("it uses a type that is not part of WASI 0.2");
            }
        })
    }

    fn payload(&mut self, of: Option<Type>) -> Result<Value, Obstacle> {
        of.map_or(Ok(json!({ "type": "null" })), |of| self.schema(of))
    }

    fn object<'t>(
        &mut self,
        fields: impl Iterator<Item = (&'t str, Type)>,
    ) -> Result<Value, Obstacle> {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, of) in fields {
            required.extend((!matches!(of, Type::Option(_))).then_some(name));
            properties.insert(self.name(name)?.to_owned(), self.schema(of)?);
        }
        Ok(
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
        )
    }

    fn cases<'t>(
        &mut self,
        cases: impl Iterator<Item = (&'t str, Option<Type>)>,
    ) -> Result<Value, Obstacle> {
        let (mut properties, mut bare) = (Map::new(), Vec::new());
        for (name, of) in cases {
            bare.extend(of.is_none().then_some(name));
            properties.insert(self.name(name)?.to_owned(), self.payload(of)?);
        }
        let keyed = json!({ "type": "object", "properties": properties, "minProperties": 1, "maxProperties": 1, "additionalProperties": false });
        Ok(if bare.is_empty() {
            keyed
        } else {
            json!({ "if": { "type": "string" }, "then": { "enum": bare }, "else": keyed })
        })
    }
}
