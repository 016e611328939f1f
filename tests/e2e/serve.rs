//! `serve` as a process: its start, its files, its metrics, its log and its end.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::api::listening;
use crate::support::{Api, Reply, Server, Signal, Site, eventually, repo};
use crate::{column, post};

/// The value of one series.
#[track_caller]
fn metric(api: &Api, series: &str) -> f64 {
    let (text, start) = (api.get("/metrics").is(200).body, format!("stepwell_{series} "));
    let value = text.lines().find_map(|line| line.strip_prefix(&start));
    value.unwrap_or_else(|| panic!("{series} is not in:\n{text}")).parse().unwrap()
}

#[test]
fn each_server_makes_up_a_token_of_its_own() {
    let site = Site::new();
    let (one, mut other) = (Api::serve(&site, ""), Api::serve(&site, ""));
    other.headers.clone_from(&one.headers);
    one.get("/api/runs").is(200);
    other.get("/api/runs").is(401);
    site.stepwell("serve --help").says("[default: 127.0.0.1:");
}

#[test]
fn a_made_up_token_is_in_no_log_but_in_a_file_that_only_its_owner_and_no_step_reads() {
    let site = Site::with_plan(
        "grants.all = { dir = '.' }
         steps = [{ id = 'a', uses = 'std.read', with = { grant = 'all', path = '${input}' }, grants = ['all'] }]",
    );
    site.set_env("STEPWELL_CACHE_DIR", site.path("cache"));
    let api = Api::serve(&site, "--json");
    let file = api.token_file.clone().unwrap();
    let token = fs::read_to_string(&file).unwrap();
    assert!(token.trim().len() == 48 && api.headers.contains(token.trim()));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    api.start("r", json!(file.strip_prefix(site.path("")).unwrap()));
    api.await_run("r", "status", "failed");
    api.get("/api/runs/r").says("which no step reaches");
    api.job.signal(Signal::TERM);
    assert!(!api.job.finish().exits(0).all().contains(token.trim()));
    assert!(!file.exists());
}

#[test]
fn at_a_terminal_the_link_has_the_made_up_token() {
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let (site, name) = (Site::new(), ptsname(&terminal, []).unwrap().into_string().unwrap());
    let _server = site.shell(&format!("exec stepwell serve --listen 127.0.0.1:0 2>{name}"));
    let mut lines = BufReader::new(File::from(terminal)).lines().map(Result::unwrap);
    let mut after = |text| lines.find_map(|line| Some(line.split_once(text)?.1.to_owned()));
    let token = fs::read_to_string(after("the token is in ").unwrap()).unwrap();
    assert_eq!(after("/#token=").unwrap(), token.trim());
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let (site, occupant) = (Site::new(), Server::agreeable());
    let taken = occupant.url.split('/').nth(2).unwrap();
    site.stepwell(&format!("serve --listen {taken}")).exits(2).says("a free HOST:PORT");
    site.stepwell("serve --listen 8080").exits(2).says("cannot listen on `8080`");
    let serve = |flags| site.stepwell(&format!("serve --listen 127.0.0.1:0 {flags}")).exits(2);
    serve("--plans nowhere").says("cannot read the folder nowhere");
    site.set_env("STEPWELL_READ_TOKEN", "same");
    site.set_env("STEPWELL_TOKEN", "same");
    serve("").says("STEPWELL_READ_TOKEN is the same");
    site.set_env("STEPWELL_TOKEN", "two words");
    assert!(!serve("").says("cannot be sent in a header").all().contains("two words"));
}

#[test]
fn every_file_of_the_console_is_served_without_a_token_under_a_strict_policy() {
    let site = Site::new();
    let mut api = Api::serve(&site, "");
    api.headers.clear();
    for file in fs::read_dir(repo("host/src/server/console")).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let (path, media_type) = match name.split_once('.').unwrap().1 {
            "html" => ("/".to_owned(), "text/html"),
            "js" => (format!("/console/{name}"), "text/javascript"),
            "css" => (format!("/console/{name}"), "text/css"),
            "svg" => (format!("/console/{name}"), "image/svg+xml"),
            "d.ts" => continue,
            _ => panic!("{name} is of no known type"),
        };
        let answer = api.send(&format!("GET {path}"), "");
        assert!(answer.body == fs::read_to_string(file.path()).unwrap(), "{name} is not served");
        assert!(answer.header("content-type").unwrap().starts_with(media_type));
        assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
        let policy = answer.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
}

#[test]
fn a_plugin_or_a_secret_that_is_slow_to_read_holds_up_nothing_else() {
    let server = Server::agreeable();
    let site = Site::scripted(Some((&server, "headers.x-key = '${secret.KEY}'")), "");
    site.write("other.toml", "steps = [{ id = 'a', uses = 'std.echo' }]");
    site.set_env("TOKIO_WORKER_THREADS", "1");
    site.set_env("STEPWELL_SECRETS_DIR", site.path("secrets"));
    let plugin = fs::read(site.path("probe.wasm")).unwrap();
    site.follow("rm probe.wasm && mkdir secrets && mkfifo probe.wasm secrets/KEY").exits(0);
    let api = Api::serve(&site, "");

    std::thread::scope(|scope| {
        scope.spawn(|| api.start("r", json!({ "ops": [post("x")] })));
        for (pipe, content) in [("probe.wasm", &*plugin), ("secrets/KEY", b"made-up-key")] {
            // This opens once the server has begun to read.
            let mut writer = fs::File::options().write(true).open(site.path(pipe)).unwrap();
            let other = api.post("/api/runs", json!({ "plan": "other" })).is(201).json();
            api.await_run(crate::text(&other["id"]), "status", "done");
            std::io::Write::write_all(&mut writer, content).unwrap();
        }
    });
    api.await_run("r", "status", "done");
}

