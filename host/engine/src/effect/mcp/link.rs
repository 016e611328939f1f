//! What both transports share: a request on its way out, and the messages that come in.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, CustomResult, GetExtensions, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use serde_json::Value;
use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::{Json, text};
use stepwell_rules::effect::{ErrorCode, Impact, Refusal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::remote::Route;
use crate::json_rpc::{Members, with_members};

/// What a message may hold besides a result, and all that one may hold before the first call.
const ENVELOPE_BYTES: usize = 1 << 20;

/// Why a request has no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Unsent(Refusal),
    #[error("{0}")]
    Lost(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("it has answered with the error {code}: {message}")]
    Rpc { code: i32, message: String },
    #[error("it has answered {status}{}", describe(*status, headers, body))]
    Http { status: u16, headers: Vec<(String, String)>, body: String, impact: Impact },
}

fn describe(status: u16, headers: &[(String, String)], body: &str) -> String {
    match (status, headers.iter().find(|(name, _)| name == "location")) {
        (_, Some((_, location))) => format!(", and points to {location}; make that its `url`"),
        (401 | 403, _) => "; give it `headers` or `oauth` that it accepts".to_owned(),
        _ => format!(": {}", text::clip(body.trim(), 300)),
    }
}

/// Goes with a request through rmcp, to its transport.
#[derive(Clone)]
pub struct Outgoing {
    progress: Arc<Mutex<Progress>>,
    pub route: Option<Route>,
    /// On its result.
    pub cap: Cap,
    /// Nobody waits for its answer any more.
    pub abandoned: CancellationToken,
}

enum Progress {
    /// With members for its `params`.
    Waiting(Json),
    Sent,
    Withdrawn,
}

impl Outgoing {
    pub fn new(params: Json, route: Option<Route>, cap: Cap) -> Self {
        Self {
            progress: Arc::new(Progress::Waiting(params).into()),
            route,
            cap,
            abandoned: CancellationToken::new(),
        }
    }

    pub fn of(message: &ClientJsonRpcMessage) -> Option<&Self> {
        let JsonRpcMessage::Request(sent) = message else { return None };
        GetExtensions::extensions(&sent.request).get()
    }

    /// Keeps it from being sent, and says whether that was in time.
    pub fn withdraw(&self) -> bool {
        let mut progress = self.progress.lock();
        let is_in_time = !matches!(*progress, Progress::Sent);
        if is_in_time {
            *progress = Progress::Withdrawn;
        }
        is_in_time
    }

    pub fn unanswered(&self, why: String) -> Fault {
        if self.withdraw() { unreachable(why) } else { Fault::Lost(why) }
    }
}

pub fn unreachable(why: impl AsRef<str>) -> Fault {
    Fault::Unsent(Refusal::new(ErrorCode::Unreachable, why))
}

/// The text of a message, which from here on counts as sent.
pub fn take_text(message: &ClientJsonRpcMessage) -> Result<String, Fault> {
    let invalid =
        |why: serde_json::Error| Fault::Unsent(Refusal::new(ErrorCode::Invalid, why.to_string()));
    let text = serde_json::to_string(message).map_err(invalid)?;
    let Some(outgoing) = Outgoing::of(message) else { return Ok(text) };
    let mut progress = outgoing.progress.lock();
    let Progress::Waiting(params) = &*progress else { return Err(unreachable("it was withdrawn")) };
    let text = with_members(&text, "params", params).map_err(invalid)?;
    *progress = Progress::Sent;
    Ok(text)
}

/// Where a transport puts what its server says. `None` says that there will be no more.
pub struct Inbox {
    server: String,
    messages: mpsc::Sender<Option<ServerJsonRpcMessage>>,
    /// From then on a result goes through rmcp as a string, or as null if it is too long.
    pub is_established: AtomicBool,
    /// The revision that `initialize` has agreed on. There is none from 2026-07-28 on.
    pub agreed_version: OnceLock<String>,
    /// No new request is to use this session.
    pub is_retired: AtomicBool,
    /// Why it has ended.
    pub ending: OnceLock<String>,
    largest_result: AtomicUsize,
    has_warned: [AtomicBool; 3],
}

/// Each is logged once for a session.
#[derive(Clone, Copy)]
pub enum Notice {
    Noise,
    ChangedTools,
    Request,
}

impl Inbox {
    pub fn new(server: &str) -> (Arc<Self>, mpsc::Receiver<Option<ServerJsonRpcMessage>>) {
        let (messages, received) = mpsc::channel(16);
        let (is_established, agreed_version, is_retired, ending, largest_result, has_warned) =
            Default::default();
        let server = server.to_owned();
        (
            Arc::new(Self {
                server,
                messages,
                is_established,
                agreed_version,
                is_retired,
                ending,
                largest_result,
                has_warned,
            }),
            received,
        )
    }

    pub fn expect_results_within(&self, cap: Cap) {
        self.largest_result.fetch_max(cap.amount, Relaxed);
    }

    pub fn longest_message(&self) -> usize {
        self.largest_result.load(Relaxed).saturating_add(ENVELOPE_BYTES)
    }

    /// Takes in a message, and gives the id of the request that it answers.
    pub async fn take(&self, text: &str) -> Option<RequestId> {
        let Some(message) = self.decode(text) else {
            self.warn(Notice::Noise);
            return None;
        };
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            JsonRpcMessage::Request(_) => None,
            JsonRpcMessage::Notification(_) => {
                if text.contains("tools/list_changed") {
                    self.warn(Notice::ChangedTools);
                }
                return None;
            }
        };
        self.messages.send(Some(message)).await.ok();
        answered
    }

    pub async fn take_too_long(&self, id: RequestId) {
        self.messages.send(Some(result(id, Value::Null))).await.ok();
    }

    pub async fn end(&self, why: String) {
        self.ending.get_or_init(|| why);
        self.messages.send(None).await.ok();
    }

    fn decode(&self, text: &str) -> Option<ServerJsonRpcMessage> {
        let members: Members<'_> = serde_json::from_str(text).ok()?;
        if let Some(raw) = members.get("result").filter(|_| self.is_established.load(Relaxed)) {
            return Some(result(
                serde_json::from_str(members.get("id")?.get()).ok()?,
                raw.get().into(),
            ));
        }
        let message = serde_json::from_value(Json::parse(text).ok()?.part().approximate()).ok()?;
        if let JsonRpcMessage::Response(response) = &message
            && let ServerResult::InitializeResult(agreed) = &response.result
            && agreed.protocol_version.has_initialize()
        {
            self.agreed_version.get_or_init(|| agreed.protocol_version.to_string());
        }
        Some(message)
    }

    /// What the server has said is left out, since it may hold a secret.
    pub fn warn(&self, notice: Notice) {
        let what = match notice {
            Notice::Noise => "has printed something that is no MCP message, which is ignored",
            // Many servers say so as they start.
            Notice::ChangedTools if self.largest_result.load(Relaxed) == 0 => return,
            Notice::ChangedTools => {
                "has changed its tools; a run keeps the list that it began with"
            }
            Notice::Request => "has asked for sampling, elicitation or roots, which is refused",
        };
        if !self.has_warned[notice as usize].swap(true, Relaxed) {
            tracing::warn!("the server `{}` {what}", self.server);
        }
    }
}

fn result(id: RequestId, result: Value) -> ServerJsonRpcMessage {
    JsonRpcMessage::response(ServerResult::CustomResult(CustomResult(result)), id)
}
