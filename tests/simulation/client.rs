//! A client of the gateway. It makes the same few calls one after the other, cancels some, often
//! misses an answer, and asks again until it has heard one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::{Draft, Given, ToolList};
use stepwell_rules::run::{Awaited, EffectStatus, Resolution, RunId, Status};
use stepwell_rules::syntax::Source;
use tokio::time::sleep;

use super::History;
use super::bug::{Bug, Promise};
use super::observer::Observer;
use super::scenario::pick;

use super::traffic::Request;
use crate::operator::CallKey;
use crate::{LoadedPlan, ResumeOptions};

const PLAN: &str = "
    defaults = { timeout = '3s', backoff = '20ms', retries = 2 }
    servers.ask = { command = ['simulated'], timeout = '1s', start-timeout = '1s', approve = ['held'] }
    servers.keyed = { command = ['simulated'], timeout = '1s', start-timeout = '1s', repeat = 'keyed' }
";

const CALLS: u32 = 6;
const MOST_TRIES: u32 = 300;

/// What the servers have received.
#[derive(Default)]
pub struct Served {
    /// The keys that have taken effect, with the number of the client's call at that time.
    landed: Vec<(u32, Digest)>,
    current: u32,
}

impl Observer {
    pub fn receive_call(&mut self, Request { grant, key, .. }: &Request, lands: bool) {
        let call = self.served.current;
        self.note("tool calls", format_args!("{grant} gets call {call}, lands: {lands}"));
        if lands && !(grant == "keyed" && self.served.has_landed(*key)) {
            self.served.landed.push((call, *key));
        }
    }
}

impl Served {
    fn has_landed(&self, key: Digest) -> bool {
        self.landed.iter().any(|(_, landed)| *landed == key)
    }
}

pub fn tools() -> ToolList {
    ToolList(["free", "held"].map(|name| (name.to_owned(), json!({ "name": name }).into())).into())
}

pub struct Client {
    history: Arc<History>,
    plan: LoadedPlan,
}

impl Client {
    pub fn new(history: Arc<History>) -> Self {
        let source =
            Source { path: "gateway.toml".into(), folder: "/".into(), text: PLAN.to_owned() };
        let catalogue = Arc::new(tools().catalogue(Digest::of(tools().to_bytes())));
        let catalogues =
            BTreeMap::from(["ask", "keyed"].map(|name| (name.to_owned(), catalogue.clone())));
        let checked = Draft::parse(source, Given::default()).unwrap().link(catalogues).unwrap();
        Self { history, plan: LoadedPlan { checked, plugins: Vec::new(), warnings: Vec::new() } }
    }

    pub async fn work(self) -> Result<()> {
        let tool = pick(&mut self.history.dice(), ["ask.free", "ask.held", "keyed.free"]);
        for call in 0..CALLS {
            self.history.observer().served.current = call;
            let status = self.call(tool, call).await?;
            // What a frozen worker sends late must not count for the next call.
            while self.history.observer().may_have_zombie() {
                sleep(Duration::from_millis(100)).await;
            }
            let mut observer = self.history.observer();
            let times = observer.served.landed.iter().filter(|(own, _)| *own == call).count();
            observer.note("calls", format_args!("call {call} of {tool} is {status}"));
            observer.expect(
                Promise::CallOnce,
                times <= 1,
                format_args!("call {call} took effect {times} times"),
            );
            observer.expect(
                Promise::CallIsMade,
                times > 0 || status != Status::Done,
                format_args!("call {call} is done, and took no effect"),
            );
        }
        Ok(())
    }

    /// Gives the end that it has heard.
    async fn call(&self, tool: &str, number: u32) -> Result<Status> {
        let (history, stepwell, input) =
            (&self.history, &self.history.stepwell, Json::empty_object());
        let calling = Arc::new(self.plan.plan().calling(tool).unwrap());
        let own_key = (history.dice().u8(..4) == 0).then(|| number.to_string());
        let key = CallKey::new(&calling, &input, "client", own_key.as_deref());
        for _ in 0..MOST_TRIES {
            let known_by = (!history.has(Bug::ForgetsCalls)).then_some(key);
            let id = stepwell.start_call(&self.plan, &calling, &input, known_by, None).await?.id;
            sleep(history.some_time(2000)).await;
            if history.strikes(150) {
                stepwell.withdraw_call(id).await?;
                continue;
            }
            let status = self.attend_to(id).await?;
            if status.has_ended() && !history.strikes(400) {
                if !history.has(Bug::KeepsCalls) {
                    stepwell.end_call(key, id).await?;
                }
                return Ok(status);
            }
            sleep(Duration::from_millis(100)).await;
        }
        bail!("call {number} is stuck")
    }

    /// Does what an operator would, who looks at the server and tells the truth.
    async fn attend_to(&self, id: RunId) -> Result<Status> {
        let stepwell = &self.history.stepwell;
        let report = stepwell.report(id, false).await?;
        if report.summary.waits_for == Some(Awaited::Approval) {
            stepwell.decide(id, "ask.held", "", true).await?.ok();
        }
        if report.summary.status == Status::Blocked && !self.history.observer().may_have_zombie() {
            for effect in
                report.effects.iter().filter(|effect| effect.status == EffectStatus::InDoubt)
            {
                let has_landed = self.history.observer().served.has_landed(effect.key);
                let truth = if has_landed {
                    Resolution::Done { status: None, body: Default::default() }
                } else {
                    Resolution::Resend
                };
                stepwell.resolve(id, &effect.key.to_string(), truth).await?.ok();
            }
            stepwell.resume_with(id, &ResumeOptions::default(), None).await?.ok();
        }
        Ok(report.summary.status)
    }
}