#[test]
fn metrics_count_what_the_worker_did_and_tell_where_the_store_stands() {
    let server =
        Server::start(|request| if request.body == "lost" { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "")), "");
    let api = Api::serve(&site, "");
    api.start("fine", json!({ "ops": [post("x")], "rounds": 3 }));
    api.start("lost", json!({ "ops": [post("lost")] }));
    let runs =
        [api.await_run("fine", "status", "done"), api.await_run("lost", "status", "blocked")];
    api.post("/api/lanes/pause", json!({ "lane": "plan/main" })).is(200);
    for name in ["held", "paused"] {
        api.start(name, listening());
        api.await_run(name, "waits_for", "lane");
    }
    api.post("/api/runs/paused/pause", json!({})).is(200);
    assert_eq!(metric(&api, "plans_never_drilled"), 1.0);
    site.stepwell("drill --from fine --max-cases 1").exits(0);

    let fuel = runs.iter().map(|run| run["totals"]["fuel"].as_f64().unwrap()).sum();
    for (series, value) in [
        (r#"runs{status="done"}"#, 1.0),
        (r#"runs{status="blocked"}"#, 1.0),
        (r#"runs{status="failed"}"#, 0.0),
        ("rounds_total", 3.0),
        ("fuel_total", fuel),
        ("effects_total", 4.0),
        ("effects_in_doubt", 1.0),
        (r#"pause_seconds_count{layer="drain"}"#, 1.0),
        (r#"lane_waiting{lane="plan/main"}"#, 1.0),
        (r#"lane_running{lane="plan/main"}"#, 0.0),
        (r#"lane_paused{lane="plan/main"}"#, 1.0),
        ("plans_never_drilled", 0.0),
    ] {
        assert_eq!(metric(&api, series), value, "{series}");
    }
    assert!(metric(&api, "commit_seconds_count") > 10.0);
    assert!(metric(&api, r#"drill_age_seconds{plan="plan"}"#) < 3600.0);
}

#[test]
fn labels_are_escaped_and_bounded() {
    let site = Site::new();
    let api = Api::serve(&site, "");
    for lane in (0..119).map(|index| format!("lane-{index}")).chain([r#"a"} \"#.to_owned()]) {
        api.send("POST /api/lanes/pause", &json!({ "lane": lane, "new": true }).to_string())
            .is(200);
    }
    assert_eq!(api.get("/metrics").body.matches("stepwell_lane_paused{").count(), 101);
    assert_eq!(metric(&api, r#"lane_paused{lane=""}"#), 20.0);
    assert_eq!(metric(&api, r#"lane_paused{lane="a\"} \\"}"#), 1.0);
}

#[test]
fn with_json_each_line_of_the_log_is_an_object_that_names_the_run_and_the_step() {
    for command in ["worker", "serve --listen 127.0.0.1:0"] {
        let site = Site::scripted(None, "");
        site.write("input", json!({ "ops": [{ "fail": "no\n\u{202E}" }] }).to_string());
        let id = site.stepwell("run plan.toml --detach --input @input").exits(0).stdout;
        let job = site.spawn(&format!("{command} --json"));
        job.await_note("\"failed\"");
        job.signal(Signal::TERM);
        let log = job.finish().exits(0).stderr;
        let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
        let about_run = Value::from_iter(lines.into_iter().filter(|line| line["run"] == id.trim()));
        assert_eq!(column(&about_run, "message"), json!(["step failed", "failed"]));
        assert_eq!(column(&about_run, "step"), json!(["main", null]));
        assert_eq!(about_run[0]["detail"], r"no\n\u{202e}");
    }
}

#[test]
fn on_sigterm_it_answers_while_it_drains_and_no_client_keeps_it() {
    let (server, latch) = Server::holding(0);
    let site = Site::scripted(Some((&server, "")), "");
    site.set_env("STEPWELL_CAP_API_WAIT", "1h");
    let api = Api::serve(&site, "");
    let unfinished =
        format!("POST /api/runs HTTP/1.1\r\n{}Content-Length: 9\r\n\r\n{{", api.headers);
    let (_stalled, events) = ([api.connect("GET /"), api.connect(&unfinished)], api.events());
    api.start("r", json!({ "rounds": 3, "ops": [post("{round}")] }));
    server.await_requests(1);

    api.job.signal(Signal::TERM);
    eventually("the server is unhealthy", || api.get("/healthz").status == 503);
    assert_eq!(api.get("/api/runs/r").is(200).json()["status"], "running");
    latch.open();
    api.job.finish().exits(0);
    events.for_each(|(_, run)| assert_eq!(run["name"], "r"));

    let run = site.show();
    assert_eq!((&run["status"], &run["orphaned"]), (&json!("queued"), &json!(false)));
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(server.bodies(), ["0", "1", "2"]);
}
