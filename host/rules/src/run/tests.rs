//! The machine, event by event.

use std::time::Duration;

use super::*;
use crate::base::{Digest, Json, Timestamp, caps};
use crate::plan::testing::plan;

mod steering;
mod waits;

const T0: Timestamp = Timestamp(1_000_000);

fn at(millis: u64) -> Timestamp {
    T0 + Duration::from_millis(millis)
}

fn snapshot(text: &str, steps: Vec<Step>) -> Snapshot {
    let run = Run {
        id: RunId(uuid::Uuid::nil()),
        name: None,
        plan_name: String::new(),
        output_bytes: None,
        output_items: None,
        labels: Default::default(),
        revision: 0,
        created_at: T0,
        status: Status::Queued,
        awaits: None,
        reason: None,
        message: None,
        output: None,
        worker: None,
        epoch: 0,
        request: None,
        mail: 0,
        mail_read: 0,
        undo: None,
        steps: 0,
        totals: Totals::default(),
        pause: None,
    };
    Snapshot {
        run,
        plan: plan(text),
        plan_hash: Digest::of(text),
        input: Json::null(),
        seed: Digest::of(""),
        overrides: Overrides::default(),
        next_number: steps.len() as u32,
        steps,
        leases: Leases::default(),
        mail: Vec::new(),
    }
}

impl Machine {
    /// One turn of a driver that has a slot.
    fn advance(&mut self, now: Timestamp) -> Transition {
        self.wake(now);
        self.start(now);
        self.checkpoint()
    }
}

/// A new run, and the launches of its first checkpoint.
fn started(text: &str) -> (Machine, Vec<Launch>) {
    let mut machine = Machine::new(snapshot(text, Vec::new()), T0);
    let launches = machine.advance(T0).launches;
    (machine, launches)
}

fn end(machine: &mut Machine, launch: &Launch, ending: Ending, now: Timestamp) -> Transition {
    machine.attempted(launch, ending.into(), now);
    machine.advance(now)
}

fn done() -> Ending {
    Ending::Done(Json::null())
}

fn again(sleep_ms: u64) -> Ending {
    Ending::Again(Checkpoint::sleeping(Json::null(), Some(Duration::from_millis(sleep_ms))))
}

fn error() -> Trouble {
    Trouble::new(Reason::Error, "no")
}

fn standing(machine: &Machine, now: Timestamp) -> Standing {
    match machine.release(now, None).pop() {
        Some(Change::Transfer(standing)) => standing,
        other => panic!("a release ends with {other:?}"),
    }
}

fn request(goal: Goal) -> StopRequest {
    StopRequest::new(goal, T0, StopRequest::DEFAULT_BUDGET, false)
}

#[test]
fn one_checkpoint_ends_a_round_and_begins_the_next() {
    let (mut machine, first) = started("");
    let Transition { changes, spent, launches, .. } = end(&mut machine, &first[0], again(0), at(5));
    assert!(
        matches!(&changes[..], [Change::Round(Round { round: 0, clock: T0, .. }), Change::Begin { step, is_first: true }] if *step == launches[0].step)
    );
    assert_eq!((spent.rounds, launches[0].step.round, launches[0].clock), (1, 1, at(5)));
    assert!(launches[0].seed != first[0].seed && !launches[0].has_ledger());
}

#[test]
fn a_retry_backs_off_doubling_and_sees_the_same_clock_and_seed() {
    let (mut machine, first) = started("");
    let (mut launch, mut now) = (first[0].clone(), T0);
    for least in [1000, 2000, 4000] {
        end(&mut machine, &launch, Ending::Retry(error()), now);
        let Phase::Asleep(Some(wake_at)) = machine.phase() else { panic!("no backoff") };
        assert!((least..least * 5 / 4).contains(&(wake_at - now).as_millis()));
        now = wake_at;
        launch = machine.advance(now).launches.remove(0);
        assert_eq!((launch.clock, launch.seed, launch.has_ledger()), (T0, first[0].seed, true));
    }
    end(&mut machine, &launch, Ending::Retry(error()), now);
    assert_eq!((machine.phase(), standing(&machine, now).status), (Phase::Stopped, Status::Failed));
}

#[test]
fn a_stop_starts_no_round_and_reports_where_its_time_went() {
    let (mut machine, launches) = started("");
    machine.stop(Goal::Pause);
    assert_eq!(machine.phase(), Phase::Busy);
    assert!(end(&mut machine, &launches[0], again(0), at(142)).launches.is_empty());
    let Standing { status, due_at, .. } = standing(&machine, at(143));
    let mut drain = Drain::new(request(Goal::Pause), at(2));
    drain.drained_at = at(142);
    let report = PauseReport {
        signal_ms: 2,
        drain_ms: 140,
        checkpoint_ms: 1,
        total_ms: 143,
        budget_ms: 30_000,
    };
    assert_eq!((status, drain.report(at(143)), due_at), (Status::Paused, Some(report), None));
}

