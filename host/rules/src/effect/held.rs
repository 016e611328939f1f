//! The grants of one kind that a step holds.

use super::answer::{ErrorCode, Refusal};
use crate::base::caps::Caps;
use crate::base::names;

pub struct Held<'a, G> {
    pub caps: &'a Caps,
    /// With their names.
    pub grants: Vec<(&'a str, &'a G)>,
    /// The names of all grants that the step lists, of any kind.
    pub listed: &'a [String],
    /// The names of all grants of the plan.
    pub known: Vec<&'a str>,
}

impl<'a, G> Held<'a, G> {
    pub fn named(&self, name: &str) -> Option<&'a G> {
        self.grants.iter().find(|(held, _)| *held == name).map(|(_, grant)| *grant)
    }

    /// Refuses a name that is not among them. `line` is what a grant of this `kind` starts with.
    pub fn lacks(&self, name: &str, kind: &str, line: &str) -> Refusal {
        let help = match names::nearest(name, self.known.iter().copied()) {
            Some(_) if self.listed.iter().any(|listed| listed == name) => {
                "it is of another kind".to_owned()
            }
            Some(known) if known.eq_ignore_ascii_case(name) => {
                format!("to allow it, add \"{known}\" to the step's `grants`")
            }
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "to allow it, add {line} under [grants.{name}], and \"{name}\" to the step's `grants`"
            ),
        };
        Refusal::new(ErrorCode::Denied, format!("this step has no {kind} grant `{name}`; {help}"))
    }
}
