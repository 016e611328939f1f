//! `std.agent`, against a scripted model. The step's own tests have the details of each API.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::support::model::{TOKENS, agent_site, completion, take_notes, turn_of};
use crate::support::{Latch, Reply, Server, Site};
use crate::{advised_with, assert_stopped, text};

/// Replies with calls, before the one with the answer.
const NOTES: usize = 2;
/// The model's and the tool's, in turn.
const REQUESTS: usize = 2 * NOTES + 1;

/// An agent, and servers that hold back their answer to one request.
struct Stage {
    site: Site,
    model: Server,
    api: Server,
    latch: Latch,
}

impl Stage {
    fn holding(held: usize) -> Self {
        let (latch, requests) = (Latch::default(), Arc::new(AtomicUsize::new(0)));
        let gate = latch.clone();
        let arrive = move || (requests.fetch_add(1, SeqCst) == held).then(|| gate.pass());
        let arrive_at_api = arrive.clone();
        let model = Server::start(move |request| {
            arrive();
            take_notes(turn_of(request), NOTES)
        });
        let api = Server::start(move |_| {
            arrive_at_api();
            Reply::ok()
        });
        Self { site: agent_site(&model, &api), model, api, latch }
    }

    fn await_request(&self, index: usize) {
        [&self.model, &self.api][index % 2].await_requests(index / 2 + 1);
    }

    /// Resumes the run to its end, and gives the turn of each request to the model.
    fn finish(&self) -> Vec<usize> {
        let usage = json!({ "input_tokens": 60, "output_tokens": 30, "total_tokens": 90 });
        self.site.start(json!({})).finish();
        if self.site.show()["status"] != "done" {
            self.site.stepwell("resume r").exits(0);
        }
        let run = self.site.show();
        assert_eq!(run["output"], json!({ "answer": "All noted.", "turns": 3, "usage": usage }));
        // A request that was lost counts as one that was answered, or before that as a tenth of the cap.
        let turns: Vec<_> = self.model.requests().iter().map(turn_of).collect();
        let lost = match turns[..] {
            [0, 1, 2] => 0.0,
            [0, 0, ..] => 100_000.0,
            _ => 30.0,
        };
        assert_eq!(run["meters"]["model"]["run"].as_f64(), Some(90.0 + lost));
        assert_eq!(self.api.bodies(), ["note 0", "note 1"]);
        turns
    }
}

#[test]
fn a_pause_during_any_request_pays_for_nothing_twice() {
    for (index, flag) in (0..REQUESTS).flat_map(|index| [(index, ""), (index, "--now")]) {
        let stage = Stage::holding(index);
        let run = stage.site.start(json!({}));
        stage.await_request(index);
        let pause = stage.site.spawn(&format!("pause r {flag}"));
        stage.site.await_status("pausing");
        stage.latch.open();
        pause.finish();
        run.finish();
        assert_eq!(stage.model.count() + stage.api.count(), index + 1);
        assert_eq!(stage.finish(), [0, 1, 2]);
    }
}

#[test]
fn a_kill_during_any_request_repeats_only_an_unanswered_call_to_the_model() {
    for index in 0..REQUESTS {
        let stage = Stage::holding(index);
        let run = stage.site.start(json!({}));
        stage.await_request(index);
        run.kill();
        stage.latch.open();
        let mut turns = vec![0, 1, 2];
        if index % 2 == 0 {
            turns.insert(index / 2, index / 2);
        } else {
            let doubt = stage.site.stepwell("resume r").exits(5);
            stage.site.follow(&advised_with(&doubt, "--done")).exits(0);
        }
        assert_eq!(stage.finish(), turns);
    }
}

#[test]
fn a_kill_between_any_two_requests_repeats_nothing() {
    let stage = Stage::holding(usize::MAX);
    let (site, lanes) = (&stage.site, ["plan/agent", "plan/note"]);
    for index in 0..REQUESTS - 1 {
        site.stepwell(&format!("lane pause {}", lanes[(index + 1) % 2])).exits(0);
        site.stepwell(&format!("lane resume {}", lanes[index % 2]));
        let run = site.start(json!({}));
        stage.await_request(index);
        site.await_field("waits_for", "lane");
        run.kill();
    }
    site.stepwell("lane resume plan/agent").exits(0);
    assert_eq!(stage.finish(), [0, 1, 2]);

    let drill = site.stepwell("drill --from r --json").exits(0).json();
    assert_eq!(drill["passed"], drill["possible_cases"]);
    assert_eq!(drill["needs_operator"].as_array().unwrap().len(), NOTES);
}

#[test]
fn the_cap_on_tokens_blocks_an_agent_that_never_ends() {
    let model = Server::start(|request| take_notes(turn_of(request), usize::MAX));
    let (api, cap) = (Server::agreeable(), 4 * TOKENS);
    let site = agent_site(&model, &api);
    let run = site.stepwell(&format!("run plan.toml --name r --json --var tokens={cap}"));
    assert_stopped(&run.exits(5).json(), "blocked", "budget");
    assert_eq!((model.count(), api.count()), (4, 4));

    site.stepwell("resume r --amend plan.toml --var tokens=9000").exits(1).says("max-turns = 50");
    assert_eq!((model.count(), api.count()), (50, 50));
}

