//! What every store must do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::effect::{Answer, Head, Impact, Kind};
use stepwell_rules::plan::testing::plan;
use stepwell_rules::run::*;
use tempfile::TempDir;

use super::{IS_FOLDER, location};
use crate::store::*;
use crate::{Helper, Settings};

#[path = "lanes.rs"]
mod lanes;
#[path = "sends.rs"]
mod sends;

const NOW: Timestamp = Timestamp(1000);
/// Text that a careless store would cut short or execute.
const AWKWARD: &str = "a\0b\u{1}0'); DROP TABLE runs; --𝄞";

struct Fixture {
    store: Store,
    _folder: TempDir,
}

impl Fixture {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            store: open(
                location(folder.path()),
                IfAbsent::Create,
                Settings::new(Helper::at("")).into(),
            )
            .await
            .unwrap(),
            _folder: folder,
        }
    }

    async fn try_create(&self, runs: Vec<NewRun>) -> bool {
        self.store.create(plan(""), vec![(Digest::of("std"), "std".into())], runs).await.unwrap()
    }

    async fn create(&self, name: &str, standing: Standing) -> RunId {
        let run = new_run(name, standing);
        assert!(self.try_create(vec![run.clone()]).await);
        run.id
    }

    async fn paused(&self, name: &str) -> RunId {
        self.create(name, Standing::at_rest(Status::Paused)).await
    }

    async fn commit(&self, run: RunId, guard: Guard, changes: Vec<Change>) -> Result<Receipt> {
        let spent = Totals { rounds: 1, effects: 0, fuel: 0 };
        self.store.commit(Commit { spent, ..Commit::new(run, guard, changes) }).await
    }

    async fn apply(&self, run: RunId, changes: Vec<Change>) {
        assert!(self.commit(run, Guard::Epoch(FIRST_EPOCH), changes).await.unwrap().applied);
    }
}

/// What a store keeps of a request, whose times it puts on its own clock.
fn spans(request: StopRequest) -> (Goal, [Duration; 4]) {
    let StopRequest { goal, at, cut_at, drop_at, depose_at, ends_at, .. } = request;
    (goal, [cut_at, drop_at, depose_at, ends_at].map(|time| time - at))
}

fn act() -> Act {
    Act {
        at: NOW,
        actor: AWKWARD.to_owned(),
        verb: Verb::Run,
        action: "run".to_owned(),
        reason: None,
    }
}

fn new_run(name: &str, standing: Standing) -> NewRun {
    let (id, seed) = (RunId(uuid::Uuid::now_v7()), Digest::of(name));
    NewRun {
        traceparent: None,
        id,
        name: Some(name.to_owned()),
        input: Json::null(),
        labels: Default::default(),
        seed,
        standing,
        act: act(),
    }
}

fn effect(round: u32, ordinal: u32, status: EffectStatus) -> Effect {
    let head = Head::Http { status: 200, headers: vec![(AWKWARD.to_owned(), AWKWARD.to_owned())] };
    let bytes: Bytes = (0..=255).collect();
    Effect {
        head: None,
        id: EffectId { step: 0, round, ordinal, generation: 0 },
        path: "main".to_owned(),
        key: Digest::of(format!("{round}/{ordinal}")),
        kind: Kind::Http,
        grant: "api".to_owned(),
        write: true,
        request: Digest::of("request"),
        summary: AWKWARD.to_owned(),
        body: Some(bytes.clone()),
        status,
        impact: Impact::Certain,
        sends: 2,
        take: 3,
        at: NOW,
        answer: (status == EffectStatus::Done).then_some(Answer { head, body: bytes, at: NOW }),
        note: Some(AWKWARD.to_owned()),
        target: Some("file".to_owned()),
        witness: Some(AWKWARD.to_owned()),
        not_before: Some(NOW),
        sender: Some(WorkerId("sender".to_owned())),
        continued: false,
        is_aside: false,
    }
}

