//! A cap that can be set, and the error that says how.

use std::fmt;
use std::time::Duration;

use super::units::{self, Size, Span};

pub const VARIABLE_PREFIX: &str = "STEPWELL_CAP_";

#[derive(Clone, Copy, Debug)]
pub struct Cap {
    pub amount: usize,
    pub(super) kind: &'static Kind,
}

#[derive(Debug)]
pub(super) struct Kind {
    pub field: &'static str,
    pub unit: Unit,
    pub setting: Setting,
    /// The most that it can be set to.
    pub most: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Bytes,
    Count,
    Millis,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Setting {
    Plan,
    Variable,
}

/// Something has passed its cap.
#[derive(Clone, Debug, thiserror::Error)]
pub struct OverCap {
    what: &'static str,
    /// `None` if it was stopped at the cap.
    amount: Option<usize>,
    cap: Cap,
}

impl Cap {
    /// Fails if `what` has reached too large an amount.
    pub fn check(self, what: &'static str, amount: usize) -> Result<(), OverCap> {
        if amount > self.amount {
            Err(OverCap { what, amount: Some(amount), cap: self })
        } else {
            Ok(())
        }
    }

    /// The error for something that was stopped when it wanted more.
    pub fn passed_by(self, what: &'static str) -> OverCap {
        OverCap { what, amount: None, cap: self }
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.amount as u64)
    }

    /// Its key under `[caps]`.
    pub fn key(self) -> String {
        self.kind.field.replace('_', "-")
    }

    /// What to change for more.
    pub fn setting(self) -> String {
        match self.kind.setting {
            Setting::Plan => format!("`{}` under [caps]", self.key()),
            Setting::Variable => format!("{VARIABLE_PREFIX}{}", self.kind.field.to_uppercase()),
        }
    }

    pub(super) fn set(&mut self, text: &str) -> Result<(), String> {
        let amount = match self.kind.unit {
            Unit::Bytes => units::size(text)?,
            Unit::Count => units::count(text)?,
            Unit::Millis => units::duration(text)?.as_millis() as u64,
        };
        match usize::try_from(amount).unwrap_or(usize::MAX) {
            0 => return Err("a cap must be more than zero".to_owned()),
            amount if amount > self.kind.most => {
                return Err(format!(
                    "this cap can be {} at most",
                    Self { amount: self.kind.most, ..*self }
                ));
            }
            amount => self.amount = amount,
        }
        Ok(())
    }
}

/// The amount, as it can be set.
impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind.unit {
            Unit::Bytes => Size(self.amount as u64).fmt(f),
            Unit::Count => self.amount.fmt(f),
            Unit::Millis => Span(self.duration()).fmt(f),
        }
    }
}

impl fmt::Display for OverCap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, amount, cap } = self;
        match (amount, cap.kind.unit) {
            (Some(bytes), Unit::Bytes) => {
                write!(f, "{what} reached {bytes} bytes, and the cap is {cap}")
            }
            (Some(count), _) => write!(f, "{what} reached {count}, and the cap is {cap}"),
            (None, _) => write!(f, "{what} took more than the cap of {cap}"),
        }?;
        write!(f, "; {} sets it", cap.setting())
    }
}

/// Defines a set of caps from a table. It is stored as a map from keys to amounts, in which a cap
/// that is missing has its default.
macro_rules! caps {
    ($(#[$doc:meta])* $name:ident, $setting:ident {
        $($(#[$about:meta])* $field:ident: $unit:ident = $default:expr, up to $most:expr;)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
        #[serde(into = "std::collections::BTreeMap<String, usize>", from = "std::collections::BTreeMap<String, usize>")]
        pub struct $name {
            $($(#[$about])* pub $field: Cap,)+
        }

        impl $name {
            pub const DEFAULT: Self = {
                use $crate::base::cap::{Kind, Setting, Unit};
                Self {$(
                    $field: Cap {
                        amount: $default,
                        kind: &Kind { field: stringify!($field), unit: Unit::$unit, setting: Setting::$setting, most: $most },
                    },
                )+}
            };

            /// Sets a cap, by its key, to an amount as people write it.
            pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
                let keys = [$(self.$field.key()),+];
                match self.each().find(|cap| cap.key() == key) {
                    Some(cap) => cap.set(text),
                    None => {
                        let help = $crate::base::names::suggest(key, keys.iter().map(String::as_str));
                        Err(format!("there is no cap `{key}` here; {help}"))
                    }
                }
            }

            pub fn each(&mut self) -> impl Iterator<Item = &mut Cap> {
                [$(&mut self.$field),+].into_iter()
            }
        }

        impl From<$name> for std::collections::BTreeMap<String, usize> {
            fn from(mut caps: $name) -> Self {
                caps.each().map(|cap| (cap.key(), cap.amount)).collect()
            }
        }

        impl From<std::collections::BTreeMap<String, usize>> for $name {
            fn from(amounts: std::collections::BTreeMap<String, usize>) -> Self {
                let mut caps = Self::DEFAULT;
                caps.each().for_each(|cap| cap.amount = amounts.get(&cap.key()).copied().unwrap_or(cap.amount));
                caps
            }
        }
    };
}
pub(super) use caps;

#[cfg(test)]
mod tests {
    use crate::base::caps::{Caps, HostCaps};

    #[test]
    fn the_manual_has_every_cap_with_its_default() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/caps.md"))
                .unwrap();
        let (mut plan, mut host) = (Caps::DEFAULT, HostCaps::DEFAULT);
        let plan = plan.each().map(|cap| format!("| `{}` | {cap} |", cap.key()));
        for row in plan.chain(host.each().map(|cap| format!("| `{}` | {cap} |", cap.setting()))) {
            assert!(manual.contains(&row), "{row}");
        }
    }

    #[test]
    fn an_error_gives_the_amount_the_cap_and_the_setting() {
        let mut caps = Caps::DEFAULT;
        caps.set("request-body", "1KiB").unwrap();
        let over = caps.request_body.check("it", 1025).unwrap_err().to_string();
        assert_eq!(
            over,
            "it reached 1025 bytes, and the cap is 1KiB; `request-body` under [caps] sets it"
        );
        assert!(caps.set("json-depth", "513").unwrap_err().contains("512 at most"));
        assert!(caps.set("handels", "1").unwrap_err().contains("did you mean `handles`?"));
    }
}
