//! Paths, which say what each step of a run is there for.

use std::fmt;

/// A path, taken apart. Ids and the names of checks have no `/` or `.`, so this is unambiguous.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role<'a> {
    /// `ID`.
    Planned(&'a str),
    /// `ID/undo`.
    Undo { of: &'a str },
    /// `ID/check.NAME.N`, where `N` counts the times that the step's checks were run, from 0.
    Check { of: &'a str, name: &'a str, sweep: u32 },
}

impl<'a> Role<'a> {
    pub fn of(path: &'a str) -> Self {
        let check = |of, rest: &'a str| {
            let (name, sweep) = rest.strip_prefix("check.")?.split_once('.')?;
            Some(Self::Check { of, name, sweep: sweep.parse().ok()? })
        };
        match path.split_once('/') {
            Some((of, "undo")) => Self::Undo { of },
            Some((of, rest)) => check(of, rest).unwrap_or(Self::Planned(path)),
            None => Self::Planned(path),
        }
    }

    /// The id of the plan's step that this is, or belongs to.
    pub fn step_id(self) -> &'a str {
        match self {
            Self::Planned(id) | Self::Undo { of: id } | Self::Check { of: id, .. } => id,
        }
    }

    pub fn is_check(self) -> bool {
        matches!(self, Self::Check { .. })
    }

    pub fn is_undo(self) -> bool {
        matches!(self, Self::Undo { .. })
    }
}

impl fmt::Display for Role<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned(id) => f.write_str(id),
            Self::Undo { of } => write!(f, "{of}/undo"),
            Self::Check { of, name, sweep } => write!(f, "{of}/check.{name}.{sweep}"),
        }
    }
}