#[test]
fn an_agent_that_is_out_of_turns_goes_on_with_more_and_repeats_nothing() {
    let (model, api) =
        (Server::start(|request| take_notes(turn_of(request), 3)), Server::agreeable());
    let site = agent_site(&model, &api);
    site.stepwell("run plan.toml --name r --var turns=2").exits(1);
    site.edit_plan("Take notes.", "Take more notes.");
    let amend = "resume r --amend plan.toml --var turns=4";
    site.stepwell(amend).exits(2).says("add --restart agent to go on from its state");
    assert_eq!(site.stepwell(&format!("{amend} --restart agent")).exits(0).json()["turns"], 4);

    assert_eq!(model.requests().iter().map(turn_of).collect::<Vec<_>>(), [0, 1, 2, 3]);
    assert_eq!((api.count(), model.bodies()[2].contains("Take more notes.")), (3, true));
    site.stepwell("replay r").exits(0);
}

#[test]
fn a_model_grant_that_is_not_safe_gets_a_warning() {
    let server = Server::agreeable();
    let site = agent_site(&server, &server);
    assert_eq!(site.stepwell("check plan.toml").exits(0).stderr, "");
    site.edit_plan("repeat = 'safe'", "");
    site.stepwell("check plan.toml").exits(0).says("cannot ask again after a bad reply");
}

#[test]
fn a_wrong_call_goes_back_to_the_model_as_an_error() {
    let calls = [("nope", "{}"), ("note", r#"{"body": 1}"#), ("note", r#"{"body": "cut o"#)];
    let model = Server::start(move |request| match request.index {
        0 => completion("", &calls.map(|(tool, arguments)| (tool, arguments.to_owned()))),
        _ => completion("Sorry.", &[]),
    });
    let api = Server::agreeable();
    agent_site(&model, &api).run(json!({})).exits(0);
    let messages = &model.requests()[1].json()["messages"];
    for (index, error) in [(2, "has no tool `nope`"), (3, "`body`"), (4, "the input is refused")] {
        let content = text(&messages[index]["content"]);
        assert!(content.starts_with("error: ") && content.contains(error), "{content}");
    }
    assert_eq!(api.count(), 0);
}

#[test]
fn a_bad_reply_is_asked_for_again_and_in_the_end_is_a_clear_failure() {
    let bad_replies: [(fn() -> _, _); 6] = [
        (|| Reply::new(429, "slow down"), "429"),
        (|| Reply::new(503, "overloaded"), "503"),
        (|| Reply::new(200, ""), "is not a chat completion"),
        (|| Reply::new(200, r#"{"choices": [{"mess"#), "is not a chat completion"),
        (|| completion(" ", &[]), "no text and no tool call"),
        (|| Reply::Drop, "unreachable"),
    ];
    let api = Server::agreeable();
    for (bad_reply, failure) in bad_replies {
        let model = Server::start(move |request| match request.index {
            0 => bad_reply(),
            _ => completion("Fine.", &[]),
        });
        assert_eq!(agent_site(&model, &api).run(json!({})).exits(0).json()["output"]["turns"], 1);

        let model = Server::start(move |_| bad_reply());
        let run = agent_site(&model, &api).run(json!({})).exits(1).says(failure).json();
        assert_eq!(run["steps"][0]["attempts"], 4);
    }
}

#[test]
fn anthropics_messages_work_with_the_version_of_the_step_or_of_the_grant() {
    for (headers, version) in [("", "2023-06-01"), ("headers.Anthropic-Version = 'next'", "next")] {
        let model = Server::start(|request| {
            let block = match turn_of(request) {
                0 => {
                    json!({ "type": "tool_use", "id": "t", "name": "note", "input": { "body": "a" } })
                }
                _ => json!({ "type": "text", "text": "Noted." }),
            };
            let usage = json!({ "input_tokens": 5, "output_tokens": 2 });
            Reply::new(200, json!({ "content": [block], "usage": usage }))
        });
        let api = Server::agreeable();
        let site = agent_site(&model, &api);
        site.edit_plan("'usage.total_tokens'", "['usage.input_tokens', 'usage.output_tokens']");
        site.edit_plan("repeat = 'safe'", &format!("repeat = 'safe'\n{headers}"));
        let run = site.stepwell("run plan.toml --var api=anthropic --json").exits(0).json();
        assert_eq!(run["output"]["usage"]["total_tokens"], 14);
        assert_eq!(run["meters"]["model"]["run"].as_f64(), Some(14.0));
        assert_eq!(model.requests()[1].header("anthropic-version"), Some(version));
        assert_eq!(api.bodies(), ["a"]);
    }
}

#[test]
fn a_model_that_is_too_slow_is_asked_twice_and_both_count() {
    let model =
        Server::start(|request| if request.index == 0 { take_notes(0, 1) } else { Reply::Hang });
    let site = agent_site(&model, &Server::agreeable());
    site.edit_plan("repeat = 'safe'", "repeat = 'safe'\ntimeout = '1s'");
    let run = site.run(json!({})).exits(1).says("raise the `timeout` of `model`").json();
    assert_eq!(
        (model.count(), run["meters"]["model"]["run"].as_f64()),
        (3, Some(3.0 * TOKENS as f64))
    );
    site.edit_plan("'1s'", "'1h'");
    site.stepwell("check plan.toml").exits(0).says("would cut a slow model off");
}
