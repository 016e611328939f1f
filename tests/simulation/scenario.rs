//! A random plan, its runs, and how rough a time they get.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::plan::{Catalogue, Draft, Given, Plan};
use stepwell_rules::run::{Change, Leases, RunId, Standing, Verb};
use stepwell_rules::syntax::Source;

use super::bug::Bug;
use crate::Stepwell;
use crate::schedule::{Overlap, Terms, Timing};
use crate::store::{Commit, FIRST_EPOCH, Guard, NewRun};

/// Operators pause these and limit them.
pub const LANES: [&str; 2] = ["left", "right"];
/// This one has room for one round, all the time.
pub const NARROW_LANE: &str = "narrow";

const PREAMBLE: &str = "
plugins = { actor = 'actor.wasm', script = 'actor.ts' }
defaults = { timeout = '3s', backoff = '20ms', retries = 2 }
grants.lookup = { http = 'http://target.test/lookup' }
grants.chat = { http = 'http://target.test/chat', methods = ['POST'] }
grants.safe = { http = 'http://target.test/safe', methods = ['POST'], repeat = 'safe' }
grants.read = { http = 'http://target.test/read' }
grants.file = { dir = '/simulated', write = true }
grants.command = { command = ['simulated'], repeat = 'ask' }
checks.look = { uses = 'actor.act', grants = ['read'], with = { rounds = 1, calls = ['read'], on_error = 'retry', listens = false, wait_ms = 0, lease_ms = 0 } }
";
const GRANTS: &str = "grants = ['ask', 'keyed', 'safe', 'read', 'file', 'command']";
pub const HOLD: &str = ", approve = true, approve-within = '1h'";
pub const HOLD_BRIEFLY: &str = ", approve = true, approve-within = '2s'";
const NOTIFY: &str = "[[notify]]
on = ['blocked', 'failed', 'approval', 'done']
uses = 'script.tell'
grants = ['chat']
with = '${event}'
";
/// The plan of the schedule.
const IDLE: &str = "steps = [{ id = 'idle', uses = 'actor.act', when = false }]";

pub struct Scenario {
    pub text: String,
    pub plan: Arc<Plan>,
    /// The same, unless a bug has altered it.
    engines_plan: Arc<Plan>,
    schedule: Option<(Arc<Plan>, Overlap)>,
    pub runs: Vec<RunId>,
    /// Set if the plan has a `[[notify]]`.
    pub telling: Option<Telling>,
    /// Chances in a thousand, for each send and for each commit of a worker.
    pub target_faults: u32,
    pub worker_faults: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Telling {
    OneByOne,
    InGroups,
}

/// Who sends a request, itself or through a check.
pub struct Sender {
    pub path: String,
    pub lane: String,
    pub needs_approval: bool,
    pub needs_checks: bool,
    pub has_confirm: bool,
    /// Its `once` value with its name, and how long that lasts.
    pub once: Option<(String, Option<Duration>)>,
    /// The item that it is, or works for.
    pub item: Option<Item>,
}

pub struct Item {
    pub of: String,
    pub index: usize,
    pub parallel: usize,
    /// Whether one that has stopped may come back beside the one that has taken its place.
    pub may_return: bool,
    pub keeps_going: bool,
    /// Whether the sender is a check or a call of the item, which may outlast its stop or its skip.
    pub is_child: bool,
}

impl Scenario {
    pub fn roll(
        dice: &mut Rng,
        plugins: &BTreeMap<String, Arc<Catalogue>>,
        bug: Option<Bug>,
    ) -> Self {
        let rate = pick(dice, ["", ", rate = '2/300ms'", ", rate = '1/s'"]);
        let [hold_ask, hold_keyed] =
            [(); 2].map(|()| pick(dice, ["", "", "", "", "", "", HOLD, HOLD_BRIEFLY]));
        let mut text = format!(
            "grants.ask = {{ http = 'http://target.test/ask', methods = ['POST'], repeat = 'ask', retry-after-limit = '2s'{rate}{hold_ask} }}\n\
             grants.keyed = {{ http = 'http://target.test/keyed', methods = ['POST'], repeat = 'keyed', key-lifetime = '6s', retry-after-limit = '2s'{hold_keyed} }}\n"
        );
        text.extend((0..dice.usize(1..=3)).map(|number| step(dice, number)));
        text.extend(["t0", "t1"].map(|name| tool(dice, name)));
        let telling = pick(dice, [None, None, Some(Telling::OneByOne), Some(Telling::InGroups)]);
        text.extend(telling.map(|_| NOTIFY));
        text.extend((telling == Some(Telling::InGroups)).then_some("group = '700ms'\n"));
        let link = |text: &str, bug: Option<Bug>| {
            let rewrites = bug.into_iter().flat_map(Bug::in_plan);
            let text = rewrites
                .fold(format!("{PREAMBLE}{text}"), |text, (old, new)| text.replace(old, new));
            let draft = Draft::parse(
                Source { path: "plan.toml".into(), folder: "/".into(), text },
                Given::default(),
            );
            draft.unwrap().link(plugins.clone()).unwrap().plan
        };
        let overlap = pick(dice, [Overlap::Skip, Overlap::Queue, Overlap::Allow]);
        Self {
            plan: link(&text, None),
            engines_plan: link(&text, bug),
            schedule: (dice.u8(..4) == 0).then(|| (link(IDLE, None), overlap)),
            runs: (0..dice.usize(1..=3))
                .map(|_| RunId(uuid::Uuid::from_u128(dice.u128(..))))
                .collect(),
            telling,
            target_faults: pick(dice, [0, 50, 200, 500]),
            worker_faults: pick(dice, [0, 10, 40, 120]),
            text,
        }
    }

