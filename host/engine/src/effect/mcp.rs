//! Calls to MCP servers.
//!
//! rmcp keeps the protocol's state. The two transports are our own, because the ledger must know
//! whether a call has left, and nothing may send one a second time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, ListToolsRequest,
    PaginatedRequestParams, RequestMetaObject,
};
use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::json::Part;
use stepwell_rules::base::units::Span;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::effect::mcp::{KEY_IN_META, McpCall, McpRequest};
use stepwell_rules::effect::{ErrorCode, Head, Impact, Refusal};

use self::link::{Fault, Outgoing};
use self::remote::Route;
use self::session::Session;
use super::channel::{Channel, Sent};

mod link;
mod local;
mod remote;
mod servers;
mod session;

pub use self::servers::Servers;

/// A server that is ready for requests.
pub struct Connection {
    session: Arc<Session>,
    /// For a remote one, with the credentials of this moment.
    route: Option<Route>,
}

impl Connection {
    pub fn open(self, call: &McpCall, key: Digest, cap: Cap) -> Box<dyn Channel> {
        let timeout = call.grant.delivery().timeout;
        let key = (!call.grant.only_reads(&call.request.tool)).then_some(key);
        Box::new(ToolChannel {
            connection: self,
            request: call.request.clone(),
            key,
            timeout,
            cap,
            refused_with: None,
        })
    }

    /// The definitions of all its tools. The error follows the server's name in a sentence.
    pub async fn list_tools(&self, cap: Cap) -> Result<Vec<Json>, String> {
        let (mut tools, mut cursors, mut cursor, mut bytes) = (Vec::new(), HashSet::new(), None, 0);
        while self.session.has_tools() {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
            let outgoing = Outgoing::new(Json::empty_object(), self.route.clone(), cap);
            let page =
                self.session.ask(request, &outgoing).await.map_err(|fault| fault.to_string())?;
            bytes += page.as_str().len();
            cap.check("its list of tools", bytes).map_err(|over| over.to_string())?;
            tools.extend(
                page.part().member("tools").into_iter().flat_map(Part::items).map(Json::from),
            );
            cursor =
                page.part().member("nextCursor").and_then(Part::string).filter(|it| !it.is_empty());
            match &cursor {
                None => break,
                Some(cursor) if !cursors.insert(cursor.clone()) => {
                    return Err("its pages go round in a circle".to_owned());
                }
                Some(_) => {}
            }
        }
        Ok(tools)
    }
}

struct ToolChannel {
    connection: Connection,
    request: McpRequest,
    /// A read has none.
    key: Option<Digest>,
    timeout: Duration,
    cap: Cap,
    refused_with: Option<u16>,
}

#[async_trait]
impl Channel for ToolChannel {
    async fn send(&mut self) -> Sent {
        let (McpRequest { tool, arguments, mirrored, .. }, Connection { session, route }) =
            (&self.request, &self.connection);
        let mut params = CallToolRequestParams::new(tool.clone());
        params.meta = self.key.map(|key| {
            let mut meta = RequestMetaObject::default();
            meta.insert(KEY_IN_META.to_owned(), key.to_string().into());
            meta
        });
        let route = route.as_ref().map(|route| route.for_call(self.key, mirrored));
        let outgoing = Outgoing::new(
            Json::object([("arguments", arguments.part())].into_iter()),
            route,
            self.cap,
        );
        let asked =
            session.ask(ClientRequest::CallToolRequest(CallToolRequest::new(params)), &outgoing);
        let answer = tokio::time::timeout(self.timeout, asked).await.unwrap_or_else(|_| {
            session.retire();
            Err(outgoing.unanswered(format!(
                "no answer came within the server's timeout of {}",
                Span(self.timeout)
            )))
        });
        match answer {
            Ok(result) => of_result(&result),
            Err(fault) => self.of_fault(fault),
        }
    }

    fn wants_new_credentials(&self, renewals: u32) -> bool {
        match self.refused_with {
            Some(401) => {
                self.connection.route.as_ref().is_some_and(|route| route.wants_new_token(renewals))
            }
            Some(400 | 404) => !self.connection.session.is_open() && renewals < 2,
            _ => false,
        }
    }
}

impl ToolChannel {
    fn of_fault(&mut self, fault: Fault) -> Sent {
        match fault {
            Fault::Unsent(refusal) => Sent::Never(refusal),
            Fault::Lost(why) => Sent::Lost(why),
            Fault::Unreadable(why) => {
                Sent::unreadable("the call was answered", &why, Impact::Certain)
            }
            Fault::Rpc { code, message } => Sent::Answered {
                head: Head::Rpc { code },
                body: message.into(),
                impact: Impact::of_rpc_error(code),
            },
            Fault::Http { status, headers, body, impact } => {
                self.refused_with = Some(status);
                Sent::Answered { head: Head::Http { status, headers }, body: body.into(), impact }
            }
        }
    }
}

fn of_result(result: &Json) -> Sent {
    let members = result.part().members();
    let member = |key: &str| members.iter().rfind(|(own, _)| own == key).map(|(_, it)| *it);
    if member("resultType").and_then(Part::string).is_some_and(|kind| kind == "input_required") {
        let requests = member("inputRequests").into_iter().flat_map(Part::members);
        let wanted: Vec<_> =
            requests.filter_map(|(_, request)| request.member("method")?.string()).collect();
        let wanted =
            if wanted.is_empty() { "another request".to_owned() } else { wanted.join(" and ") };
        let head = Refusal::new(ErrorCode::Denied, session::refusal_of(&wanted)).into_head();
        return Sent::Answered { head, body: Bytes::new(), impact: Impact::None };
    }
    if member("content").or(member("structuredContent")).is_none()
        && result.as_str() != "{}"
        && member("isError").is_none()
    {
        return Sent::unreadable(
            "the call was answered",
            &"that is no result of a tool",
            Impact::Possible,
        );
    }
    let is_error = member("isError").is_some_and(|flag| flag.as_str() == "true");
    Sent::Answered {
        head: Head::Tool { is_error },
        body: result.to_string().into(),
        impact: Impact::of_tool(is_error),
    }
}
