//! Checks a request against its step's grants. The verdict depends on the plan alone, so a refusal
//! is the same on every attempt and needs no place in the ledger.

mod command;
mod file;
mod http;
#[cfg(test)]
mod tests;

use super::call::{Call, Refusal, Request};
use crate::base::caps::OverCap;
use crate::base::names;
use crate::plan::{Grant, Plan};
use crate::run::ErrorCode::{Denied, Limit};

/// The grants of one step.
#[derive(Clone, Copy)]
pub struct Permits<'a> {
    pub plan: &'a Plan,
    /// The names of those that the step lists.
    pub held: &'a [String],
}

impl From<OverCap> for Refusal {
    fn from(over: OverCap) -> Self {
        Self::new(Limit, over.to_string())
    }
}

impl<'a> Permits<'a> {
    pub fn permit(self, request: Request) -> Result<Call, Refusal> {
        let (grant, action) = match request {
            Request::Http { method, url, headers, body } => {
                self.http(&method, &url, &headers, body)?
            }
            Request::File { grant, path, op } => {
                self.file(&grant, &path, op).map(|action| (grant, action))?
            }
            Request::Command { grant, args, stdin } => {
                self.command(&grant, args, stdin).map(|action| (grant, action))?
            }
        };
        let secrets =
            self.plan.grants.values().flat_map(Grant::secrets).map(str::to_owned).collect();
        Ok(Call { grant, action, secrets, cap: self.plan.caps.answer_body })
    }

    fn held(self) -> impl Iterator<Item = (&'a str, &'a Grant)> {
        self.held.iter().filter_map(|name| Some((name.as_str(), self.plan.grants.get(name)?)))
    }

    fn named(self, name: &str) -> Option<&'a Grant> {
        self.held().find(|(held, _)| *held == name).map(|(_, grant)| grant)
    }

    /// `line` is what a grant of the right kind starts with.
    fn not_held(self, name: &str, kind: &str, line: &str) -> Refusal {
        let listed = self.held.iter().any(|held| held == name);
        let known = self.plan.grants.keys().map(String::as_str);
        let help = match names::nearest(name, known) {
            Some(_) if listed => "it is of another kind".to_owned(),
            Some(known) if known.eq_ignore_ascii_case(name) => {
                format!("to allow it, add \"{known}\" to the step's `grants`")
            }
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "to allow it, add {line} under [grants.{name}], and \"{name}\" to the step's `grants`"
            ),
        };
        Refusal::new(Denied, format!("this step has no {kind} grant `{name}`; {help}"))
    }
}
