//! A random plan, its runs, and how rough a time they get.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::{Catalogue, Draft, Given, Plan};
use stepwell_rules::run::{RunId, Standing, Verb};
use stepwell_rules::syntax::Source;

use crate::Stepwell;
use crate::store::NewRun;

pub const LANES: [&str; 2] = ["left", "right"];

const PREAMBLE: &str = "
plugins.actor = 'actor.wasm'
defaults = { timeout = '3s', backoff = '20ms', retries = 2 }
grants.ask = { http = 'http://target.test/ask', methods = ['POST'] }
grants.keyed = { http = 'http://target.test/keyed', methods = ['POST'], repeat = 'keyed', key-lifetime = '6s' }
grants.safe = { http = 'http://target.test/safe', methods = ['POST'], repeat = 'safe' }
grants.read = { http = 'http://target.test/read' }
checks.look = { uses = 'actor.act', grants = ['read'], with = { rounds = 1, calls = ['read'], on_error = 'retry', listens = false, wait_ms = 0, lease_ms = 0 } }
";

pub struct Scenario {
    pub text: String,
    pub plan: Arc<Plan>,
    pub runs: Vec<RunId>,
    /// Chances in a thousand, for each send and for each commit of a worker.
    pub target_faults: u32,
    pub worker_faults: u32,
}

pub struct Sender {
    pub path: String,
    pub lane: String,
    pub needs_approval: bool,
    /// Its tool and `once` value.
    pub once: Option<String>,
}

impl Scenario {
    pub fn roll(dice: &mut Rng, actor: &Arc<Catalogue>) -> Self {
        let mut steps: String = (0..dice.usize(1..=4)).map(|number| step(dice, number)).collect();
        steps.extend(["t0", "t1"].map(|name| tool(dice, name)));
        let text = format!("{PREAMBLE}{steps}");
        let source = Source { path: "plan.toml".into(), folder: "/".into(), text: text.clone() };
        let draft = Draft::parse(source, Given { vars: &[], amended: None }).unwrap();
        Self {
            plan: draft.link(BTreeMap::from([("actor".to_owned(), actor.clone())])).unwrap().plan,
            runs: (0..dice.usize(1..=3))
                .map(|_| RunId(uuid::Uuid::from_u128(dice.u128(..))))
                .collect(),
            target_faults: pick(dice, [0, 50, 200, 500]),
            worker_faults: pick(dice, [0, 10, 40, 120]),
            text: steps,
        }
    }

    /// Who sends the requests of a path: a step or a call, itself or through a check.
    pub fn sender(&self, path: &str) -> Sender {
        let path = path.split("/check.").next().unwrap();
        let (id, call) = path.split_once('/').map_or((path, None), |(id, call)| (id, Some(call)));
        let mut step = self.plan.steps.iter().find(|step| step.id == id).unwrap();
        let mut once = None;
        if let Some(call) = call {
            let numbers: Vec<usize> = call.split('.').map(|n| n.parse().unwrap()).collect();
            let tool = &self.plan.tools[&step.task.tools[numbers[1]]];
            step = &tool.step;
            once = tool.once.as_ref().map(|_| format!("{} {}", step.id, numbers[0] % 2));
        }
        Sender {
            path: path.to_owned(),
            lane: step.lane.clone(),
            needs_approval: step.approve,
            once,
        }
    }

    pub async fn create_runs(&self, stepwell: &Stepwell) {
        let (store, act) = (&stepwell.store, stepwell.act(Verb::Run, ""));
        let new = |&id: &RunId| {
            let (seed, standing) = (Digest::of(id.to_string()), Standing::queued(None, act.at));
            NewRun { id, name: None, input: Json::null(), seed, standing, act: act.clone() }
        };
        store
            .create(self.plan.clone(), Vec::new(), self.runs.iter().map(new).collect())
            .await
            .unwrap();
    }
}

fn step(dice: &mut Rng, number: usize) -> String {
    let needs: Vec<_> =
        (0..number).filter(|_| dice.bool()).map(|earlier| format!("s{earlier}")).collect();
    let tools = pick(dice, ["[]", "[]", "[]", "[]", "['t0']", "['t1', 't0']"]);
    let (rounds, listens) = (dice.u32(1..=4), dice.u8(..3) == 0);
    let part = part(dice, rounds, listens);
    format!("[[steps]]\nid = 's{number}'\nneeds = {needs:?}\ntools = {tools}\n{part}")
}

fn tool(dice: &mut Rng, name: &str) -> String {
    let (once, rounds) = (pick(dice, ["", "once = '${call.n}'\n"]), dice.u32(1..=2));
    format!("[tools.{name}]\n{once}{}", part(dice, rounds, false))
}

/// The keys that steps and tools share.
fn part(dice: &mut Rng, rounds: u32, listens: bool) -> String {
    let calls: Vec<_> = (0..dice.usize(..=3))
        .map(|_| pick(dice, ["ask", "ask", "keyed", "keyed", "safe", "read"]))
        .collect();
    let (lane, requires, approve) =
        (pick(dice, LANES), pick(dice, ["[]", "[]", "['look']"]), dice.u8(..8) == 0);
    let on_error = pick(dice, ["retry", "ignore", "repeat"]);
    let (wait_ms, lease_ms) = (pick(dice, [0, 0, 100, 1500]), pick(dice, [0, 0, 0, 800]));
    format!(
        "uses = 'actor.act'
with = {{ rounds = {rounds}, calls = {calls:?}, on_error = '{on_error}', listens = {listens}, wait_ms = {wait_ms}, lease_ms = {lease_ms} }}
grants = ['ask', 'keyed', 'safe', 'read']
lane = '{lane}'
requires = {requires}
approve = {approve}
"
    )
}

pub fn pick<T, const N: usize>(dice: &mut Rng, choices: [T; N]) -> T {
    dice.choice(choices).unwrap()
}
