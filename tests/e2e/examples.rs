//! The examples that ship with Stepwell.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use self::database::Database;
use crate::support::{Reply, Server, Signal, Site, eventually, plugin, repo};
use crate::{column, text};

#[path = "../../plugins/migrate/examples/api/database.rs"]
pub mod database;
#[path = "../../plugins/forge/examples/world/world.rs"]
pub mod world;

#[test]
fn the_launch_example_is_paused_and_resumed() {
    let site = Site::new();
    site.write("plugins/std/launch.toml", fs::read(repo("plugins/std/launch.toml")).unwrap());
    let run = site.spawn("run plugins/std/launch.toml --name demo --var gap-ms=1500");
    run.await_note("hold-3: ");
    run.signal(Signal::INT);
    run.finish().exits(3).says("paused: ").says("stepwell resume demo");

    let id = site.stepwell("resume demo --json").exits(0).json()["id"].clone();
    assert_eq!(site.read("out/launch.log"), format!("run {}\n3\n2\n1\nliftoff\n", text(&id)));
}

/// Runs the release plan against a forge whose checks end in `verdict` at the third look.
fn release(verdict: &'static str) -> (Value, Vec<String>) {
    let looks = AtomicUsize::new(0);
    let server = Server::start(move |request| {
        match (request.path.as_str(), request.header("authorization")) {
            ("/hooks/made-up", None) => Reply::ok(),
            (_, token) if token != Some("Bearer made-up-token") => Reply::new(401, ""),
            ("/repos/acme/app/pulls", _) => Reply::new(
                201,
                json!({ "number": 7, "html_url": "https://forge.example/7", "head": { "sha": "abc" }, "state": "open" }),
            ),
            ("/repos/acme/app/commits/abc/status", _) => Reply::new(
                200,
                json!({ "state": if looks.fetch_add(1, Ordering::SeqCst) < 2 { "pending" } else { verdict } }),
            ),
            ("/repos/acme/app/issues/7/comments", _) => Reply::new(201, json!({ "id": 70 })),
            _ => Reply::new(404, ""),
        }
    });
    let site = Site::new();
    fs::copy(repo("plugins/forge/release.toml"), site.path("release.toml")).unwrap();
    fs::copy(plugin("plugins/forge"), site.path("forge.wasm")).unwrap();
    site.set_env("STEPWELL_SECRET_FORGE", "made-up-token");
    site.set_env("STEPWELL_SECRET_CHAT_HOOK", format!("{}/hooks/made-up", server.url));
    let run = site.stepwell(&format!(
        r#"run release.toml --json --var forge={} --var poll-ms=5 --input {{"branch":"v2"}}"#,
        server.url
    ));

    let mut writes: Vec<_> = server.bodies().into_iter().filter(|body| !body.is_empty()).collect();
    writes.sort();
    (run.exits(0).json(), writes)
}

#[test]
fn the_release_plan_opens_a_pull_request_comments_and_notifies() {
    let (run, writes) = release("success");
    assert_eq!(column(&run["steps"], "rounds"), json!([1, 3, 1, 1]));
    assert_eq!(
        writes,
        [
            r#"{"base":"main","head":"v2","title":"Release v2"}"#,
            r#"{"body":"The checks passed. Ready to merge."}"#,
            r#"{"text":"https://forge.example/7 is open. Checks passed: true"}"#,
        ]
    );
}

#[test]
fn the_release_plan_skips_the_comment_when_the_checks_fail() {
    let (run, writes) = release("failure");
    assert_eq!(column(&run["steps"], "status"), json!(["done", "done", "skipped", "done"]));
    assert_eq!(writes.len(), 2);
}