    /// Works out from the plan who is at a path.
    pub fn sender(&self, path: &str) -> Sender {
        let is_child = path.split('/').nth(2).is_some_and(|part| part != "undo");
        let path = path.split("/check.").next().unwrap();
        let mut parts = path.split('/');
        let id = parts.next().unwrap();
        let mut step = self.plan.steps.iter().find(|step| step.id == id).unwrap();
        let numbers = |part: &str| {
            part.split('.').map(|number| number.parse().unwrap()).collect::<Vec<usize>>()
        };
        let item = step.each.as_ref().map(|each| Item {
            of: id.to_owned(),
            index: numbers(parts.next().unwrap())[0],
            parallel: each.parallel as usize,
            keeps_going: each.keep_going,
            is_child,
            may_return: each.keep_going && (step.once.is_some() || !step.task.tools.is_empty()),
        });
        // Items are the numbers from 0 on, and calls have the parity of their round.
        let mut value = item.as_ref().filter(|_| step.once.is_some()).map(|item| item.index);
        match parts.next() {
            Some("undo") => {
                let (path, lane) = (path.to_owned(), step.undo.as_ref().unwrap().lane.clone());
                return Sender {
                    path,
                    lane,
                    needs_approval: false,
                    needs_checks: false,
                    has_confirm: false,
                    once: None,
                    item: None,
                };
            }
            Some(call) => {
                let tool = &self.plan.tools[&step.task.tools[numbers(call)[1]]];
                (step, value) = (&tool.step, tool.once.as_ref().map(|_| numbers(call)[0] % 2));
            }
            None => {}
        }
        Sender {
            path: path.to_owned(),
            lane: step.lane.clone(),
            needs_approval: step.approve,
            needs_checks: !step.requires.is_empty(),
            has_confirm: step.confirm.is_some(),
            once: value.map(|value| (format!("{} {value}", step.id), step.once_for)),
            item,
        }
    }

    /// Whether the path is that of a step or an item for which the plan has an undo.
    pub fn has_undo(&self, path: &str) -> bool {
        let depth = path.matches('/').count();
        let mut own =
            self.plan.steps.iter().filter(|step| path.split('/').next() == Some(&step.id));
        own.any(|step| step.undo.is_some() && depth == usize::from(step.each.is_some()))
    }

