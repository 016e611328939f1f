//! The commands that look, their JSON, and how runs are named.

use serde_json::{Value, json};

use crate::support::{Server, Site};
use crate::{advised, column, post, text};

const ECHO: &str = "steps = [{ id = 'echo', uses = 'std.echo', with = '${input}' }]";

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_json_has_exactly_the_documented_fields() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "")), "");
    let run = site.run(json!({ "ops": [post("x"), { "log": "hi" }] })).exits(0).json();
    let summary = &site.stepwell("list --json").json()[0];

    assert_eq!(
        keys(summary),
        "created_at id labels message name orphaned output output_bytes pause plan reason status totals undo waits_for worker"
    );
    assert_eq!(
        keys(&run),
        "advice approvers created_at effects history id input labels leases message meters name orphaned output output_bytes pause plan queued_signals reason status steps totals undo waits_for worker"
    );
    assert_eq!(keys(&run["totals"]), "effects fuel rounds steps");
    assert_eq!(
        keys(&run["steps"][0]),
        "attempts data fuel held_writes input input_hash is_agent items key labels lane message output path reason reused_from rounds signals status tool waits_for waits_for_run wake_at"
    );
    assert_eq!(
        keys(&run["effects"][0]),
        "answer at grant is_resolved key kind note request sends set_aside status step summary write"
    );
    assert_eq!(keys(&run["history"][0]), "action actor at reason");
    assert_eq!(keys(&site.stepwell("logs r --json").json()), "at level message round step");
    assert_eq!(
        (&run["plan"], &run["steps"][0]["lane"], &run["effects"][0]["kind"]),
        (&json!("plan"), &json!("plan/main"), &json!("http"))
    );
    assert!(humantime::parse_rfc3339(text(&run["effects"][0]["at"])).is_ok());
    assert_eq!(site.stepwell("--json wait r").exits(0).json(), run);
}

#[test]
fn in_a_pipe_progress_is_plain_lines_on_stderr_and_stdout_is_the_output() {
    let site = Site::with_plan(ECHO);
    let run = site.stepwell("run plan.toml --name r --input [1]").exits(0);
    let id = text(&site.show()["id"]).to_owned();
    assert_eq!(run.stdout, "[1]\n");
    assert_eq!(
        run.stderr,
        format!(
            "run {id} (r) of plan\necho: running\necho: done\ndone: 1 step, 1 round, 0 effects\n"
        )
    );
}

#[test]
fn on_a_terminal_progress_is_a_live_line() {
    use std::io::Read;

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let site = Site::with_plan("steps = [{ id = 'nap', uses = 'std.sleep', with.ms = 3_600_000 }]");
    site.set_env("TERM", "xterm");
    let _run = site.shell(&format!(
        "exec stepwell run plan.toml 2>{}",
        ptsname(&terminal, []).unwrap().to_str().unwrap()
    ));

    let (mut terminal, mut screen) = (std::fs::File::from(terminal), Vec::new());
    crate::support::eventually("the line is drawn", || {
        let mut more = [0; 1024];
        let length = terminal.read(&mut more).unwrap_or(0);
        screen.extend_from_slice(&more[..length]);
        let screen = String::from_utf8_lossy(&screen);
        screen.contains("0/1 steps") && screen.contains("nap: waiting") && screen.contains('\r')
    });
}

#[test]
fn a_run_is_found_by_name_id_or_either_end_of_its_id() {
    let site = Site::with_plan(ECHO);
    let id = text(&site.stepwell("run plan.toml --name nightly --json").json()["id"]).to_owned();
    site.stepwell("run plan.toml").exits(0);
    for typed in ["nightly", &id, &id[..30], &id[28..], &id[28..].to_uppercase()] {
        assert_eq!(site.stepwell(&format!("show {typed} --json")).exits(0).json()["id"], id);
    }
    site.stepwell(&format!("show {}", &id[..2])).exits(2).says("more than one run");
    for command in ["show", "pause", "cancel", "resume", "logs", "wait"] {
        site.stepwell(&format!("{command} nigthly")).exits(2).says("did you mean `nightly`?");
    }
    site.stepwell("show %").exits(2).says("there is no run `%`");
}

#[test]
fn a_name_in_use_attaches_to_the_same_job_and_refuses_another() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    let input = json!({ "ops": [post("x")], "rounds": 1 });
    let first = site.start(input.clone());
    server.await_requests(1);
    let reordered = format!(r#"{{ "rounds": 1, "ops": [{}] }}"#, post("x"));
    let second =
        site.spawn_with(&["run", "plan.toml", "--json", "--name", "r", "--input", &reordered]);
    second.await_note("(r) of plan");

    site.run(json!({ "ops": [] })).exits(2).says("the name `r` is in use").says("another input");
    site.write("other.toml", site.read("plan.toml"));
    site.spawn_with(&["run", "other.toml", "--name", "r", "--input", &reordered])
        .finish()
        .exits(2)
        .says("of the plan `plan`");
    site.stepwell("resume r").exits(1).says("a live worker has it");

    latch.open();
    assert_eq!(first.finish().exits(0).json(), second.finish().exits(0).json());
    site.run(input).exits(0);
    assert_eq!(server.count(), 1);
}

