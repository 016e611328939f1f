//! MCP servers: how one is reached, and which of its tools only read.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::command::CommandGrant;
use super::held::Held;
use super::http::{HttpGrant, wildcard_of};
use super::kind::{CallRules, GrantRules};
use super::request_head::RequestHead;
use super::secret_text::SecretText;
use super::{Delivery, ErrorCode, Head, Impact, Kind, Recovery, Refusal};
use crate::base::names::Glob;
use crate::base::{Digest, Json};
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};
use crate::syntax::vars::Vars;

pub mod result;

/// The member of a call's `_meta` that carries its key.
pub const KEY_IN_META: &str = "stepwell/key";

/// Permission to call one server. Only the steps that are its tools hold it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpGrant {
    pub transport: Transport,
    /// The tools that are safe to repeat. What the server hints counts for nothing.
    pub reads: Vec<Glob>,
    /// For starting the server or connecting to it, and again for listing its tools.
    pub start_timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    Local(CommandGrant),
    Remote(HttpGrant),
}

impl McpGrant {
    const KEYS: [&str; 2] = ["reads", "start-timeout"];
    const LOCAL_KEYS: [&str; 3] = ["command", "cwd", "env"];
    const REMOTE_KEYS: [&str; 6] =
        ["url", "headers", "key-header", "no-effect", "ca-file", "oauth"];

    /// Reads an entry of `[servers]`, which may also have `other_keys`.
    pub(crate) fn read(
        node: &Node<'_>,
        other_keys: &[&str],
        vars: &Vars,
        folder: &Path,
    ) -> Result<Self, Flaw> {
        let (table, place) = (node.table()?, format!("the server `{}`", node.key));
        let own: [&[&str]; 5] =
            [&Self::LOCAL_KEYS, &Self::REMOTE_KEYS, &Self::KEYS, other_keys, &Delivery::KEYS];
        if let Some(args) = table.get("args") {
            return Err(args.flaw("put the arguments in `command`, after the program"));
        }
        table.allow(&place, &own.concat())?;
        let transport = match (table.get("command"), table.get("url")) {
            (Some(_), Some(url)) => {
                return Err(url.flaw("a server has `command` or `url`; remove one"));
            }
            (Some(argv), None) => {
                table.refuse_without(&Self::REMOTE_KEYS, "url")?;
                Transport::Local(CommandGrant::read(&table, &argv, vars, folder)?)
            }
            (None, Some(url)) => {
                table.refuse_without(&Self::LOCAL_KEYS, "command")?;
                Transport::Remote(read_remote(&table, &url, vars, folder)?)
            }
            (None, None) => {
                return Err(
                    node.flaw(format!("{place} needs command = [\"PROGRAM\"] or url = \"URL\""))
                );
            }
        };
        let glob = |node: &Node<'_>| node.string().map(Glob::new);
        Ok(Self {
            transport,
            reads: table.optional("reads", |node| node.list(glob))?.unwrap_or_default(),
            start_timeout: table
                .optional("start-timeout", Node::timeout)?
                .unwrap_or(Duration::from_secs(60)),
        })
    }

    pub fn only_reads(&self, tool: &str) -> bool {
        self.reads.iter().any(|glob| glob.matches(tool))
    }

    pub fn remote(&self) -> Option<&HttpGrant> {
        if let Transport::Remote(grant) = &self.transport { Some(grant) } else { None }
    }

    pub fn delivery(&self) -> &Delivery {
        match &self.transport {
            Transport::Local(CommandGrant { delivery, .. })
            | Transport::Remote(HttpGrant { delivery, .. }) => delivery,
        }
    }
}

fn read_remote(
    table: &Table<'_>,
    url: &Node<'_>,
    vars: &Vars,
    folder: &Path,
) -> Result<HttpGrant, Flaw> {
    let grant = HttpGrant::read(table, url, vars, folder)?;
    match grant.plain_url().is_some_and(|url| wildcard_of(&url).is_some()) {
        true => Err(url.flaw("a server has one address; name its host")),
        false => Ok(grant),
    }
}

impl fmt::Display for McpGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.transport {
            Transport::Local(grant) => {
                write!(f, "the MCP server `{}`, which is not sandboxed", grant.line(&[]))
            }
            Transport::Remote(grant) => write!(f, "the MCP server at {}", grant.url),
        }
    }
}

impl GrantRules for McpGrant {
    fn delivery(&self) -> Option<&Delivery> {
        Some(self.delivery())
    }

    fn texts(&self) -> Vec<&SecretText> {
        match &self.transport {
            Transport::Local(grant) => grant.texts(),
            Transport::Remote(grant) => grant.texts(),
        }
    }

    fn answer_given(&self, status: Option<u16>, body: Bytes) -> (Head, Bytes, Impact) {
        let is_error = status.is_some_and(|status| status != 0);
        (
            Head::Tool { is_error },
            result::given(&body).to_string().into(),
            Impact::of_tool(is_error),
        )
    }
}

/// A call of a server's tool, as a step asks for it.
#[derive(Clone, Debug)]
pub struct McpRequest {
    pub server: String,
    pub tool: String,
    /// An object.
    pub arguments: Json,
    /// The arguments that the tool's schema wants in headers too, by the name that it gives each.
    pub mirrored: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct McpCall {
    pub grant: McpGrant,
    pub request: McpRequest,
}

impl CallRules for McpCall {
    fn kind(&self) -> Kind {
        Kind::Mcp
    }

    fn recovery(&self) -> Recovery {
        if self.needs_intent() { self.grant.delivery().recovery() } else { Recovery::Redo }
    }

    fn needs_intent(&self) -> bool {
        !self.grant.only_reads(&self.request.tool)
    }

    fn body(&self) -> Bytes {
        self.request.arguments.to_string().into()
    }

    fn fingerprint(&self, grant_name: &[u8]) -> Digest {
        let McpRequest { tool, arguments, .. } = &self.request;
        Digest::of_parts([b"mcp", grant_name, tool.as_bytes(), arguments.as_str().as_bytes()])
    }

    fn head(&self, _: Digest) -> RequestHead {
        RequestHead::new("tools/call", self.summary())
    }

    fn summary(&self) -> String {
        format!("{}.{}", self.request.server, self.request.tool)
    }
}

pub(super) fn permit(held: &Held<'_, McpGrant>, request: McpRequest) -> Result<McpCall, Refusal> {
    held.caps.request_body.check("the arguments", request.arguments.as_str().len())?;
    match held.named(&request.server) {
        Some(grant) => Ok(McpCall { grant: grant.clone(), request }),
        None => Err(Refusal::new(
            ErrorCode::Denied,
            format!("the plan has no server `{}`", request.server),
        )),
    }
}
