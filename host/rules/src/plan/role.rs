//! Paths, which say what each step of a run is there for.

use std::fmt;

/// A path, taken apart. Ids and the names of checks have no `/` or `.`, so this is unambiguous.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role<'a> {
    /// `ID`.
    Planned(&'a str),
    /// `ID/undo`.
    Undo { of: &'a str },
    /// `PATH/check.NAME.N`, where `N` counts the times that the step's checks were run, from 0.
    Check { of: &'a str, name: &'a str, sweep: u32 },
    /// `PATH/ROUND.INDEX`. A caller that was restarted adds `.RESTARTS`, so its calls get new keys.
    Call { by: &'a str, round: u32, index: u32, restarts: u32 },
}

impl<'a> Role<'a> {
    pub fn of(path: &'a str) -> Self {
        let check = |of, rest: &'a str| {
            let (name, sweep) = rest.strip_prefix("check.")?.split_once('.')?;
            Some(Self::Check { of, name, sweep: sweep.parse().ok()? })
        };
        let call = |by, rest: &str| {
            let mut numbers = rest.split('.').map(|number| number.parse().ok());
            let (round, index) = (numbers.next()??, numbers.next()??);
            Some(Self::Call { by, round, index, restarts: numbers.next().unwrap_or(Some(0))? })
        };
        match path.rsplit_once('/') {
            Some((of, "undo")) => Self::Undo { of },
            Some((of, rest)) => check(of, rest).or(call(of, rest)).unwrap_or(Self::Planned(path)),
            None => Self::Planned(path),
        }
    }

    /// The id of the plan's step that this is, or belongs to.
    pub fn step_id(self) -> &'a str {
        let (Self::Planned(path)
        | Self::Undo { of: path }
        | Self::Check { of: path, .. }
        | Self::Call { by: path, .. }) = self;
        path.split_once('/').map_or(path, |(id, _)| id)
    }

    pub fn is_check(self) -> bool {
        matches!(self, Self::Check { .. })
    }

    pub fn is_undo(self) -> bool {
        matches!(self, Self::Undo { .. })
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call { .. })
    }

    /// Whether it is a call that the step at `path` has made, itself or through other calls.
    pub fn is_call_under(self, path: &str) -> bool {
        matches!(self, Self::Call { by, .. } if by == path || Self::of(by).is_call_under(path))
    }
}

impl fmt::Display for Role<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned(id) => f.write_str(id),
            Self::Undo { of } => write!(f, "{of}/undo"),
            Self::Check { of, name, sweep } => write!(f, "{of}/check.{name}.{sweep}"),
            Self::Call { by, round, index, restarts: 0 } => write!(f, "{by}/{round}.{index}"),
            Self::Call { by, round, index, restarts } => {
                write!(f, "{by}/{round}.{index}.{restarts}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_role_reads_back_from_its_path() {
        for role in [
            Role::Planned("1"),
            Role::Undo { of: "a" },
            Role::Check { of: "a/0.1", name: "7", sweep: 2 },
            Role::Call { by: "a", round: 3, index: 0, restarts: 0 },
            Role::Call { by: "a/3.0", round: 0, index: 12, restarts: 1 },
        ] {
            assert_eq!(Role::of(&role.to_string()), role);
        }
        assert_eq!(Role::of("a/3.0/0.12/check.c.0").step_id(), "a");
    }
}
