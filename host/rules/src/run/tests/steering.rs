//! Checks, approvals, signals, skips and leases, event by event.

use super::*;

const CHECKED: &str =
    "checks.c.uses = 'std.any'\nsteps = [{ id = 'a', uses = 'std.any', requires = ['c'] }]";

fn paths(launches: &[Launch]) -> Vec<&str> {
    launches.iter().map(|launch| launch.step.path.as_str()).collect()
}

fn read(machine: &mut Machine, message: Message) -> Vec<Launch> {
    machine.read(vec![(machine.mail_read() + 1, message)], T0);
    machine.advance(T0).launches
}

fn signal(name: &str, payload: u32) -> Signal {
    Signal { name: name.to_owned(), payload: serde_json::Value::from(payload).into() }
}

fn listen(timeout_ms: u64) -> Ending {
    let timeout = Some(Duration::from_millis(timeout_ms));
    Ending::Again(Checkpoint::listening(Json::null(), vec!["go".to_owned()], timeout))
}

/// A run whose step has passed its check, and is in its first round.
fn checked() -> (Machine, Launch) {
    let (mut machine, checks) = started(CHECKED);
    assert_eq!(paths(&checks), ["a/check.c.0"]);
    let launch = end(&mut machine, &checks[0], done(), T0).launches.remove(0);
    (machine, launch)
}

#[test]
fn checks_count_through_a_sleep_in_the_store_but_through_no_other_change_of_hands() {
    let next_after = |release: fn(&Machine, Timestamp) -> Vec<Change>, epoch| {
        let (mut machine, launch) = checked();
        let changes =
            [end(&mut machine, &launch, again(5000), T0).changes, release(&machine, T0)].concat();
        let step = changes
            .into_iter()
            .rev()
            .find_map(|change| if let Change::Step(step) = change { Some(step) } else { None });
        let mut stored = snapshot(CHECKED, vec![step.unwrap()]);
        stored.run.epoch = epoch;
        Machine::new(stored, at(5000)).advance(at(5000)).launches.remove(0).step.path
    };
    assert_eq!(next_after(Machine::release_asleep, 2), "a");
    assert_eq!(next_after(Machine::release_asleep, 3), "a/check.c.1");
    assert_eq!(next_after(|machine, now| machine.release(now, None), 2), "a/check.c.1");
}

#[test]
fn a_check_that_was_in_flight_when_its_lane_was_paused_does_not_count() {
    let (mut machine, stale) = started(CHECKED);
    let fresh = read(&mut machine, Message::LanePaused { step: 0, request: request(Goal::Pause) });
    assert_eq!(paths(&fresh), ["a/check.c.1"]);
    assert!(end(&mut machine, &stale[0], done(), T0).launches.is_empty());
    assert_eq!(paths(&end(&mut machine, &fresh[0], done(), T0).launches), ["a"]);
}

#[test]
fn only_false_or_a_failure_is_a_broken_precondition() {
    let reason = |ending| {
        let (mut machine, checks) = started(CHECKED);
        end(&mut machine, &checks[0], ending, T0);
        (machine.phase() == Phase::Stopped).then(|| standing(&machine, T0).reason).flatten()
    };
    let returns = |json| Ending::Done(Json::parse(json).unwrap());
    assert_eq!(
        [reason(returns("false")), reason(Ending::Stopped(error()))],
        [Some(Reason::Precondition); 2]
    );
    assert_eq!([reason(returns("0")), reason(returns("null"))], [None; 2]);
    assert_eq!(
        reason(Ending::Stopped(Trouble::new(Reason::OutOfFuel, ""))),
        Some(Reason::OutOfFuel)
    );
}

#[test]
fn a_wait_takes_the_oldest_signal_of_its_names_even_when_its_time_is_up() {
    let (mut machine, launches) = started("");
    for queued in [signal("other", 1), signal("go", 2), signal("go", 3)] {
        read(&mut machine, Message::Signal(queued));
    }
    let (mut launch, mut wakes) = (launches[0].clone(), Vec::new());
    for _ in 0..3 {
        launch = end(&mut machine, &launch, listen(0), T0).launches.remove(0);
        wakes.push(launch.step.cue.wake.clone());
    }
    assert_eq!(
        wakes,
        [Wake::Signal(signal("go", 2)), Wake::Signal(signal("go", 3)), Wake::TimedOut]
    );
}

#[test]
fn a_run_that_is_let_go_with_a_signal_to_hand_out_is_due_at_once() {
    let (mut machine, launches) = started("");
    end(&mut machine, &launches[0], listen(9000), T0);
    assert_eq!(standing(&machine, T0).due_at, Some(at(9000)));
    machine.read(vec![(1, Message::Signal(signal("go", 1)))], T0);
    assert_eq!(standing(&machine, T0).due_at, Some(T0));
}

#[test]
fn an_approval_of_another_input_is_dropped() {
    let (mut machine, launches) =
        started("steps = [{ id = 'a', uses = 'std.any', approve = true }]");
    assert!(
        launches.is_empty()
            && read(&mut machine, Message::Approve { step: 0, input: Digest::of("1") }).is_empty()
    );
    assert_eq!(
        paths(&read(&mut machine, Message::Approve { step: 0, input: Digest::of("{}") })),
        ["a"]
    );
}

