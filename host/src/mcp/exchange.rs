//! One request and its answer. What rmcp would change, or cannot know, goes round it in here.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId};
use serde_json::value::{RawValue, to_raw_value};
use stepwell_engine::Stepwell;
use stepwell_engine::json_rpc::{Members, id_in_fragment, with_members};
use stepwell_rules::base::Json;
use stepwell_rules::base::json::without_lone_surrogates;
use tokio_util::sync::CancellationToken;

use super::calls::Receipt;
use super::offer::Offers;

/// Whoever sends requests.
#[derive(Clone)]
pub struct Caller {
    /// Calls are the same call only if this is the same.
    pub identity: String,
    /// Acts in the caller's name.
    pub stepwell: Stepwell,
}

pub struct Exchange {
    pub caller: Caller,
    pub offers: Arc<Offers>,
    /// Their text.
    pub arguments: Option<String>,
    /// An `Idempotency-Key`.
    pub header_key: Option<String>,
    /// The client has asked for that in so many words.
    pub cancelled: CancellationToken,
    /// Whether a connection that is closed early may mean the same.
    pub closing_cancels: bool,
    reply: Mutex<Option<Reply>>,
}

pub struct Reply {
    /// For the result, in place of those that rmcp has written.
    pub members: Json,
    /// Set if it tells how a call has ended.
    pub receipt: Option<Receipt>,
}

impl Exchange {
    pub fn new(caller: Caller, offers: Arc<Offers>, arguments: Option<String>) -> Self {
        let (header_key, cancelled, closing_cancels, reply) = Default::default();
        Self { caller, offers, arguments, header_key, cancelled, closing_cancels, reply }
    }

    pub fn reply(&self, reply: Reply) {
        *self.reply.lock() = Some(reply);
    }

    /// Completes the response that rmcp has made. Its receipt is for when the text has gone out.
    pub fn complete(&self, response: String) -> serde_json::Result<(String, Option<Receipt>)> {
        let Some(Reply { members, receipt }) = self.reply.lock().take() else {
            return Ok((response, None));
        };
        let whole = with_members(&response, "result", &members)?;
        Ok((without_lone_surrogates(&whole).into_owned(), receipt))
    }
}

/// A client's message, with its `arguments` apart.
pub struct Decoded {
    pub message: ClientJsonRpcMessage,
    pub arguments: Option<String>,
}

impl Decoded {
    /// Gives nothing for a blank line, or for one that cannot be read and asks for no answer.
    pub fn from_text(text: &str) -> Result<Option<Self>, Refusal> {
        if text.is_empty() {
            return Ok(None);
        }
        if let Err(why) = serde_json::from_str::<&RawValue>(text) {
            let error = ErrorData::parse_error(format!("the request is not JSON: {why}"), None);
            return Err(Refusal::new(id_in_fragment(text), &error));
        }
        let members: Members<'_> = serde_json::from_str(text)
            .map_err(|_| Refusal::invalid(None, "a message must be one JSON object"))?;
        let id = members.get("id").map(|id| id.get());
        let is_request = match members.contains_key("method") {
            true => id.is_some(),
            false => !members.contains_key("result") && !members.contains_key("error"),
        };
        match Self::from_members(members) {
            Ok(decoded) if decoded.request_id().is_some() => Ok(Some(decoded)),
            decoded if !is_request => Ok(decoded.ok()),
            Ok(_) => Err(Refusal::invalid(id, "its id must be a string or an integer")),
            Err(why) => Err(Refusal::invalid(id, why)),
        }
    }

    fn from_members(members: Members<'_>) -> anyhow::Result<Self> {
        let params = members.get("params").and_then(|it| serde_json::from_str(it.get()).ok());
        let mut params: Members<'_> = params.unwrap_or_default();
        let (arguments, other_params) = (params.remove("arguments"), to_raw_value(&params)?);
        let mut members: Members<'_> = members;
        if arguments.is_some() {
            members.insert("params".to_owned(), &other_params);
        }
        let rest = Json::parse(&serde_json::to_string(&members)?)?;
        Ok(Self {
            message: serde_json::from_value(rest.part().approximate())?,
            arguments: arguments.map(|text| text.get().to_owned()),
        })
    }

    pub fn request_id(&self) -> Option<&RequestId> {
        if let JsonRpcMessage::Request(request) = &self.message { Some(&request.id) } else { None }
    }

    /// The request that it cancels.
    pub fn cancels(&self) -> Option<&RequestId> {
        let JsonRpcMessage::Notification(sent) = &self.message else { return None };
        let ClientNotification::CancelledNotification(cancel) = &sent.notification else {
            return None;
        };
        cancel.params.request_id.as_ref()
    }
}

/// The text that answers a request which cannot be read.
pub struct Refusal(pub String);

impl Refusal {
    fn new(id: Option<&str>, error: &ErrorData) -> Self {
        let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
        Self(format!(r#"{{"jsonrpc":"2.0",{id}"error":{}}}"#, serde_json::json!(error)))
    }

    pub fn invalid(id: Option<&str>, why: impl ToString) -> Self {
        let why = format!("the request is refused: {}", why.to_string());
        Self::new(id, &ErrorData::invalid_request(why, None))
    }
}
