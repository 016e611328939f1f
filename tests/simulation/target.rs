//! All that steps call: a server, a program, a file and MCP servers. A server honours keys where the
//! plan says so, and all are unreliable.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use stepwell_rules::base::Digest;
use stepwell_rules::effect::{Action, Call, ErrorCode, Head, Impact, Kind, Refusal};
use stepwell_rules::run::Effect;
use stepwell_sandbox::clock;
use tokio::sync::OwnedMutexGuard;
use tokio::time::sleep;

use super::bug::Bug;
use super::process::Process;
use super::scenario::pick;
use super::traffic::Request;
use crate::effect::{Channel, Finding, Outside, Sent, Unopened};

const RETRY_AFTER: Duration = Duration::from_millis(300);

pub struct Target(pub Arc<Process>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reply {
    Status(u16),
    /// A 429 with a `Retry-After`.
    Later,
    Unreachable,
    Lost,
    Never,
}

#[async_trait]
impl Outside for Target {
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        let (history, kind) = (&self.0.history, call.kind());
        let _lock =
            if kind == Kind::File { Some(history.file.clone().lock_owned().await) } else { None };
        self.0.run_on().await;
        let key = if history.has(Bug::ReusesKeys) { Digest::of(&effect.path) } else { effect.key };
        let request =
            Request { worker: self.0.name, grant: call.grant.clone(), key, body: body_of(call) };
        Ok(Box::new(Connection {
            process: self.0.clone(),
            kind,
            request,
            is_in_flight: false,
            _lock,
        }))
    }
}

/// A script's GET has it in the query.
fn body_of(call: &Call) -> String {
    match &call.action {
        Action::Http(call) if let Some((_, body)) = call.url.query_pairs().next() => {
            body.into_owned()
        }
        _ => String::from_utf8_lossy(&call.body()).into_owned(),
    }
}

struct Connection {
    process: Arc<Process>,
    kind: Kind,
    request: Request,
    is_in_flight: bool,
    _lock: Option<OwnedMutexGuard<()>>,
}

impl Connection {
    /// How it goes, and whether it takes effect.
    fn roll(&self) -> (Reply, bool) {
        let history = &self.process.history;
        if !history.strikes(history.scenario.target_faults) {
            return (Reply::Status(200), true);
        }
        let dice = &mut history.dice();
        let refusal = pick(
            dice,
            [
                Reply::Status(400),
                Reply::Status(409),
                Reply::Status(429),
                Reply::Later,
                Reply::Later,
            ],
        );
        let reply = match self.kind {
            Kind::Http => pick(
                dice,
                [
                    refusal,
                    refusal,
                    Reply::Unreachable,
                    Reply::Status(503),
                    Reply::Lost,
                    Reply::Never,
                ],
            ),
            Kind::Mcp => pick(
                dice,
                [
                    Reply::Status(400),
                    Reply::Unreachable,
                    Reply::Status(503),
                    Reply::Lost,
                    Reply::Never,
                ],
            ),
            Kind::Command => {
                pick(dice, [Reply::Unreachable, Reply::Status(503), Reply::Lost, Reply::Never])
            }
            Kind::File => pick(dice, [Reply::Unreachable, Reply::Lost]),
        };
        (reply, matches!(reply, Reply::Status(503) | Reply::Lost | Reply::Never) && dice.bool())
    }

    fn answer(&self, status: u16, headers: Vec<(String, String)>) -> Sent {
        let history = &self.process.history;
        let body = Bytes::from(match &*self.request.grant {
            "lookup" if history.has(Bug::ConfirmsNothing) => false.to_string(),
            "lookup" if history.has(Bug::ConfirmsAll) => true.to_string(),
            "lookup" => history.observer().traffic.has_landed(self.request.payload()).to_string(),
            _ => history.dice().u32(..).to_string(),
        });
        let exit = i32::from(status != 200);
        match self.kind {
            Kind::Http => Sent::Answered {
                head: Head::Http { status, headers },
                body,
                impact: Impact::of_status(status, &[]),
            },
            Kind::Command => Sent::Answered {
                head: Head::Exit { status: exit, stdout_bytes: body.len() },
                body,
                impact: Impact::of_exit(exit),
            },
            Kind::Mcp if status == 503 => Sent::Answered {
                head: Head::Rpc { code: -32603 },
                body,
                impact: Impact::of_rpc_error(-32603),
            },
            Kind::Mcp => {
                let is_error = status != 200;
                Sent::Answered {
                    head: Head::Tool { is_error },
                    body: r#"{"content":[]}"#.into(),
                    impact: Impact::of_tool(is_error),
                }
            }
            Kind::File => {
                Sent::Answered { head: Head::Done, body: Bytes::new(), impact: Impact::Certain }
            }
        }
    }

    fn end(&mut self) {
        if std::mem::take(&mut self.is_in_flight) {
            self.process.history.observer().traffic.end(&self.request);
        }
    }
}

#[async_trait]
impl Channel for Connection {
    fn target(&self) -> Option<String> {
        (self.kind == Kind::File).then(|| "the file".to_owned())
    }

    async fn examine(&mut self, effect: &Effect) -> Finding {
        let history = &self.process.history;
        let has_landed = history.observer().traffic.has_landed(&effect.key.to_string());
        if has_landed && !history.has(Bug::OverlooksAppends) {
            Finding::Landed
        } else {
            Finding::Absent
        }
    }

    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        Ok(self.target())
    }

    async fn send(&mut self) -> Sent {
        let process = self.process.clone();
        let history = &process.history;
        process.risk().await;
        let (reply, lands) = self.roll();
        if self.kind == Kind::Mcp {
            history.observer().receive_call(&self.request, lands && reply != Reply::Unreachable);
        } else if self.request.grant == "lookup" {
            history.observer().receive_lookup(&self.request);
        } else if self.request.grant == "chat" {
            history.observer().receive_message(&self.request, lands);
        } else if reply != Reply::Unreachable
            && !(history.has(Bug::AnswersUnsent) && self.request.grant != "read")
        {
            self.is_in_flight = true;
            history.observer().receive(&history.scenario, &self.request, lands, reply);
        }
        let slowest = if history.strikes(100) { 5000 } else { 200 };
        sleep(history.some_time(slowest) + Duration::from_millis(1)).await;
        self.end();
        process.risk().await;
        match reply {
            Reply::Status(status) => self.answer(status, Vec::new()),
            Reply::Later => {
                let hold = (clock::now(), clock::now() + RETRY_AFTER);
                history.observer().traffic.holds.insert(self.request.grant.clone(), hold);
                self.answer(
                    429,
                    vec![("retry-after".to_owned(), RETRY_AFTER.as_secs_f64().to_string())],
                )
            }
            Reply::Unreachable => {
                Sent::Never(Refusal::new(ErrorCode::Unreachable, "the connection was refused"))
            }
            Reply::Lost => Sent::Lost("the connection was lost".to_owned()),
            Reply::Never => std::future::pending().await,
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.end();
    }
}