#[tokio::test]
async fn what_is_stored_comes_back_whole() {
    let fixture = Fixture::new().await;
    let (store, run) = (&fixture.store, fixture.paused("r").await);
    let json = Json::from(serde_json::json!([AWKWARD]));
    let step = Step {
        start: 7,
        status: StepStatus::Failed,
        trouble: Some(Trouble { data: Some(json.clone()), ..Trouble::new(Reason::Error, AWKWARD) }),
        input: Some(json.clone()),
        state: Some(json.clone()),
        output: Some(Json::null()),
        round: 4,
        clock: Some(NOW),
        take: 5,
        retries: 6,
        crashes: 7,
        restarts: 9,
        cue: Cue {
            catch_up: None,
            wake: Wake::Signal(Signal { name: AWKWARD.to_owned(), payload: json.clone() }),
            expired_leases: vec![AWKWARD.to_owned()],
        },
        wait: Some(Wait::Set),
        waits: Waits { signals: [(0, vec![AWKWARD.to_owned()])].into(), ..Waits::default() },
        wake_at: Some(Timestamp(8)),
        has_open_writes: true,
        fuel: stepwell_rules::base::units::MAX_COUNT,
        ..Step::new(0, "main".to_owned(), "lane".to_owned())
    };
    let line = LogLine {
        at: NOW,
        step: "main".to_owned(),
        round: 1,
        level: Level::Warn,
        message: AWKWARD.to_owned(),
    };
    let effect = effect(4, 0, EffectStatus::Done);
    let input = Change::Input { step: 0, input: json };
    fixture
        .apply(
            run,
            vec![
                input,
                Change::Step(step.clone()),
                Change::Effect(effect.clone()),
                Change::Log(line.clone()),
            ],
        )
        .await;

    let snapshot = store.snapshot(run).await.unwrap();
    assert_eq!(
        (snapshot.steps, snapshot.seed, snapshot.run.totals.rounds),
        (vec![step], Digest::of("r"), 1)
    );
    assert_eq!(store.ledger(run, 0, 4).await.unwrap(), [effect]);
    let (cursor, stored) = store.logs(run, 0, 10).await.unwrap().remove(0);
    assert_eq!((stored, store.logs(run, cursor, 10).await.unwrap()), (line, Vec::new()));
    assert_eq!(store.detail(run, 1).await.unwrap().acts[0].actor, AWKWARD);
}