#[test]
fn a_step_that_is_skipped_early_still_keeps_the_order() {
    let (mut machine, launches) = started(
        "steps = [{ id = 'a', uses = 'std.any' }, { id = 'b', uses = 'std.any' }, { id = 'c', uses = 'std.any' }]",
    );
    for path in ["a", "b"] {
        assert!(read(&mut machine, Message::Skip { path: path.to_owned() }).is_empty());
    }
    let Transition { spent, launches, .. } = end(&mut machine, &launches[0], done(), T0);
    assert_eq!((spent.rounds, paths(&launches)), (1, vec!["c"]));
}

fn hold(machine: &Machine, launch: &Launch, until_ms: u64, renewable: bool) {
    let hold = Hold { expires_at: at(until_ms), renewable };
    machine
        .leases()
        .lock()
        .hold("lock".to_owned(), hold, launch, launch.clock, caps::Caps::DEFAULT.leases)
        .unwrap();
}

#[test]
fn an_expired_lease_goes_back_only_if_it_is_renewable_and_its_step_is_between_rounds() {
    let after = |renewable, ending| {
        let (mut machine, launches) =
            started("steps = [{ id = 'a', uses = 'std.any' }, { id = 'b', uses = 'std.any' }]");
        hold(&machine, &launches[0], 10, renewable);
        match end(&mut machine, &launches[0], ending, at(10)).launches.pop() {
            Some(launch) => Ok(launch.step.cue.expired_leases),
            None => Err(standing(&machine, T0).reason),
        }
    };
    assert_eq!(after(true, again(0)), Ok(vec!["lock".to_owned()]));
    for (renewable, ending) in [(false, again(0)), (true, Ending::Interrupted), (true, done())] {
        assert_eq!(after(renewable, ending), Err(Some(Reason::LeaseExpired)));
    }
}

#[test]
fn a_lease_that_went_back_is_told_once_and_blocks_nothing() {
    let (mut machine, launches) = started("");
    hold(&machine, &launches[0], 10, true);
    let told = end(&mut machine, &launches[0], again(0), at(10)).launches.remove(0);
    assert_eq!(machine.leases().lock().test(at(11)), Ok(()));
    let told_again = end(&mut machine, &told, Ending::Interrupted, at(11)).launches.remove(0);
    assert_eq!(told_again.step.cue, told.step.cue);
    let next = end(&mut machine, &told_again, again(0), at(12)).launches.remove(0);
    assert_eq!((next.step.cue, machine.leases().lock().iter().count()), (Cue::default(), 0));
}

#[test]
fn a_repeated_hold_never_shortens_a_lease() {
    let (mut machine, launches) = started("");
    hold(&machine, &launches[0], 10, false);
    hold(&machine, &launches[0], 50, false);
    let repeat = end(&mut machine, &launches[0], Ending::Interrupted, at(20)).launches.remove(0);
    hold(&machine, &repeat, 10, false);
    let leases = machine.leases().lock();
    assert!(leases.test(at(49)).is_ok() && leases.test(at(50)).is_err());
}

#[test]
fn a_limit_given_to_resume_is_exact_for_steps_that_have_begun_and_a_floor_for_later_ones() {
    let overrides =
        Overrides::default().with(NewLimits { fuel: Some(5), ..NewLimits::default() }, 1);
    let overrides = overrides.with(NewLimits { memory: Some(1), ..NewLimits::default() }, 9);
    let fuel =
        |step, fuel| overrides.apply(step, crate::plan::Limits { fuel, ..Default::default() }).fuel;
    assert_eq!([fuel(0, 100), fuel(1, 100), fuel(1, 2)], [5, 100, 5]);
}

#[test]
fn a_repeated_round_applies_what_was_lost_and_leaves_what_came_later() {
    let steps =
        "steps = [{ id = 'a', uses = 'std.any' }, { id = 'b', uses = 'std.any', needs = [] }]";
    let (mut machine, launches) = started(steps);
    hold(&machine, &launches[0], 50, false);
    let next = end(&mut machine, &launches[0], again(0), T0).launches.remove(0);
    let repeat = end(&mut machine, &next, Ending::Interrupted, T0).launches.remove(0);
    hold(&machine, &repeat, 10, false);
    assert!(machine.leases().lock().test(at(10)).is_err());

    hold(&machine, &launches[1], 90, false);
    hold(&machine, &repeat, 10, false);
    let mut leases = machine.leases().lock();
    leases.release("lock", &repeat);
    assert!(leases.test(at(89)).is_ok() && leases.test(at(90)).is_err());
}

#[test]
fn a_signal_for_a_step_that_waits_for_others_does_not_keep_the_run_due() {
    let plan =
        "steps = [{ id = 'a', uses = 'std.any', approve = true }, { id = 'b', uses = 'std.any' }]";
    let signals = [(0, vec!["go".to_owned()])].into();
    let (wait, waits) =
        (Some(Wait::Set), Waits { wakes: Wakes::OnSignal, signals, ..Waits::default() });
    let parked = Step {
        status: StepStatus::Waiting,
        wait,
        waits,
        ..Step::new(0, "b".to_owned(), String::new())
    };
    let mut machine = Machine::new(snapshot(plan, vec![parked]), T0);
    assert!(read(&mut machine, Message::Signal(signal("go", 1))).is_empty());
    assert_eq!(standing(&machine, T0).due_at, None);
}
