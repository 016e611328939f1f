//! The server that steps call. It honours keys where the plan says so, and is otherwise unreliable.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use stepwell_rules::effect::{Call, ErrorCode, Head, Impact, Refusal};
use stepwell_rules::run::Effect;
use tokio::time::sleep;

use super::observer::Request;
use super::process::Process;
use super::scenario::pick;
use crate::effect::{Channel, Outside, Sent, Unopened};

pub struct Target(pub Arc<Process>);

#[derive(Clone, Copy, Debug)]
enum Reply {
    Status(u16),
    Unreachable,
    Lost,
    Never,
}

#[async_trait]
impl Outside for Target {
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        self.0.run_on().await;
        let body = String::from_utf8_lossy(&call.body()).into_owned();
        Ok(Box::new(Connection {
            process: self.0.clone(),
            request: Request { grant: call.grant.clone(), key: effect.key, body },
        }))
    }
}

struct Connection {
    process: Arc<Process>,
    request: Request,
}

#[async_trait]
impl Channel for Connection {
    async fn send(&mut self) -> Sent {
        let (process, history) = (&self.process, &self.process.history);
        process.risk().await;
        let (reply, lands) = match history.strikes(history.scenario.target_faults) {
            false => (Reply::Status(200), true),
            true => {
                let dice = &mut history.dice();
                let refusal = Reply::Status(pick(dice, [400, 409, 429]));
                let reply = pick(
                    dice,
                    [refusal, Reply::Unreachable, Reply::Status(503), Reply::Lost, Reply::Never],
                );
                (
                    reply,
                    matches!(reply, Reply::Status(503) | Reply::Lost | Reply::Never) && dice.bool(),
                )
            }
        };
        if !matches!(reply, Reply::Unreachable) {
            history.observer().receive(
                &history.scenario,
                &self.request,
                lands,
                format_args!("from {}: {reply:?}", process.name),
            );
        }
        let slowest = if history.strikes(100) { 5000 } else { 200 };
        sleep(history.some_time(slowest) + Duration::from_millis(1)).await;
        process.risk().await;
        match reply {
            Reply::Status(status) => {
                let body = Bytes::from(history.dice().u32(..).to_string());
                Sent::Answered {
                    head: Head::Http { status, headers: Vec::new() },
                    body,
                    impact: Impact::of_status(status, &[]),
                }
            }
            Reply::Unreachable => {
                Sent::Never(Refusal::new(ErrorCode::Unreachable, "the connection was refused"))
            }
            Reply::Lost => Sent::Lost("the connection was lost".to_owned()),
            Reply::Never => std::future::pending().await,
        }
    }
}
