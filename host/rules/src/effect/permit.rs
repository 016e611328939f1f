//! Checks a request against its step's grants. The verdict depends on the plan alone, so a refusal
//! is the same on every attempt and needs no place in the ledger.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::answer::Refusal;
use super::call::{Action, Call};
use super::file::{self, FileOp};
use super::grant::Grant;
use super::held::Held;
use super::mcp::{self, McpRequest};
use super::{command, http};
use crate::base::caps::Caps;

/// An effect as a step asks for it. Nothing in it has been checked.
#[derive(Clone, Debug)]
pub enum Request {
    Http { method: String, url: String, headers: Vec<(String, String)>, body: Bytes },
    File { grant: String, path: String, op: FileOp },
    Command { grant: String, args: Vec<String>, stdin: Bytes },
    Mcp(McpRequest),
}

/// The grants of one step.
#[derive(Clone, Copy)]
pub struct Permits<'a> {
    pub caps: &'a Caps,
    /// All that the plan has.
    pub grants: &'a BTreeMap<String, Grant>,
    /// The names of those that the step lists.
    pub held: &'a [String],
}

impl<'a> Permits<'a> {
    pub fn permit(self, request: Request) -> Result<Call, Refusal> {
        let (grant, action) = match request {
            Request::Http { method, url, headers, body } => {
                let held =
                    self.of_kind(|grant| if let Grant::Http(it) = grant { Some(it) } else { None });
                let (grant, call) = http::permit(&held, &method, &url, &headers, body)?;
                (grant.to_owned(), Action::Http(Box::new(call)))
            }
            Request::File { grant, path, op } => {
                let held =
                    self.of_kind(|grant| if let Grant::Dir(it) = grant { Some(it) } else { None });
                let call = file::permit(&held, &grant, &path, op)?;
                (grant, Action::File(call))
            }
            Request::Command { grant, args, stdin } => {
                let held = self
                    .of_kind(|grant| if let Grant::Command(it) = grant { Some(it) } else { None });
                let call = command::permit(&held, &grant, args, stdin)?;
                (grant, Action::Command(Box::new(call)))
            }
            Request::Mcp(request) => {
                let call = mcp::permit(&self.of_kind(Grant::server), request)?;
                (call.request.server.clone(), Action::Mcp(Box::new(call)))
            }
        };
        let secrets = secrets_of(self.grants);
        Ok(Call { grant, action, secrets, cap: self.caps.answer_body })
    }

    fn of_kind<G>(self, pick: fn(&Grant) -> Option<&G>) -> Held<'a, G> {
        let usable = |name: &'a String| Some((name.as_str(), pick(self.grants.get(name)?)?));
        Held {
            caps: self.caps,
            grants: self.held.iter().filter_map(usable).collect(),
            listed: self.held,
            known: self.grants.keys().map(String::as_str).collect(),
        }
    }
}

/// The names of all secrets that a plan's grants use.
pub fn secrets_of(grants: &BTreeMap<String, Grant>) -> Vec<String> {
    grants.values().flat_map(Grant::secrets).map(str::to_owned).collect()
}