#[test]
fn the_triage_agent_comments_once_in_its_lane_and_asks_before_a_pull_request() {
    let server = Server::start(|request| {
        let (status, body) = world::answer(&request.method, &request.path, &request.body);
        Reply::new(status, body)
    });
    let writes = || {
        let posts = server.requests().into_iter().filter(|request| request.method == "POST");
        let paths =
            posts.filter_map(|post| Some(post.path.strip_prefix("/repos/acme/app/")?.to_owned()));
        let mut paths: Vec<_> = paths.collect();
        paths.sort();
        paths
    };
    let site = Site::new();
    fs::copy(repo("plugins/forge/triage.toml"), site.path("triage.toml")).unwrap();
    fs::copy(plugin("plugins/forge"), site.path("forge.wasm")).unwrap();
    site.set_env("STEPWELL_SECRET_FORGE", "made-up-token");
    site.set_env("STEPWELL_SECRET_MODEL", "made-up-key");
    let command = format!("run triage.toml --var forge={0} --var llm={0}/v1/", server.url);

    site.stepwell("lane pause comments").exits(0);
    let run = site.spawn(&format!("{command} --name r"));
    run.await_note("triage/1.2 (create_pr): waiting for approval");
    site.stepwell("approve r triage/1.2").exits(0).says(r#""base":"main""#);
    run.await_note("(create_pr): done");
    assert_eq!(writes(), ["pulls"]);
    site.stepwell("lane resume comments").exits(0);
    run.finish().exits(0).says("I made 3 calls, and 0 failed.");

    site.stepwell(&command).exits(0).says("I made 3 calls, and 0 failed.");
    assert_eq!(writes(), ["issues/1/comments", "issues/2/comments", "pulls"]);
}

#[test]
fn the_migration_outlives_a_kill_and_an_expired_lock_and_can_be_undone() {
    let database = Arc::new(Mutex::new(Database::default()));
    let served = database.clone();
    let server = Server::start(move |request| {
        let key = request.header("idempotency-key");
        let (status, body) =
            served.lock().unwrap().answer(&request.method, &request.path, key, &request.body);
        Reply::new(status, body)
    });
    let rows =
        || database.lock().unwrap().answer("GET", "/new", None, "").1["rows"].as_u64().unwrap();
    let site = Site::new();
    fs::copy(repo("plugins/migrate/migrate.toml"), site.path("migrate.toml")).unwrap();
    fs::copy(plugin("plugins/migrate"), site.path("migrate.wasm")).unwrap();

    let vars = format!("--var api={} --var lock-ms=8000 --var rest-ms=0", server.url);
    let run = site.spawn(&format!("run migrate.toml --name r {vars}"));
    eventually("a tenth is copied", || rows() >= 10_000);
    run.kill();
    let run = site.spawn("resume r");
    eventually("a third is copied", || rows() >= 33_000);
    site.stepwell("pause r").exits(0).says("table-lock expires in");
    run.finish().exits(3);
    eventually("the lock has expired", || {
        site.stepwell("show r").stdout.contains("table-lock expired")
    });

    assert_eq!(site.stepwell("resume r").exits(0).json(), json!({ "rows": database::OLD_ROWS }));
    site.stepwell("logs r").says("the lock has expired; taking it again");
    site.stepwell("undo r").exits(0);
    assert_eq!(rows(), 0);
}

#[test]
fn the_invoice_job_reminds_of_each_overdue_invoice_once() {
    let site = Site::new();
    let service =
        site.shell(&format!("exec python3 '{}' 0", repo("examples/invoices/service.py").display()));
    site.write("plan.toml", fs::read(repo("examples/invoices/plan.toml")).unwrap());
    site.set_env("STEPWELL_SECRET_ERP", "example-secret");
    let run = |name: &str| {
        site.stepwell(&format!("run plan.toml --name {name} --var erp={}", service.await_address()))
            .exits(0)
    };
    let first = run("first").says("20 items: 20 done");
    assert_eq!(run("second").says("20 items: 20 reused").stdout, first.stdout);
    assert_eq!(service.notes().matches("reminded INV-").count(), 20);
    assert_eq!(
        column(&site.stepwell("list --label invoice=INV-42 --json").json(), "name"),
        json!(["second", "first"])
    );
}

#[test]
fn the_invoice_script_pages_and_reminds_of_each_overdue_invoice_once() {
    let site = Site::new();
    let service =
        site.shell(&format!("exec python3 '{}' 0", repo("examples/invoices/service.py").display()));
    for file in ["script.toml", "remind.ts"] {
        site.write(file, fs::read(repo("examples/invoices").join(file)).unwrap());
    }
    site.set_env("STEPWELL_SECRET_ERP", "example-secret");
    for _ in 0..2 {
        let run = format!("run script.toml --var erp={}", service.await_address());
        assert_eq!(site.stepwell(&run).exits(0).stdout, "20\n");
    }
    assert_eq!(service.notes().matches("reminded INV-").count(), 20);
}

#[test]
fn the_readme_shows_the_countdown_which_survives_a_kill() {
    let (site, readme) = (Site::new(), fs::read_to_string(repo("README.md")).unwrap());
    for file in ["plan.toml", "countdown.ts"] {
        let text = fs::read_to_string(repo("examples/countdown").join(file)).unwrap();
        assert!(readme.contains(&text), "{file}");
        site.write(file, text.replace("4000", "500"));
    }
    let job = site.start(json!({}));
    eventually("it counts", || site.read("out/countdown.log").contains('3'));
    job.kill();
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["output"], "3\n2\n1\nliftoff\n");
}
