//! Judges what the target receives.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use stepwell_rules::base::{Digest, Timestamp};
use stepwell_sandbox::clock;

use super::bug::Promise;
use super::observer::{Dossier, Observer};
use super::scenario::{NARROW_LANE, Scenario, Sender};

/// What the commits between a rule's test and the send may take.
const COMMITS: Duration = Duration::from_millis(5);
/// The longest that a worker waits before it offers the store an answer again.
const COMMIT_RETRY: Duration = Duration::from_secs(4);

/// As it goes over the wire. The body is `RUN PATH ROUND INDEX|LEASE|…`, and starts with its label.
pub struct Request {
    pub worker: &'static str,
    pub grant: String,
    pub key: Digest,
    pub body: String,
}

impl Request {
    pub fn label(&self) -> &str {
        self.body.split('|').next().unwrap()
    }

    /// The run and the path.
    pub fn origin(&self) -> (&str, &str) {
        self.label().split(' ').next().zip(self.label().split(' ').nth(1)).unwrap()
    }

    /// What follows the label and the lease.
    pub fn payload(&self) -> &str {
        self.body.splitn(3, '|').last().unwrap()
    }

    fn is_write(&self) -> bool {
        !matches!(&*self.grant, "read" | "safe")
    }
}

#[derive(Default)]
pub struct Traffic {
    /// The first body that each key has carried.
    bodies: BTreeMap<String, String>,
    /// By label, the key of each request that took effect.
    pub landed: BTreeMap<String, Vec<String>>,
    /// By `once` value, the sender and the time of each write that took effect, by its key.
    once: BTreeMap<String, BTreeMap<String, (String, Timestamp)>>,
    /// The worker, the run and the path of each request that is not answered yet.
    in_flight: Vec<(&'static str, String, String)>,
    /// By run, when a commit of it last failed.
    failed_commits: BTreeMap<String, Timestamp>,
    /// The run and the path of each request so far.
    pub senders: BTreeSet<(String, String)>,
    starts: BTreeMap<String, Vec<Timestamp>>,
    /// By grant, when it was last answered with a `Retry-After`, and the time that this named.
    pub holds: BTreeMap<String, (Timestamp, Timestamp)>,
}

impl Traffic {
    pub fn has_landed(&self, key: &str) -> bool {
        self.landed.values().flatten().any(|landed| landed == key)
    }

    /// A round whose commit has failed holds on to its answer, and heeds no pause of its lane. So its
    /// worker may lose the run meanwhile, and then none of that run's requests count for a limit.
    pub fn commit_fails(&mut self, run: &str) {
        self.in_flight.retain(|(_, own, _)| own != run);
        self.failed_commits.insert(run.to_owned(), clock::now());
    }

    fn awaits_commit(&self, run: &str) -> bool {
        self.failed_commits.get(run).is_some_and(|&at| clock::now() <= at + COMMIT_RETRY)
    }

    /// Whether this is a check that its step has begun again, so that nothing waits for it.
    fn is_outdated_check(&self, run: &str, path: &str) -> bool {
        let Some((step, sweep)) = path.split_once("/check.look.") else { return false };
        let number = |sweep: &str| sweep.parse::<u32>().unwrap();
        let paths = self.senders.iter().filter(|(own, _)| own == run).map(|(_, path)| path);
        let mut checks = paths.filter_map(|path| path.split_once("/check.look."));
        checks.any(|(own, other)| own == step && number(other) > number(sweep))
    }

    /// A frozen worker may lose its runs too, and its requests can outlast its thaw.
    pub fn disown_worker(&mut self, worker: &str) {
        self.in_flight.retain(|(own, ..)| *own != worker);
    }

    /// A request is answered, or its sender has given up.
    pub fn end(&mut self, request: &Request) {
        let at = self.in_flight.iter().position(|(worker, run, path)| {
            (*worker, (&**run, &**path)) == (request.worker, request.origin())
        });
        at.map(|at| self.in_flight.remove(at));
    }
}

impl Observer {
    pub fn receive(
        &mut self,
        scenario: &Scenario,
        request: &Request,
        lands: bool,
        reply: impl Debug,
    ) {
        let (grant, key, label) = (&request.grant, request.key.to_string(), request.label());
        self.note(
            "requests",
            format_args!(
                "{grant} {} {} from {}: {reply:?}, lands: {lands}",
                &label[28..],
                &key[..8],
                request.worker
            ),
        );
        let (run, path) = request.origin();
        let sender = scenario.sender(path);
        self.traffic.senders.insert((run.to_owned(), path.to_owned()));

        self.judge_leave(request, &sender);
        self.judge_approval_of_write(scenario, request);
        // The request of a worker that has lost its run counts for no limit, however long it takes.
        if !self.may_have_zombie() {
            if !self.traffic.awaits_commit(run) {
                self.traffic.in_flight.push((request.worker, run.to_owned(), path.to_owned()));
                self.judge_crowding(scenario, request, &sender);
            }
            self.judge_pace(scenario, request);
        }
        if grant != "read" {
            self.judge_repeats(request, &sender, lands);
        }
    }

