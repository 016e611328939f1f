//! A request that a grant allows.

use bytes::Bytes;

use super::command::CommandCall;
use super::delivery::Recovery;
use super::file::FileCall;
use super::http::{HttpCall, wildcard_of};
use super::kind::{CallRules, Kind};
use super::mcp::McpCall;
use super::request_head::RequestHead;
use crate::base::caps::Cap;
use crate::base::{Digest, text};

/// Bytes of a request that its summary shows.
const SUMMARY_BYTES: usize = 500;

/// It holds no secret. Its methods are explained at `CallRules`.
#[derive(Clone, Debug)]
pub struct Call {
    /// The grant's name.
    pub grant: String,
    pub action: Action,
    /// The names of all secrets of the plan, none of which the answer may hold.
    pub secrets: Vec<String>,
    /// On the answer's body.
    pub cap: Cap,
}

#[derive(Clone, Debug)]
pub enum Action {
    Http(Box<HttpCall>),
    File(FileCall),
    Command(Box<CommandCall>),
    Mcp(Box<McpCall>),
}

impl Call {
    fn rules(&self) -> &dyn CallRules {
        match &self.action {
            Action::Http(call) => &**call,
            Action::File(call) => call,
            Action::Command(call) => &**call,
            Action::Mcp(call) => &**call,
        }
    }

    pub fn kind(&self) -> Kind {
        self.rules().kind()
    }

    pub fn recovery(&self) -> Recovery {
        self.rules().recovery()
    }

    /// Whether doing it twice would be a duplicate.
    pub fn is_write(&self) -> bool {
        self.recovery() != Recovery::Redo
    }

    pub fn needs_intent(&self) -> bool {
        self.rules().needs_intent()
    }

    pub fn body(&self) -> Bytes {
        self.rules().body()
    }

    pub fn fingerprint(&self) -> Digest {
        self.rules().fingerprint(self.grant.as_bytes())
    }

    /// The host that it goes to, if its grant has a wildcard and so covers many.
    pub fn one_host_of_many(&self) -> Option<&str> {
        let Action::Http(call) = &self.action else { return None };
        call.url
            .host_str()
            .filter(|_| call.grant.plain_url().is_some_and(|url| wildcard_of(&url).is_some()))
    }

    pub fn head(&self, key: Digest, body: &[u8]) -> RequestHead {
        RequestHead { body_bytes: body.len(), ..self.rules().head(key) }
    }

    pub fn summary(&self) -> String {
        text::clip(&self.rules().summary(), SUMMARY_BYTES).into_owned()
    }
}
