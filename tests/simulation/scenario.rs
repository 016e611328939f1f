//! A random plan, its runs, and how rough a time they get.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use crate::base::{Digest, Json, Timestamp};
use crate::plan::{Catalogue, Draft, Given, Plan, Source};
use crate::run::{Act, RunId, Standing};
use crate::store::{NewRun, Store};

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

impl Scenario {
    pub fn roll(dice: &mut Rng, actor: &Arc<Catalogue>) -> Self {
        let steps: String = (0..dice.usize(1..=4)).map(|number| step(dice, number)).collect();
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

    pub async fn create_runs(&self, store: &dyn Store) {
        let act = Act {
            at: Timestamp::now(),
            actor: String::new(),
            action: "run".to_owned(),
            reason: None,
        };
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
    let calls: Vec<_> = (0..dice.usize(..=3))
        .map(|_| pick(dice, ["ask", "ask", "keyed", "keyed", "safe", "read"]))
        .collect();
    let needs: Vec<_> =
        (0..number).filter(|_| dice.bool()).map(|earlier| format!("s{earlier}")).collect();
    let (lane, requires, approve) =
        (pick(dice, LANES), pick(dice, ["[]", "[]", "['look']"]), dice.u8(..8) == 0);
    let (rounds, on_error, listens) =
        (dice.u32(1..=4), pick(dice, ["retry", "ignore", "repeat"]), dice.u8(..3) == 0);
    let (wait_ms, lease_ms) = (pick(dice, [0, 0, 100, 1500]), pick(dice, [0, 0, 0, 800]));
    format!(
        "[[steps]]
id = 's{number}'
uses = 'actor.act'
with = {{ rounds = {rounds}, calls = {calls:?}, on_error = '{on_error}', listens = {listens}, wait_ms = {wait_ms}, lease_ms = {lease_ms} }}
grants = ['ask', 'keyed', 'safe', 'read']
needs = {needs:?}
lane = '{lane}'
requires = {requires}
approve = {approve}
"
    )
}

pub fn pick<T, const N: usize>(dice: &mut Rng, choices: [T; N]) -> T {
    dice.choice(choices).unwrap()
}
