//! Values, as they travel to and from the server.
//!
//! PostgreSQL's text cannot hold U+0000. It is stored as U+0001 and `0`, and U+0001 itself as
//! U+0001 and `1`.

use std::borrow::Cow;
use std::error::Error;

use anyhow::{Result, bail};
use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::store::sql::{Row, Value};

fn escape(text: &str) -> Cow<'_, str> {
    match memchr::memchr2(0, 1, text.as_bytes()) {
        Some(_) => text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0").into(),
        None => text.into(),
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    match memchr::memchr(1, text.as_bytes()) {
        Some(_) => text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}").into(),
        None => text.into(),
    }
}

/// A value takes the type that the server has found for its parameter.
impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) if *kind == Type::BOOL => (*number != 0).to_sql(kind, out),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Real(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => escape(text).to_sql_checked(kind, out),
            Self::Blob(blob) => blob.to_sql_checked(kind, out),
            Self::List(items) => items.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Row for tokio_postgres::Row {
    fn name(&self, index: usize) -> Option<&str> {
        self.columns().get(index).map(|column| column.name())
    }

    fn cell(&self, index: usize) -> Result<Value<'_>> {
        let integer = |number: Option<i64>| number.map(Value::Integer);
        let value = match self.columns().get(index).map(|column| column.type_()) {
            Some(&Type::INT8) => integer(self.try_get(index)?),
            Some(&Type::INT4) => integer(self.try_get::<_, Option<i32>>(index)?.map(i64::from)),
            Some(&Type::BOOL) => integer(self.try_get::<_, Option<bool>>(index)?.map(i64::from)),
            Some(&Type::FLOAT8) => self.try_get::<_, Option<_>>(index)?.map(Value::Real),
            Some(&Type::TEXT) => {
                self.try_get::<_, Option<_>>(index)?.map(unescape).map(Value::Text)
            }
            Some(&Type::BYTEA) => {
                self.try_get::<_, Option<&[u8]>>(index)?.map(|blob| Value::Blob(blob.into()))
            }
            other => bail!("a column has the unexpected type {other:?}"),
        };
        Ok(value.unwrap_or(Value::Null))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_whole() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..6)
                .filter_map(|_| random.choice("\0\u{1}01é".chars().collect::<Vec<_>>()))
                .collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