#[test]
fn how_a_drained_run_is_left_depends_on_the_goal_and_the_last_round() {
    use Status::{Cancelled, Done, Failed, Paused, Queued, Waiting};
    let endings = [done(), again(0), again(60_000), Ending::Interrupted, Ending::Stopped(error())];
    let expected = [
        (Goal::HandBack, [Done, Queued, Waiting, Queued, Failed]),
        (Goal::Pause, [Done, Paused, Paused, Paused, Failed]),
        (Goal::Cancel, [Done, Cancelled, Cancelled, Cancelled, Cancelled]),
    ];
    for (goal, statuses) in expected {
        let left = endings.clone().map(|ending| {
            let (mut machine, launches) = started("");
            machine.stop(goal);
            end(&mut machine, &launches[0], ending, T0);
            standing(&machine, T0).status
        });
        assert_eq!(left, statuses, "{goal:?}");
    }
}

#[test]
fn the_stages_of_a_stop_are_in_order_and_a_second_request_only_hurries_them() {
    for budget_ms in [0, 1, 100, 1000, 30_000, 3_600_000] {
        let StopRequest { cut_at, drop_at, depose_at, ends_at, .. } =
            StopRequest::new(Goal::Pause, T0, Duration::from_millis(budget_ms), false);
        assert!([T0, cut_at, drop_at, depose_at, ends_at].is_sorted());
        assert_eq!((cut_at, ends_at), (at(budget_ms * 2 / 3), at(budget_ms)));
    }
    let merged = StopRequest::new(Goal::Pause, at(5), Duration::from_secs(3600), true)
        .merge(Some(request(Goal::Cancel)));
    assert_eq!((merged.goal, merged.cut_at, merged.ends_at), (Goal::Cancel, at(5), at(30_000)));
}

#[test]
fn a_takeover_is_no_retry_and_puts_what_was_in_flight_in_doubt() {
    let before = started("").1.remove(0);
    let Transition { changes, launches, .. } =
        Machine::new(snapshot("", vec![before.step.clone()]), at(9)).advance(at(9));
    assert!(matches!(changes[0], Change::DoubtStarted(_)));
    assert_eq!(launches[0].step, Step { crashes: 1, ..before.step });
}

#[test]
fn resume_is_a_retry_unless_the_step_was_paused() {
    let take_after_resume = |status, reason: Option<Reason>| {
        let trouble = reason.map(|reason| Trouble::new(reason, ""));
        let step = Step { status, trouble, ..started("").1.remove(0).step };
        match Resumption::new(snapshot("", vec![step]), &[], T0)
            .finish(NewLimits::default(), false, None)
            .remove(0)
        {
            Change::Step(Step { status: StepStatus::Queued, take, .. }) => take,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(take_after_resume(StepStatus::Paused, None), 0);
    assert_eq!(take_after_resume(StepStatus::Blocked, Some(Reason::OutOfFuel)), 1);
    assert_eq!(take_after_resume(StepStatus::Failed, Some(Reason::Error)), 1);
}

#[test]
fn a_wide_plan_runs_within_the_cap_and_no_checkpoint_grows_with_it() {
    let step = |n| format!("{{ id = 's{n}', uses = 'std.any', needs = [] }},");
    let (mut machine, mut flying) =
        started(&format!("steps = [{}]", (0..500).map(step).collect::<String>()));
    assert_eq!(flying.len(), caps::Caps::DEFAULT.parallel_rounds.amount);
    while let Some(launch) = flying.pop() {
        let transition = end(&mut machine, &launch, done(), T0);
        assert!(transition.changes.len() <= 4 && transition.launches.len() <= 1);
        flying.extend(transition.launches);
    }
    assert_eq!(machine.phase(), Phase::Done);
}

#[test]
fn rounds_in_flight_count_against_the_budget() {
    let steps =
        "steps = [{ id = 'a', uses = 'std.any' }, { id = 'b', uses = 'std.any', needs = [] }]";
    let (mut machine, launches) = started(&format!("budget.rounds = 1\n{steps}"));
    assert_eq!(launches.len(), 1);
    end(&mut machine, &launches[0], done(), T0);
    assert_eq!(standing(&machine, T0).reason, Some(Reason::Budget));
}
