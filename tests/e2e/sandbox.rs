//! What a guest can see and do, and how its faults are reported.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Outcome, Reply, Server, Site};
use crate::{assert_stopped, post, sha256, text};

/// Runs one step of the plugin that has no SDK.
fn bare(step: &str) -> (Outcome, Site) {
    let site = Site::with_plan(&format!(
        "steps = [{{ id = 'main', uses = 'bare.{step}', with = '${{input}}', fuel = 50_000_000 }}]"
    ));
    (site.run(json!({ "a": 1 })), site)
}

#[test]
fn a_component_built_against_the_wit_alone_runs_and_gets_its_context() {
    let run = bare("context").0.exits(0).json();
    let id = text(&run["id"]);
    assert_eq!(run["output"], json!([id, "main", sha256(format!("{id}main")), 1, { "a": 1 }, [1]]));
    assert_eq!(run["steps"][0]["key"], run["output"][2]);
    assert_eq!((id.len(), &id[14..15], id.to_lowercase()), (36, "7", id.to_owned()), "a UUIDv7");
}

#[test]
fn a_trap_shows_the_panic_message_and_named_frames() {
    let failed = Site::scripted(None, "")
        .run(json!({ "ops": [{ "panic": "the kettle is empty" }] }))
        .exits(1);
    let failed = failed
        .says("the kettle is empty")
        .says("at probe::explode")
        .says("at probe::perform")
        .json();
    assert_stopped(&failed, "failed", "trap");
    assert_eq!(failed["steps"][0]["attempts"], 1);

    bare("print-and-trap").0.exits(1).says("my last words");
    Site::scripted(None, "")
        .run(json!({ "ops": ["recurse"] }))
        .exits(1)
        .says("call stack exhausted");
}

#[test]
fn a_failure_keeps_its_message_and_data() {
    let failed =
        Site::scripted(None, "").run(json!({ "ops": [{ "fail": "no\0pe" }] })).exits(1).json();
    assert_stopped(&failed, "failed", "error");
    assert_eq!(
        (&failed["message"], &failed["steps"][0]["data"]),
        (&json!("no\0pe"), &json!(["no\0pe"]))
    );
}

#[test]
fn wasi_has_no_environment_or_folders_and_prints_to_the_log() {
    let (outcome, site) = bare("print");
    assert_eq!(outcome.exits(0).json()["output"], json!([0, 0]));
    let lines = site.stepwell("logs r --json").json_lines();
    assert_eq!(crate::column(&lines.into(), "message"), json!(["one", "two"]));
}

#[test]
fn clocks_and_randomness_are_the_same_after_a_crash_and_differ_between_runs() {
    for uses in ["bare.post-wasi-noise", "probe.script"] {
        let server =
            Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
        let site = Site::with_plan(&format!(
            "grants.api = {{ http = '{}', methods = ['POST'], repeat = 'keyed' }}
             steps = [{{ id = 'main', uses = '{uses}', with = '${{input}}', grants = ['api'] }}]",
            server.url
        ));
        let input = json!({ "ops": [post("{now} {random}")] });
        let run = site.start(input.clone());
        server.await_requests(1);
        run.kill();
        site.stepwell("resume r").exits(0);
        site.spawn_with(&["run", "plan.toml", "--input", &input.to_string()]).finish().exits(0);

        let bodies = server.bodies();
        assert_eq!(bodies[0], bodies[1]);
        assert_ne!(bodies[0].split(' ').nth(1), bodies[2].split(' ').nth(1));
    }
}

#[test]
fn wasi_has_no_sockets() {
    assert_eq!(bare("sockets").0.exits(0).json()["output"], json!([false, false, false]));
}