    pub async fn set_up(&self, stepwell: &Stepwell, bug: Option<Bug>) -> Result<()> {
        let (store, act) = (&stepwell.store, stepwell.act(Verb::Run, ""));
        let new = |&id: &RunId| {
            let (seed, standing) = (Digest::of(id.to_string()), Standing::queued(None, act.at));
            NewRun {
                traceparent: None,
                id,
                name: None,
                input: Json::null(),
                labels: BTreeMap::new(),
                seed,
                standing,
                act: act.clone(),
            }
        };
        store
            .create(self.engines_plan.clone(), Vec::new(), self.runs.iter().map(new).collect())
            .await?;
        stepwell.limit_lane(NARROW_LANE, Some(1)).await?;
        for &run in self.runs.iter().filter(|_| bug == Some(Bug::WaivesLeases)) {
            let mut leases = Leases::default();
            leases.waive(Timestamp::LAST);
            store
                .commit(Commit::new(run, Guard::Epoch(FIRST_EPOCH), vec![Change::Leases(leases)]))
                .await?;
        }
        let Some((plan, overlap)) = self.schedule.clone() else { return Ok(()) };
        let (second, input, (plan_name, labels)) =
            (Duration::from_secs(1), "null".to_owned(), Default::default());
        let terms = Terms {
            timing: Timing::Every(second),
            overlap,
            catch_up: second,
            plan_name,
            input,
            labels,
            seed: Digest::of(""),
        };
        store
            .set_schedule("ticking".to_owned(), (plan, Vec::new()), terms, act.at + second, act)
            .await
            .map(drop)
    }
}

fn step(dice: &mut Rng, number: usize) -> String {
    let needs: Vec<_> =
        (0..number).filter(|_| dice.bool()).map(|earlier| format!("s{earlier}")).collect();
    let tools = pick(dice, ["[]", "[]", "[]", "[]", "['t0']", "['t1', 't0']"]);
    let (each, optional) =
        (if dice.u8(..3) == 0 { each(dice) } else { String::new() }, dice.u8(..5) == 0);
    let (rounds, listens) = (dice.u32(1..=if each.is_empty() { 4 } else { 2 }), dice.u8(..3) == 0);
    let undo = match dice.bool() {
        true => format!(
            "undo = {{ uses = 'actor.act', {GRANTS}, with = {} }}\n",
            with(dice, 1, false, 0)
        ),
        false => String::new(),
    };
    let part = part(dice, rounds, listens, tools == "[]");
    format!(
        "[[steps]]\nid = 's{number}'\nneeds = {needs:?}\ntools = {tools}\noptional = {optional}\n{undo}{each}{part}"
    )
}

fn each(dice: &mut Rng) -> String {
    let (items, parallel, keep_going) =
        (Vec::from_iter(0..dice.u8(..5)), dice.u8(1..=2), dice.bool());
    let once = pick(dice, ["", "once = '${item}'\n", "once = '${item}'\nonce-for = '1s'\n"]);
    format!("each = {items:?}\nparallel = {parallel}\nkeep-going = {keep_going}\n{once}")
}

fn tool(dice: &mut Rng, name: &str) -> String {
    let (once, rounds) = (pick(dice, ["", "once = '${call.n}'\n"]), dice.u32(1..=2));
    format!("[tools.{name}]\n{once}{}", part(dice, rounds, false, true))
}

/// The keys that steps and tools share.
fn part(dice: &mut Rng, rounds: u32, listens: bool, has_no_tools: bool) -> String {
    let (lane, requires) =
        (pick(dice, [LANES[0], LANES[1], NARROW_LANE]), pick(dice, ["[]", "[]", "['look']"]));
    let (approve, lease_ms) = (dice.u8(..8) == 0, pick(dice, [0, 0, 0, 800]));
    let with = with(dice, rounds, listens, lease_ms);
    let confirm = pick(dice, [None, None, Some("0s"), Some("300ms")]).map_or(String::new(), |after| {
        format!(
            "confirm = {{ uses = 'script.look', grants = ['lookup'], after = '{after}', with.key = '${{effect.key}}' }}\n"
        )
    });
    let plugin = if has_no_tools && lease_ms == 0 && dice.bool() { "script" } else { "actor" };
    format!(
        "uses = '{plugin}.act'\nwith = {with}\n{GRANTS}\nlane = '{lane}'\nrequires = {requires}\napprove = {approve}\n{confirm}"
    )
}

fn with(dice: &mut Rng, rounds: u32, listens: bool, lease_ms: u32) -> String {
    let grants = ["ask", "ask", "keyed", "keyed", "safe", "read", "file", "command"];
    let calls: Vec<_> = (0..dice.usize(..=3)).map(|_| pick(dice, grants)).collect();
    let (on_error, wait_ms) =
        (pick(dice, ["retry", "ignore", "repeat"]), pick(dice, [0, 0, 100, 1500]));
    format!(
        "{{ rounds = {rounds}, calls = {calls:?}, on_error = '{on_error}', listens = {listens}, wait_ms = {wait_ms}, lease_ms = {lease_ms} }}"
    )
}

pub fn pick<T, const N: usize>(dice: &mut Rng, choices: [T; N]) -> T {
    dice.choice(choices).unwrap()
}
