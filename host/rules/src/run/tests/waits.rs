//! Sets of waits that stay open from round to round.

use super::*;

const CALLER: &str =
    "tools = { quick = { uses = 'std.any' }, held = { uses = 'std.any', approve = true } }
    steps = [{ id = 'a', uses = 'std.any', tools = ['quick', 'held'] }]";

fn call(tool: &str) -> Opening {
    Opening::Call(ToolCall { tool: tool.to_owned(), input: Ok(Json::empty_object()) })
}

fn timer(millis: u64) -> Opening {
    Opening::Timer(Duration::from_millis(millis))
}

fn listener() -> Opening {
    Opening::Signal(vec!["go".to_owned()])
}

fn waiting(opens: Vec<Opening>, drops: &[Ticket], count: u32) -> Ending {
    Ending::Again(Checkpoint {
        heap: None,
        state: Json::null(),
        opens,
        drops: drops.to_vec(),
        wakes: Wakes::After(count),
    })
}

fn tickets(launch: &Launch) -> Vec<Ticket> {
    let Wake::Events(events) = &launch.step.cue.wake else { panic!("{:?}", launch.step.cue) };
    events.iter().map(|event| event.ticket).collect()
}

fn stored<'a>(transition: &'a Transition, path: &str) -> &'a Step {
    transition.changes.iter().filter_map(Change::step).rfind(|step| step.path == path).unwrap()
}

#[test]
fn a_step_wakes_when_enough_have_ended_and_hears_of_them_in_that_order() {
    let (mut machine, first) = started(CALLER);
    let opens = vec![call("quick"), timer(20), call("quick"), timer(90)];
    let calls = end(&mut machine, &first[0], waiting(opens, &[], 3), T0).launches;
    assert!(end(&mut machine, &calls[1], done(), at(10)).launches.is_empty());
    assert!(machine.advance(at(20)).launches.is_empty());
    assert_eq!(machine.next_timer(), Some(at(90)));
    let second = end(&mut machine, &calls[0], done(), at(30)).launches;
    assert_eq!(tickets(&second[0]), [2, 1, 0]);

    end(&mut machine, &second[0], waiting(vec![timer(10)], &[3], 1), at(95));
    assert_eq!(tickets(&machine.advance(at(105)).launches[0]), [4]);
}

#[test]
fn a_step_that_returns_drops_its_waits_withdraws_what_is_held_and_outlives_the_rest() {
    let (mut machine, first) = started(CALLER);
    let opens = vec![call("quick"), call("held"), listener(), timer(5), timer(500)];
    let loser = end(&mut machine, &first[0], waiting(opens, &[], 1), T0).launches;
    let second = machine.advance(at(5)).launches;
    let signal = Message::Signal(Signal { name: "go".to_owned(), payload: Json::null() });
    machine.read(vec![(1, signal)], at(6));

    let returned = end(&mut machine, &second[0], done(), at(7));
    assert_eq!(stored(&returned, "a/0.1").status, StepStatus::Withdrawn);
    assert_eq!(
        (stored(&returned, "a").awaits(), machine.next_timer()),
        (Some(Awaited::Calls), None)
    );
    let ended = end(&mut machine, &loser[0], done(), at(8));
    assert_eq!((stored(&ended, "a").status, machine.phase()), (StepStatus::Done, Phase::Done));
    assert!(
        !returned
            .changes
            .iter()
            .chain(&ended.changes)
            .any(|change| matches!(change, Change::Consume(_)))
    );
}

#[test]
fn dropping_a_call_withdraws_it_only_if_it_has_not_started() {
    let (mut machine, first) = started(CALLER);
    let running = end(
        &mut machine,
        &first[0],
        waiting(vec![call("quick"), call("held"), timer(5)], &[], 1),
        T0,
    )
    .launches;
    let second = machine.advance(at(5)).launches;
    let third = end(&mut machine, &second[0], waiting(Vec::new(), &[0, 1], 1), at(6)).launches;
    assert_eq!(tickets(&third[0]), [1]);
    end(&mut machine, &third[0], waiting(Vec::new(), &[], 1), at(7));
    assert_eq!(tickets(&end(&mut machine, &running[0], done(), at(8)).launches[0]), [0]);
}
