//! The plans of the first release's examples and manual, as they were, with its builds of their plugins.

use std::fs;
use std::sync::Mutex;

use serde_json::json;

use crate::examples::database::{Database, OLD_ROWS};
use crate::examples::world;
use crate::release::{copy_files, releases};
use crate::support::{Reply, Server, Site, cache_of, plugin, repo};

/// What a block of the manual leaves out, before it and after it.
const SURROUNDINGS: [(&str, &str, &str); 3] = [
    ("caps-1.toml", "steps = [{ id = 'a', uses = 'std.echo' }]", ""),
    (
        "plans-2.toml",
        "plugins.forge = 'forge.wasm'
         grants.api = { http = 'https://forge.example/repos/acme/app/', methods = ['GET', 'POST'] }",
        "",
    ),
    (
        "plans-3.toml",
        "",
        "[[steps]]\nid = 'push'\nuses = 'std.command'\nwith.grant = 'git'\ngrants = ['git']",
    ),
];

fn examples(release: &str) -> Site {
    let site = Site::new();
    copy_files(&repo("tests/fixtures").join(release).join("examples"), &site, "a/b");
    // Later releases keep only the blocks that are whole plans.
    for (name, before, after) in SURROUNDINGS.iter().filter(|_| release == "0.1.0") {
        let name = format!("a/b/{name}");
        site.write(&name, format!("{before}\n{}\n{after}", site.read(&name)));
    }
    for secret in ["FORGE", "MODEL", "SHOP", "GIT"] {
        site.set_env(&format!("STEPWELL_SECRET_{secret}"), "made-up-token");
    }
    site
}

/// The first release's examples, with every made-up host replaced by a forge on loopback.
fn examples_with_forge() -> (Site, Server) {
    let server = Server::start(|request| match request.path.as_str() {
        "/v1/refunds" | "/hooks/made-up" | "/repos/acme/app/branches/v2" => Reply::ok(),
        "/repos/acme/app/commits/abc/status" => Reply::new(200, json!({ "state": "success" })),
        "/repos/acme/app/issues/3/comments" => Reply::new(201, json!({ "id": 70 })),
        path => {
            let (status, body) = world::answer(&request.method, path, &request.body);
            Reply::new(status, body)
        }
    });
    let site = examples("0.1.0");
    site.set_env("STEPWELL_SECRET_CHAT_HOOK", format!("{}/hooks/made-up", server.url));
    for name in plans_of(&site) {
        let hosts = ["https://forge.example", "https://shop.example", "http://127.0.0.1:8078"];
        let point = |plan: String, host: &&str| plan.replace(host, &server.url);
        site.write(&name, hosts.iter().fold(site.read(&name), point));
    }
    (site, server)
}

fn plans_of(site: &Site) -> Vec<String> {
    let files = fs::read_dir(site.path("a/b")).unwrap();
    let names = files.map(|file| format!("a/b/{}", file.unwrap().file_name().display()));
    names.filter(|name| name.ends_with(".toml")).collect()
}

/// The paths that were posted to, with their bodies.
fn writes(server: &Server) -> Vec<String> {
    let posts = server.requests().into_iter().filter(|request| request.method == "POST");
    posts.map(|post| format!("{} {}", post.path.rsplit('/').next().unwrap(), post.body)).collect()
}

#[test]
fn every_plan_passes_check() {
    for release in releases() {
        let site = examples(release.file_name().unwrap().to_str().unwrap());
        site.write("a/b/checkout/.keep", "");
        site.set_env("PATH", std::env::var_os("PATH").unwrap());
        let mut plans = plans_of(&site);
        plans.retain(|plan| !plan.ends_with("-event.toml"));
        assert!(plans.len() >= 10, "{plans:?}");
        for plan in plans {
            site.stepwell(&format!("check {plan}")).exits(0);
        }
    }
}

/// Their plugins are too large to keep, so today's builds stand in.
#[test]
fn the_plans_for_python_and_javascript_run() {
    let (site, server) = (examples("0.1.0"), Server::agreeable());
    for (language, folder) in [("python", "plugins/python"), ("javascript", "plugins/javascript")] {
        fs::copy(plugin(folder), site.path(&format!("a/b/{language}.wasm"))).unwrap();
        site.set_env("STEPWELL_CACHE_DIR", cache_of(folder));
        let flags = format!(r#"--var api={} --input {{"text":"hi"}}"#, server.url);
        let run = site.stepwell(&format!("run a/b/{language}-event.toml {flags}"));
        assert_eq!(run.exits(0).json()["text"], "hi");
    }
    assert_eq!(server.count(), 2);
}

#[test]
fn the_plans_of_the_readme_run() {
    let (site, server) = examples_with_forge();
    site.stepwell("run a/b/std-launch.toml --var gap-ms=1").exits(0);
    assert!(site.read("out/launch.log").ends_with("\n3\n2\n1\nliftoff\n"));
    site.stepwell(r#"run a/b/readme-1.toml --input {"order":7}"#).exits(0);
    assert_eq!(writes(&server), [r#"refunds {"order":7}"#]);
}

#[test]
fn the_plans_of_the_manual_run() {
    let (site, server) = examples_with_forge();
    site.stepwell(r#"run a/b/plans-1.toml --input {"branch":"v2","keep_notes":true}"#).exits(0);
    assert_eq!(site.read("a/b/reports/prs.txt"), "#3\n");

    let run = site.spawn(r#"run a/b/plans-2.toml --name r --input {"branch":"v2"}"#);
    run.await_note("waiting for approval");
    site.stepwell("approve r create_pr").exits(0);
    run.finish().exits(0);
    site.stepwell("undo r").exits(0);
    let pull = r#"pulls {"base":"main","head":"v2","title":"Release"}"#;
    assert_eq!(writes(&server), [pull, pull, r#"comments {"body":"Withdrawn."}"#]);
}

#[test]
fn the_plans_of_the_forge_run() {
    let (site, server) = examples_with_forge();
    site.stepwell(r#"run a/b/forge-release.toml --input {"branch":"v2"}"#).exits(0);
    let mut sent = writes(&server);
    sent.sort();
    assert_eq!(
        sent,
        [
            r#"comments {"body":"The checks passed. Ready to merge."}"#,
            r#"made-up {"text":"https://forge.example/acme/app/pull/3 is open. Checks passed: true"}"#,
            r#"pulls {"base":"main","head":"v2","title":"Release v2"}"#,
        ]
    );

    let run = site.spawn("run a/b/forge-triage.toml --name r");
    run.await_note("triage/1.2 (create_pr): waiting for approval");
    site.stepwell("approve r triage/1.2").exits(0);
    run.finish().exits(0).says("I made 3 calls, and 0 failed.");
}

#[test]
fn the_migration_runs() {
    let database = Mutex::new(Database::default());
    let server = Server::start(move |request| {
        let (mut database, key) = (database.lock().unwrap(), request.header("idempotency-key"));
        let (status, body) = database.answer(&request.method, &request.path, key, &request.body);
        Reply::new(status, body)
    });
    let vars = format!("--var api={} --var rest-ms=0", server.url);
    let run = examples("0.1.0").stepwell(&format!("run a/b/migrate-migrate.toml {vars}"));
    assert_eq!(run.exits(0).json(), json!({ "rows": OLD_ROWS }));
}
