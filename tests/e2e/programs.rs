//! Command grants and `std.command`.

use rustix::process::Pid;
use serde_json::json;

use crate::support::{Site, eventually};
use crate::{advised, assert_stopped, column, text};

/// A site whose grant `sh` runs this script, with these further lines.
fn scripted(script: &str, grant: &str) -> Site {
    let site = Site::with_plan(&format!(
        "[grants.sh]\ncommand = ['sh', 'script', '${{vars.x}}']\n{grant}\n[vars]\nx = 'fixed word'\n\
         [[steps]]\nid = 'main'\nuses = 'std.command'\nwith = '${{input}}'\ngrants = ['sh']"
    ));
    site.write("script", script);
    site
}

/// Signals its own group, and then starts a child and a grandchild that would live for an hour, and waits for them.
const FAMILY: &str =
    "trap '' TERM; kill 0; sh -c 'sleep 3600 & echo $! >grandchild; wait' & echo $$ >child; wait";

fn await_family(site: &Site) -> [String; 2] {
    ["child", "grandchild"].map(|file| {
        eventually("the command has started", || site.read(file).ends_with('\n'));
        site.read(file).trim().to_owned()
    })
}

fn await_death(pid: &str) {
    // Where nothing reaps orphans, they stay as zombies.
    let is_zombie = || {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "))
    };
    let is_gone = || {
        rustix::process::test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_err()
    };
    eventually("the process is dead", || is_gone() || is_zombie());
}

#[test]
fn a_command_gets_its_arguments_as_they_are_its_key_and_a_clean_environment() {
    let site =
        scripted("printf '<%s>' \"$@\"; cat; env | sort >&2", "args = '[^-].*'\nenv.TEAM = 'a b'");
    site.set_env("STEPWELL_SECRET_OTHER", "made-up");
    let run = site
        .run(json!({ "grant": "sh", "args": ["$(touch x); *", "é"], "stdin": "in" }))
        .exits(0)
        .json();
    assert_eq!(run["output"]["stdout"], "<fixed word><$(touch x); *><é>in");
    let environment = text(&run["output"]["stderr"])
        .lines()
        .filter(|line| !["PWD=", "SHLVL=", "_="].iter().any(|own| line.starts_with(own)));
    let key = format!("STEPWELL_KEY={}", text(&run["effects"][0]["key"]));
    assert_eq!(
        environment.collect::<Vec<_>>(),
        ["PATH=/usr/local/bin:/usr/bin:/bin", &key, "TEAM=a b"]
    );
    assert_eq!(
        (&run["effects"][0]["kind"], &run["effects"][0]["answer"]),
        (&json!("command"), &json!("exit 0"))
    );
}

#[test]
fn an_argument_that_is_not_granted_is_denied_with_the_line_that_would_allow_it() {
    for (grant, line) in [
        ("", "args = '\\-\\-force'"),
        ("args = \"it's\"", r#"args = "it's|\\-\\-force""#),
        ("args = '\\w+'", "args = '\\w+|\\-\\-force' under [grants.sh]"),
    ] {
        let site = scripted("touch ran", grant);
        site.run(json!({ "grant": "sh", "args": ["--force"] })).exits(1).says(line);
        assert!(!site.path("ran").exists());
    }
}

#[test]
fn a_program_that_is_missing_is_warned_of_and_takes_no_effect() {
    let site = scripted("", "");
    site.edit_plan("['sh', 'script'", "['no-such-program'");
    let failed = site
        .run(json!({ "grant": "sh" }))
        .exits(1)
        .says("warning: plan.toml:1:")
        .says("no program `no-such-program` on the PATH");
    assert_eq!(column(&failed.json()["effects"], "sends"), json!([0]));
}

#[test]
fn a_command_that_fails_may_have_taken_effect_so_repeat_decides() {
    let script = "echo $STEPWELL_KEY >>keys; echo oops >&2; test -e mended";
    let site = scripted(script, "");
    site.run(json!({ "grant": "sh" })).exits(1).says("exited with status 1: oops");
    let blocked = site.stepwell("resume r").exits(5);
    site.follow(&format!("{} --status 300", advised(&blocked))).exits(2).says("from 0 to 255");
    site.follow(&format!("{} --body 7", advised(&blocked))).exits(0);
    assert_eq!(
        site.stepwell("resume r").exits(0).json(),
        json!({ "status": 0, "stdout": "7", "stderr": "", "json": 7 })
    );
    assert_eq!(site.read("keys").lines().count(), 1);

    let site = scripted(script, "repeat = 'keyed'");
    site.run(json!({ "grant": "sh" })).exits(1);
    site.write("mended", "");
    let key =
        text(&site.stepwell("resume r --json").exits(0).json()["effects"][0]["key"]).to_owned();
    assert_eq!(site.read("keys"), format!("{key}\n{key}\n"));
}

#[test]
fn a_commands_whole_group_dies_with_its_worker_its_pause_or_its_timeout() {
    for end in ["kill", "pause", "timeout"] {
        let site = scripted(FAMILY, if end == "timeout" { "timeout = '3s'" } else { "" });
        let run = site.start(json!({ "grant": "sh" }));
        let family = await_family(&site);
        match end {
            "kill" => drop(run.kill()),
            "pause" => drop(site.stepwell("pause r --budget 1s").exits(0).says("in doubt")),
            _ => drop(run.finish().says("killed at the grant's timeout")),
        }
        family.iter().for_each(|pid| await_death(pid));
        assert_stopped(&site.stepwell("resume r --json").json(), "blocked", "in-doubt");
    }
}

#[test]
fn what_a_command_leaves_running_is_killed_and_does_not_hold_up_its_answer() {
    let site = scripted("sleep 3600 & echo $!", "");
    let run = site.run(json!({ "grant": "sh", "stdin": "unread".repeat(15_000) })).exits(0).json();
    await_death(text(&run["output"]["stdout"]).trim());
}

#[test]
fn a_secret_that_a_command_prints_or_leaves_in_a_file_reaches_neither_the_step_nor_the_store() {
    let site = scripted(
        "echo \"$TOKEN\" | tee leak; echo \"bad $TOKEN\" >&2",
        "env.TOKEN = '${secret.TOKEN}'",
    )
    .on_sqlite();
    site.edit_plan("[plugins]", "[[steps]]\nid = 'read'\nuses = 'std.read'\nwith = { grant = 'here', path = 'leak' }\ngrants = ['here']\n[grants.here]\ndir = '.'");
    site.set_env("STEPWELL_SECRET_TOKEN", "made-up-token");
    let run = site.run(json!({ "grant": "sh" })).exits(0).json();
    let printed = &run["steps"][0]["output"];
    assert_eq!(
        [&printed["stdout"], &printed["stderr"], &run["output"]["text"]],
        ["[redacted]\n", "bad [redacted]\n", "[redacted]\n"]
    );
    assert_eq!(site.read("leak"), "made-up-token\n");
    site.follow("grep -r made-up-token store").exits(1);
}

#[test]
fn an_option_is_denied_unless_the_pattern_spells_out_its_dash() {
    let run = |pattern: &str, argument: &str| {
        scripted("", &format!("args = '{pattern}'"))
            .run(json!({ "grant": "sh", "args": [argument] }))
    };
    for pattern in [r"[\w/.-]+", ".*", r"\S+|-n"] {
        run(pattern, "--upload-pack").exits(1).says("an option needs its `-` spelt out");
        run(pattern, "a-b").exits(0);
    }
    run(r"\S+|-n", "-n").exits(0);
    run(r"--depth=\d+", "--depth=1").exits(0);
    run("-?.*", "--anything").exits(0);
}