#[test]
fn attaching_never_resumes_a_stopped_run() {
    let site = Site::with_plan(ECHO);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("pause r").exits(0);
    assert_eq!(site.run(json!({})).exits(3).json()["totals"]["rounds"], 0);
}

#[test]
fn a_batch_prints_a_line_for_each_run_and_exits_with_the_highest_code() {
    let site = Site::scripted(None, "fuel = 1_000_000");
    site.write("inputs.jsonl", "{\"ops\":[\"spin-forever\"]}\n\n{\"ops\":[{\"fail\":\"no\"}]}\n{\"ops\":[{\"append\":[\"log\",\"x\"]}]}\n");
    for _ in 0..2 {
        let lines: Value = site
            .stepwell("run plan.toml --inputs inputs.jsonl --name b --json")
            .exits(5)
            .json_lines()
            .into();
        assert_eq!(column(&lines, "name"), json!(["b-1", "b-3", "b-4"]));
        assert_eq!(column(&lines, "status"), json!(["blocked", "failed", "done"]));
        assert!(lines[0].get("steps").is_none());
    }
    assert_eq!(site.read("files/log"), "x");
    site.stepwell("run plan.toml --inputs inputs.jsonl --name b")
        .exits(5)
        .says("b-3  failed (error)  no")
        .says("stepwell show b-1");

    let listed = |flags: &str| {
        column(&site.stepwell(&format!("list --json {flags}")).exits(0).json(), "name")
    };
    assert_eq!(listed(""), json!(["b-4", "b-3", "b-1"]));
    assert_eq!(listed("--limit 1 --plan plan"), json!(["b-4"]));
    assert_eq!(listed("--status blocked,failed"), json!(["b-3", "b-1"]));
    assert_eq!(listed("--plan other"), json!([]));
    site.stepwell("list --status pasued").exits(2).says("`paused`");
}

#[test]
fn an_empty_batch_says_so() {
    let site = Site::with_plan(ECHO);
    site.write("inputs.jsonl", "\n");
    site.stepwell("run plan.toml --inputs inputs.jsonl").exits(0).says("has no inputs");
}

#[test]
fn show_has_the_latest_hundred_and_full_has_all() {
    let step = |n| {
        format!(
            "{{ id = 's{n}', uses = 'std.read', with = {{ grant = 'here', path = 'plan.toml' }}, grants = ['here'] }},"
        )
    };
    let site = Site::with_plan(&format!(
        "grants.here.dir = '.'\nsteps = [{}]",
        (0..120).map(step).collect::<String>()
    ));
    let run = site.run(json!({})).exits(0).json();
    assert_eq!(
        (&run["steps"][0]["path"], &run["effects"][0]["step"], &run["steps"][99]["path"]),
        (&json!("s20"), &json!("s20"), &json!("s119"))
    );
    assert_eq!(site.show()["effects"].as_array().unwrap().len(), 120);
    site.stepwell("show r").says("20 steps more; --full shows all");
}

#[test]
fn logs_follow_a_run_to_its_end() {
    let site = Site::scripted(None, "");
    let input = json!({ "rounds": 600, "ops": [{ "log": "{round}" }] }).to_string();
    site.spawn_with(&["run", "plan.toml", "--name", "r", "--detach", "--input", &input])
        .finish()
        .exits(0);
    let (follower, waiter) = (site.spawn("logs r --follow --json"), site.spawn("wait r"));
    waiter.await_note("waiting for a worker");
    site.stepwell("worker --until-idle").exits(0);
    let expected: Value = (0..600).map(|round| round.to_string()).collect();
    assert_eq!(column(&follower.finish().exits(0).json_lines().into(), "message"), expected);
    waiter.finish().exits(0);
}

#[test]
fn a_follower_ends_when_its_reader_leaves() {
    let site = Site::scripted(None, "");
    let _run = site.start(json!({ "rounds": 999_999, "sleep_ms": 10, "ops": [{ "log": "tick" }] }));
    site.await_log("tick");
    assert_eq!(site.shell("stepwell logs r --follow | head -n 1").finish().exits(0).stderr, "");
}

#[test]
fn advice_can_be_pasted_whatever_the_name_and_the_store() {
    let site = Site::with_plan(ECHO);
    let with_store = |arguments: &[&str]| {
        site.spawn_with(&[arguments, &["--store", "my store"]].concat()).finish()
    };
    with_store(&["run", "plan.toml", "--detach", "--name", "it's $(late)"]).exits(0);
    site.shell(&advised(&with_store(&["pause", "it's $(late)"]).exits(0))).finish().exits(0);
    with_store(&["list"])
        .says("it's $(late)  plan  done")
        .says(site.path("my store").to_str().unwrap());
}