#[tokio::test]
async fn a_name_in_use_creates_none_of_the_runs() {
    let fixture = Fixture::new().await;
    fixture.paused("taken").await;
    let standing = Standing::queued(None, NOW);
    assert!(
        !fixture
            .try_create(vec![new_run("free", standing.clone()), new_run("taken", standing)])
            .await
    );
    assert!(fixture.store.runs(RunFilter::Named("free".to_owned()), 1).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_commit_whose_guard_fails_changes_nothing_and_says_what_it_found() {
    let fixture = Fixture::new().await;
    let run = fixture.paused("r").await;
    let request = StopRequest::new(Goal::Pause, NOW, StopRequest::DEFAULT_BUDGET, false);
    fixture
        .apply(run, vec![Change::Transfer(Standing::queued(None, NOW)), Change::Request(request)])
        .await;

    let found = Mark::of(&fixture.store.run(run).await.unwrap());
    assert_eq!((found.epoch, found.request.map(spans)), (1, Some(spans(request))));
    let stale =
        [Mark { epoch: 0, ..found }, Mark { request: None, ..found }, Mark { mail: 1, ..found }];
    for guard in stale.map(Guard::Unchanged).into_iter().chain([Guard::Epoch(0)]) {
        let receipt = fixture
            .commit(run, guard, vec![Change::Output(Output::Whole(Json::null()))])
            .await
            .unwrap();
        assert_eq!((receipt.applied, receipt.found), (false, found));
    }
    assert!(
        fixture
            .commit(run, Guard::Epoch(1), vec![Change::Activity(Status::Running, None)])
            .await
            .unwrap()
            .applied
    );
    let stored = fixture.store.run(run).await.unwrap();
    assert_eq!((stored.output, stored.status, stored.totals.rounds), (None, Status::Pausing, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_fails_takes_none_of_its_neighbours_with_it() {
    let fixture = Arc::new(Fixture::new().await);
    let run = fixture.paused("r").await;
    let mut commits = tokio::task::JoinSet::new();
    for number in 0..200 {
        let fixture = fixture.clone();
        let round = Round {
            former_input: None,
            step: 0,
            round: number,
            restarts: 0,
            cue: Cue::default(),
            plan: Digest::of(""),
            clock: NOW,
            fuel: 0,
            took_ms: 0,
            outcome: Digest::of(""),
        };
        // A round cannot end twice, so every tenth commit is at fault.
        let changes = vec![Change::Round(round); if number % 10 == 0 { 2 } else { 1 }];
        commits.spawn(async move {
            fixture.commit(run, Guard::Epoch(FIRST_EPOCH), changes).await.is_ok()
                == (number % 10 != 0)
        });
    }
    assert!(commits.join_all().await.into_iter().all(|as_expected| as_expected));
    assert_eq!(fixture.store.run(run).await.unwrap().totals.rounds, 180);
}

#[tokio::test]
async fn a_claim_takes_orphans_and_due_runs_once_and_raises_their_epochs() {
    let fixture = Fixture::new().await;
    let store = &fixture.store;
    let (me, doomed) = (store.register().await.unwrap(), store.register().await.unwrap());
    let due = fixture.create("due", Standing::queued(None, NOW)).await;
    let owned = fixture.create("owned", Standing::queued(Some(doomed.id().clone()), NOW)).await;
    let asleep = Standing { due_at: Some(Timestamp(5000)), ..Standing::at_rest(Status::Waiting) };
    fixture.create("later", asleep).await;
    fixture.paused("paused").await;

    assert_eq!(store.claim(me.id(), 10, NOW).await.unwrap(), [(due, 1)]);
    assert_eq!(store.claim(me.id(), 10, NOW).await.unwrap(), []);
    assert_eq!(store.next_due().await.unwrap(), Some(Timestamp(5000)));
    drop(doomed);
    assert_eq!(store.claim(me.id(), 1, Timestamp(5000)).await.unwrap(), [(owned, 1)]);
    assert_eq!(store.run(owned).await.unwrap().worker.as_ref(), Some(me.id()));
}

#[tokio::test]
async fn a_request_summons_the_worker_and_is_listed_for_it() {
    let fixture = Fixture::new().await;
    let me = fixture.store.register().await.unwrap();
    let run = fixture.create("r", Standing::queued(Some(me.id().clone()), NOW)).await;
    let request = StopRequest::new(Goal::Cancel, NOW, StopRequest::DEFAULT_BUDGET, true);
    fixture.apply(run, vec![Change::Request(request)]).await;
    if cfg!(target_os = "linux") {
        tokio::time::timeout(std::time::Duration::from_secs(60), me.notified()).await.unwrap();
    }
    let [(id, mark)] = fixture.store.notices(me.id()).await.unwrap()[..] else { panic!("not one") };
    assert_eq!((id, mark.epoch, mark.request.map(spans)), (run, 0, Some(spans(request))));
}

#[tokio::test]
async fn a_message_makes_a_waiting_run_due_and_its_id_outlives_it() {
    let fixture = Fixture::new().await;
    let (store, message) = (&fixture.store, Message::Skip { path: AWKWARD.to_owned() });
    let post = |id: &str| vec![Change::Post { message: message.clone(), id: Some(id.to_owned()) }];
    let paused = fixture.paused("paused").await;
    fixture.apply(paused, post("a")).await;
    assert_eq!(store.next_due().await.unwrap(), None);

    let run = fixture.create("r", Standing::at_rest(Status::Waiting)).await;
    fixture.apply(run, [post("a"), post("b"), vec![Change::Consume(1)]].concat()).await;
    assert!(store.next_due().await.unwrap().is_some());
    assert_eq!(store.mail(run, 0).await.unwrap(), [(2, message.clone())]);
    assert!(matches!(
        store.backlog(run, Some("a".to_owned())).await.unwrap(),
        Backlog { messages: 1, has_id: true, .. }
    ));
    assert!(!store.backlog(run, Some("c".to_owned())).await.unwrap().has_id);
}

#[tokio::test]
async fn a_rounds_ledger_follows_the_open_writes_of_earlier_rounds() {
    let fixture = Fixture::new().await;
    let run = fixture.paused("r").await;
    let open =
        |ordinal| Effect { impact: Impact::Possible, ..effect(0, ordinal, EffectStatus::Done) };
    let effects = [
        effect(1, 1, EffectStatus::Started),
        effect(1, 0, EffectStatus::Done),
        effect(0, 0, EffectStatus::Done),
        open(1),
        open(2),
    ];
    let more = [Change::Continued(open(2).id), Change::DoubtStarted("lost")];
    fixture.apply(run, effects.into_iter().map(Change::Effect).chain(more).collect()).await;

    let places = |effects: Vec<Effect>| {
        effects.iter().map(|e| (e.id.round, e.id.ordinal, e.status.as_str())).collect::<Vec<_>>()
    };
    assert_eq!(
        places(fixture.store.ledger(run, 0, 1).await.unwrap()),
        [(0, 1, "done"), (1, 0, "done"), (1, 1, "in-doubt")]
    );
    assert_eq!(
        places(fixture.store.detail(run, 1).await.unwrap().effects),
        [(1, 1, "in-doubt"), (0, 1, "done")]
    );
}

#[tokio::test]
async fn a_proof_settles_another_runs_effect_but_never_overwrites_a_settled_one() {
    let fixture = Fixture::new().await;
    let (run, other) = (fixture.paused("r").await, fixture.paused("other").await);
    fixture.apply(run, vec![Change::Effect(effect(0, 0, EffectStatus::Started))]).await;
    assert_eq!(
        fixture.store.unsettled("file").await.unwrap(),
        [(run, effect(0, 0, EffectStatus::Started))]
    );

    let proof = |status| Change::Proof { run, effect: effect(0, 0, status) };
    fixture.apply(other, vec![proof(EffectStatus::Done), proof(EffectStatus::Failed)]).await;
    assert_eq!(fixture.store.ledger(run, 0, 0).await.unwrap(), [effect(0, 0, EffectStatus::Done)]);
    assert_eq!(fixture.store.unsettled("file").await.unwrap(), []);
}

#[tokio::test]
async fn a_prune_takes_only_runs_that_ended_in_time_and_then_their_plugins() {
    let fixture = Fixture::new().await;
    let store = &fixture.store;
    let end = |at| {
        Change::Transfer(Standing {
            ended_at: Some(Timestamp(at)),
            ..Standing::at_rest(Status::Done)
        })
    };
    let (old, recent) = (fixture.paused("old").await, fixture.paused("recent").await);
    let effects =
        (0..5000).map(|ordinal| Change::Effect(effect(0, ordinal, EffectStatus::InDoubt)));
    fixture.apply(old, effects.chain([end(1)]).collect()).await;

    let pruned = store.prune(NOW, act()).await.unwrap();
    assert_eq!((pruned.runs, pruned.plugins, pruned.freed_bytes > 1_000_000), (1, 0, IS_FOLDER));
    assert!(store.run(old).await.is_err() && store.unsettled("file").await.unwrap().is_empty());
    fixture.apply(recent, vec![end(2000)]).await;
    assert_eq!(store.prune(NOW, act()).await.unwrap().runs, 0);
    assert!(store.snapshot(recent).await.is_ok() && store.plugin(Digest::of("std")).await.is_ok());

    assert_eq!(store.prune(Timestamp(2000), act()).await.unwrap().plugins, 1);
    assert!(store.acts(None, 10).await.unwrap().iter().map(|act| &act.run).eq([&None; 3]));
    fixture.paused("old").await;
    assert!(store.plugin(Digest::of("std")).await.is_ok());
}

#[tokio::test]
async fn runs_are_paged_and_picked_by_need_and_by_their_latest_change() {
    let fixture = Fixture::new().await;
    let [old, blocked, asking, new] = [
        fixture.paused("a").await,
        fixture.paused("b").await,
        fixture.paused("c").await,
        fixture.paused("d").await,
    ];
    fixture.apply(blocked, vec![Change::Transfer(Standing::at_rest(Status::Blocked))]).await;
    fixture.apply(asking, vec![Change::Activity(Status::Waiting, Some(Awaited::Approval))]).await;

    let ids = async |filter, limit| -> Vec<RunId> {
        fixture.store.runs(filter, limit).await.unwrap().iter().map(|run| run.id).collect()
    };
    let all = Selection::default;
    assert_eq!(
        ids(RunFilter::Matching(Selection { needs_person: true, ..all() }), 9).await,
        [asking, blocked]
    );
    assert_eq!(
        ids(RunFilter::Matching(Selection { before: Some(asking), ..all() }), 9).await,
        [blocked, old]
    );
    let statuses = Some(vec![Status::Paused, Status::Done]);
    assert_eq!(ids(RunFilter::Matching(Selection { statuses, ..all() }), 9).await, [new, old]);
    let changed = ids(RunFilter::LatelyChanged, 2).await;
    assert!(changed.contains(&asking) && changed.contains(&blocked));
    assert!(fixture.store.census().await.unwrap().contains(&(Status::Paused, 2)));
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_share_a_transaction_each_keep_their_own_order() {
    let fixture = Arc::new(Fixture::new().await);
    let mut commits = tokio::task::JoinSet::new();
    for seed in 0..100 {
        let (fixture, mut random) = (fixture.clone(), fastrand::Rng::with_seed(seed));
        commits.spawn(async move {
            let run = fixture.paused(&seed.to_string()).await;
            let (mut changes, mut input, mut status) = (Vec::new(), None, Status::Paused);
            for turn in 0..8 {
                let json = Json::from(serde_json::json!([seed, turn]));
                changes.push(match random.u8(..4) {
                    0 | 1 if input.is_none() => {
                        Change::Input { step: 0, input: input.insert(json).clone() }
                    }
                    0 | 1 => input.take().map(|_| Change::Reset(0)).unwrap(),
                    _ => {
                        status = random
                            .choice([Status::Queued, Status::Running, Status::Waiting])
                            .unwrap();
                        if random.bool() {
                            Change::Activity(status, None)
                        } else {
                            Change::Transfer(Standing::at_rest(status))
                        }
                    }
                });
                changes.push(Change::Step(Step {
                    round: turn,
                    ..Step::new(0, "main".to_owned(), "lane".to_owned())
                }));
            }
            fixture.apply(run, changes).await;
            let Snapshot { run, steps, .. } = fixture.store.snapshot(run).await.unwrap();
            assert_eq!(
                (run.status, steps[0].round, &steps[0].input),
                (status, 7, &input),
                "seed {seed}"
            );
        });
    }
    commits.join_all().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn processes_that_race_never_share_a_name_or_a_run() {
    let fixture = Fixture::new().await;
    let mut racers = tokio::task::JoinSet::new();
    for _ in 0..4 {
        let store = open(
            fixture.store.location().clone(),
            IfAbsent::Fail,
            Settings::new(Helper::at("")).into(),
        )
        .await
        .unwrap();
        racers.spawn(async move {
            let (me, mut created, mut claimed) = (store.register().await.unwrap(), 0, Vec::new());
            for name in 0..40 {
                let run = new_run(&name.to_string(), Standing::queued(None, NOW));
                created += u32::from(store.create(plan(""), Vec::new(), vec![run]).await.unwrap());
            }
            while let Some(claim) = store.claim(me.id(), 1, NOW).await.unwrap().pop() {
                claimed.push(claim);
            }
            (me, created, claimed)
        });
    }
    let results = racers.join_all().await;
    assert_eq!(results.iter().map(|(_, created, _)| created).sum::<u32>(), 40);
    let epochs = results.iter().flat_map(|(_, _, claimed)| claimed).map(|(_, epoch)| *epoch);
    assert_eq!(epochs.collect::<Vec<_>>(), [1; 40]);
    let workers = fixture.store.workers().await.unwrap();
    assert_eq!((workers.len(), workers.iter().map(|worker| worker.runs.len()).sum()), (4, 40));
}

#[tokio::test]
async fn an_act_loses_to_any_commit_since_it_was_decided_but_not_to_a_message() {
    let fixture = Fixture::new().await;
    let (id, store) = (fixture.paused("r").await, &fixture.store);
    let act_on = async |run: &Run| {
        let changes = vec![Change::Effect(effect(0, 0, EffectStatus::Done))];
        store.commit(Commit::decided_on(run, changes)).await.unwrap().applied
    };
    let seen = store.run(id).await.unwrap();
    let message = Change::Post { message: Message::Skip { path: "a".to_owned() }, id: None };
    assert!(store.commit(Commit::posted_to(&seen, vec![message])).await.unwrap().applied);
    assert_eq!([act_on(&seen).await, act_on(&seen).await], [true, false]);

    // A worker that had the run already does a round, and keeps it.
    let seen = store.run(id).await.unwrap();
    fixture.apply(id, Vec::new()).await;
    assert!(!act_on(&seen).await);
}
