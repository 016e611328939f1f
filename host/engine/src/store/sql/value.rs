//! Parameters and cells, as both databases know them.

use std::borrow::Cow;

use anyhow::{Context, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    /// Truth values too.
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
    /// For `Db::is_among`.
    List(Vec<Value<'a>>),
}

/// A cell does not hold what its column is for.
#[derive(Debug, thiserror::Error)]
#[error("the column `{0}` holds a value that does not belong there")]
pub struct Damaged(pub String);

pub trait ToValue {
    fn to_value(&self) -> Result<Value<'_>>;
}

pub trait FromValue: Sized {
    fn from_value(value: Value<'_>) -> Option<Self>;
}

pub trait Row {
    /// `None` past the last column.
    fn name(&self, index: usize) -> Option<&str>;

    fn position(&self, column: &str) -> Option<usize> {
        (0..).map_while(|index| self.name(index)).position(|name| name == column)
    }

    fn cell(&self, index: usize) -> Result<Value<'_>>;
}

impl dyn Row + '_ {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        (0..).map_while(|index| self.name(index))
    }

    pub fn get<T: FromValue>(&self, column: &str) -> Result<T> {
        let index = self.position(column);
        self.at(index.with_context(|| format!("there is no column `{column}`"))?)
    }

    pub fn at<T: FromValue>(&self, index: usize) -> Result<T> {
        let damaged = || Damaged(self.name(index).unwrap_or_default().to_owned()).into();
        T::from_value(self.cell(index)?).ok_or_else(damaged)
    }
}

/// A record, a tuple of the first columns, or the first column alone.
pub trait FromRow: Sized {
    fn from_row(row: &dyn Row) -> Result<Self>;
}

impl<T: FromValue> FromRow for T {
    fn from_row(row: &dyn Row) -> Result<Self> {
        row.at(0)
    }
}

macro_rules! tuple {
    ($($type:ident $index:literal),+) => {
        impl<$($type: FromValue),+> FromRow for ($($type,)+) {
            fn from_row(row: &dyn Row) -> Result<Self> {
                Ok(($(row.at($index)?,)+))
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(number),
            Self::Real(number) => Value::Real(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Blob(blob) => Value::Blob(blob.into_owned().into()),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_owned).collect()),
        }
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Integer(_) | Self::Real(_) => 0,
                Self::Text(text) => text.len(),
                Self::Blob(blob) => blob.len(),
                Self::List(items) => items.iter().map(Self::weight).sum(),
            }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl ToValue for Value<'_> {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Blob(blob) => Value::Blob(Cow::Borrowed(blob)),
            other => other.clone(),
        })
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Result<Value<'_>> {
        (**self).to_value()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Result<Value<'_>> {
        self.as_ref().map_or(Ok(Value::Null), T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'_>) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: ToValue> ToValue for Vec<T> {
    fn to_value(&self) -> Result<Value<'_>> {
        self.iter().map(T::to_value).collect::<Result<_>>().map(Value::List)
    }
}

impl ToValue for str {
    fn to_value(&self) -> Result<Value<'_>> {
        Ok(Value::Text(self.into()))
    }
}