    /// Whether it may be sent at all.
    fn judge_leave(&mut self, request: &Request, sender: &Sender) {
        let ((run, path), label, key) =
            (request.origin(), request.label(), request.key.to_string());
        let is_approved = !sender.needs_approval || self.run(run).approved.contains(&sender.path);
        self.expect(
            Promise::Approval,
            is_approved,
            format_args!("`{label}` was sent without approval"),
        );

        let is_quiet = self.run(run).is_stopped || self.paused_lanes.contains(&sender.lane);
        let is_harmless = !request.is_write()
            || (request.grant == "keyed" && self.traffic.bodies.contains_key(&key));
        let has_zombie = self.may_have_zombie();
        let is_foretold = has_zombie && (self.doubted.contains(&key) || is_harmless);
        self.expect(
            Promise::StoppedIsQuiet,
            !is_quiet || is_foretold,
            format_args!("`{label}` was sent after a stop was reported"),
        );

        let dossier = self.run(run);
        if path != sender.path {
            dossier.checked.insert(sender.path.clone(), sender.lane.clone());
        }
        let is_excused = dossier.is_forced || has_zombie;
        let is_checked = !sender.needs_checks || dossier.checked.contains_key(&sender.path);
        self.expect(
            Promise::Checks,
            is_checked || is_excused,
            format_args!("`{label}` was sent without its check"),
        );

        let expiry =
            request.body.split('|').nth(1).unwrap().parse().map_or(Timestamp::LAST, Timestamp);
        let is_leased = !request.is_write() || clock::now() <= expiry + COMMITS;
        self.expect(
            Promise::Leases,
            is_leased || is_excused,
            format_args!("`{label}` was sent after its lease had expired"),
        );
    }

    fn judge_crowding(&mut self, scenario: &Scenario, request: &Request, sender: &Sender) {
        let Dossier { is_resumed, is_edited, .. } = *self.run(request.origin().0);
        // A script may have several.
        let senders: BTreeSet<_> =
            self.traffic.in_flight.iter().map(|(_, run, path)| (run, path)).collect();
        let in_flight = senders.into_iter().map(|(run, path)| (run, path, scenario.sender(path)));
        let in_flight: Vec<_> = in_flight.collect();
        let in_lane = in_flight.iter().filter(|(.., other)| other.lane == NARROW_LANE).count();
        let siblings = in_flight
            .iter()
            .filter(|(run, ..)| *run == request.origin().0)
            .filter(|(run, path, _)| !self.traffic.is_outdated_check(run, path))
            .filter_map(|(.., other)| other.item.as_ref())
            .filter(|item| !(item.is_child && (item.keeps_going || is_edited)));
        let siblings =
            siblings.filter(|item| sender.item.as_ref().is_some_and(|own| own.of == item.of));
        let items = siblings.map(|item| item.index).collect::<BTreeSet<_>>().len();
        let all = self.traffic.in_flight.clone();
        self.expect(
            Promise::LaneLimit,
            in_lane <= 1,
            format_args!("{in_lane} rounds are in a lane that has room for one: {all:?}"),
        );

        let fits = sender
            .item
            .as_ref()
            .is_none_or(|item| items <= item.parallel || (item.may_return && is_resumed));
        self.expect(Promise::Parallel, fits, format_args!("{items} items are under way: {all:?}"));
    }

    fn judge_pace(&mut self, scenario: &Scenario, Request { grant, .. }: &Request) {
        let now = clock::now();
        let starts = self.traffic.starts.entry(grant.clone()).or_default();
        starts.push(now);
        let fits =
            scenario.plan.grants[grant].delivery().and_then(|it| it.rate).is_none_or(|rate| {
                starts.iter().filter(|&&start| now - start < rate.window).count()
                    <= rate.sends as usize
            });
        self.expect(
            Promise::Rate,
            fits,
            format_args!("too many sends have started under `{grant}`"),
        );
        let is_held = self
            .traffic
            .holds
            .get(grant)
            .is_some_and(|&(since, until)| since + COMMITS < now && now < until);
        self.expect(
            Promise::RetryAfter,
            !is_held,
            format_args!("`{grant}` was told to wait, and has not"),
        );
    }

    fn judge_repeats(&mut self, request: &Request, sender: &Sender, lands: bool) {
        let (body, key) = (&request.body, request.key.to_string());
        let is_same = self.traffic.bodies.entry(key.clone()).or_insert(body.clone()) == body;
        self.expect(
            Promise::OneBodyPerKey,
            is_same,
            format_args!("the key {key} has carried two bodies"),
        );
        if !lands {
            return;
        }
        // `once-for` counts from the step's end, which a frozen worker's write can come long after.
        let is_late = self.may_have_zombie() && self.doubted.contains(&key);
        let binds = |lasts: Option<Duration>| request.is_write() && !(is_late && lasts.is_some());
        if let Some((value, lasts)) = sender.once.as_ref().filter(|(_, lasts)| binds(*lasts)) {
            let (writes, own) = (
                self.traffic.once.entry(value.clone()).or_default(),
                format!("{} {}", request.origin().0, sender.path),
            );
            writes.entry(key.clone()).or_insert((own, clock::now()));
            let binding = writes.iter().filter(|(key, (_, at))| {
                !self.excused.contains(*key) && lasts.is_none_or(|lasts| clock::now() - *at < lasts)
            });
            let senders = binding.map(|(_, (sender, _))| sender).collect::<BTreeSet<_>>().len();
            self.expect(
                Promise::Once,
                senders <= 1,
                format_args!("two steps have written for `{value}`"),
            );
        }
        self.judge_landing(request);
    }

    pub fn judge_landing(&mut self, request: &Request) {
        let (grant, key, label) = (&request.grant, request.key.to_string(), request.label());
        let landed = self.traffic.landed.entry(label.to_owned()).or_default();
        if !(grant == "keyed" && landed.contains(&key)) {
            landed.push(key);
            let times = landed.iter().filter(|key| !self.excused.contains(*key)).count();
            let promise = if grant == "file" { Promise::AppendOnce } else { Promise::NoDuplicate };
            self.expect(
                promise,
                times <= 1 || grant == "safe",
                format_args!("`{label}` took effect twice"),
            );
        }
    }
}