#[test]
fn a_wasi_sleep_is_real_moves_the_clock_exactly_and_is_skipped_when_replayed() {
    const NAP: Duration = Duration::from_millis(3000);
    let server =
        Server::start(|request| if request.index == 0 { Reply::Hang } else { Reply::ok() });
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'], repeat = 'keyed' }}
         steps = [{{ id = 'main', uses = 'bare.post-after-sleep', with = 3000, grants = ['api'] }}]",
        server.url
    ));
    let (began, run) = (Instant::now(), site.start(json!({})));
    server.await_requests(1);
    run.kill();
    // Slept again, it would not fit in this timeout.
    site.stepwell("resume r --timeout 2900ms").exits(0);
    assert!(server.requests()[0].at - began >= NAP);
    assert_eq!(server.bodies(), ["[1] after 3000 ms"; 2]);
}

#[test]
fn a_wrong_output_fails_the_step() {
    assert_stopped(&bare("not-json").0.exits(1).says("not JSON").json(), "failed", "bad-output");
    assert!(matches!(bare("cyclic-schema").0.code, Some(0 | 1 | 5)));
    assert_stopped(&bare("off-schema").0.exits(1).says("integer").json(), "failed", "bad-output");
}

#[test]
fn a_wait_that_nothing_could_end_fails_the_step() {
    bare("await-signal").0.exits(1).says("gives no name and no timeout");
}

#[test]
fn a_run_stays_pinned_to_the_bytes_it_began_with() {
    let site = Site::scripted(None, "");
    site.write("plan.toml", format!("budget.rounds = 1\n{}", site.read("plan.toml")));
    site.run(json!({ "rounds": 2, "ops": [{ "say": "round {round}" }] })).exits(5);
    site.write("probe.wasm", "something else");
    fs::remove_file(site.path("plan.toml")).unwrap();
    site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
    assert_eq!(site.stepwell("resume r --run-budget rounds=2").exits(0).stdout, "[\"round 1\"]\n");
}

#[test]
fn compiled_code_is_cached_and_never_trusted_when_damaged_or_exposed() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let site = Site::with_plan("steps = [{ id = 'main', uses = 'bare.print' }]");
    site.set_env("STEPWELL_CACHE_DIR", site.path("cache"));
    let only_entry = |folder| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    site.stepwell("run plan.toml").exits(0);
    let file = only_entry(only_entry(site.path("cache/compiled")));
    let is_rewritten_by_a_run = || {
        let before = fs::metadata(&file).unwrap().ino();
        site.stepwell("run plan.toml").exits(0);
        fs::metadata(&file).unwrap().ino() != before
    };
    assert_eq!(fs::metadata(&file).unwrap().mode() & 0o077, 0);
    assert!(!is_rewritten_by_a_run());

    let mut code = fs::read(&file).unwrap();
    code[5000] ^= 1;
    fs::write(&file, code).unwrap();
    assert!(is_rewritten_by_a_run());

    fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
    assert!(is_rewritten_by_a_run());
}

#[test]
fn text_from_a_plugin_cannot_drive_the_terminal() {
    let site = Site::scripted(None, "retries = 1");
    let nasty = "\x1b[2J\u{9b}31m\u{202e}\r\x07";
    let input = json!({ "ops": [{ "log": nasty }, { "write": [nasty, ""] }, { "retry": nasty }] })
        .to_string();
    let mut printed = site
        .spawn_with(&["run", "plan.toml", "--name", "r", "--input", &input])
        .finish()
        .exits(1)
        .all();
    for command in ["show r", "show r --json", "logs r", "logs r --json", "list --json", "cancel r"]
    {
        printed += &site.stepwell(command).exits(0).all();
    }
    assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\r', '\x07']), "{printed:?}");
    assert_eq!(site.stepwell("logs r --json").json_lines()[0]["message"], nasty);
}

#[test]
#[cfg(target_os = "linux")]
fn a_plan_runs_where_address_space_is_scarce() {
    let site = Site::with_plan("steps = [{ id = 'count', uses = 'probe.count', with = 3 }]");
    site.set_env("RAYON_NUM_THREADS", "2");
    site.set_env("TOKIO_WORKER_THREADS", "2");
    assert_eq!(
        site.shell("ulimit -v 3000000; stepwell run plan.toml").finish().exits(0).stdout,
        "3\n"
    );
}
