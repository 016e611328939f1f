//! Every command that the manual shows, typed as it is written.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::examples::world;
use crate::manual_page::{self, Page, block_with};
use crate::support::postgres::{Cluster, host_of};
use crate::support::{Job, Reply, Server, Signal, Site, model, plugin, repo};
use crate::{oauth, post, serve_tls, sign_in, text};

/// The pages that something other than a [`Page`] types, and what that is.
const ELSEWHERE: [(&str, &str); 2] =
    [("install", "tests/install"), ("tutorial", "tests/e2e/scaffold.rs")];
const ANY_PORT: &str = "serve --listen 127.0.0.1:0";

#[test]
fn every_page_with_commands_has_a_test() {
    let read_all = |folder| fs::read_dir(repo(folder)).unwrap().map(|file| file.unwrap().path());
    let tests: String = read_all("tests/e2e").flat_map(fs::read_to_string).collect();
    for file in read_all("docs").filter(|file| file.extension().unwrap() == "md") {
        let page = file.file_stem().unwrap().to_str().unwrap();
        let is_typed = match ELSEWHERE.iter().find(|(name, _)| *name == page) {
            Some((_, test)) => {
                fs::read_to_string(repo(test)).unwrap().contains(&format!("docs/{page}.md"))
            }
            None => tests.contains(&format!("Page::read({page:?}")),
        };
        assert!(
            is_typed || manual_page::commands(page).is_empty(),
            "no test types the commands of {page}"
        );
    }
}

/// Copies files of the repository, with their waits cut short.
fn with_files(files: &[&str]) -> Site {
    let site = Site::new();
    for file in files {
        site.write(file, fs::read_to_string(repo(file)).unwrap().replace("4000", "1"));
    }
    site
}

/// Waits until a server is up, and gives its `HOST:PORT`.
fn address_of(server: &Job) -> String {
    server.await_note("console: ");
    server.notes().split_once("console: ").unwrap().1.split('/').nth(2).unwrap().to_owned()
}

fn latest_key(site: &Site) -> String {
    text(&site.stepwell("effects --json").json()[0]["key"])[..8].to_owned()
}

/// A site whose run with this name is blocked on a write, the first that its server has got.
fn with_doubt(name: &str) -> (Site, Server) {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&server, "")), "");
    site.write("input", json!({ "ops": [post("a")] }).to_string());
    site.stepwell(&format!("run plan.toml --name {name} --input @input")).exits(5);
    (site, server)
}

#[test]
fn readme() {
    let site = with_files(&["examples/countdown/plan.toml", "examples/countdown/countdown.ts"]);
    let mut page = Page::read("../README", &site).with("cargo run --release --", "stepwell");
    page.run().says("liftoff");
    page.skip("tests/run");

    site.stepwell("prune --older-than 0s").exits(0);
    fs::remove_file(site.path("examples/countdown/out/countdown.log")).unwrap();
    site.stepwell("lane pause countdown/launch").exits(0);
    let run = page.start();
    run.await_note("waiting for its lane");
    run.kill();
    site.stepwell("lane resume countdown/launch").exits(0);
    page.run().says(r#""3\n2\n1\nliftoff\n""#);
}

#[test]
fn agents() {
    let llm = Server::start(|request| model::take_notes(model::turn_of(request), 1));
    let api = Server::agreeable();
    let site = model::agent_site(&llm, &api);
    site.run(json!({})).exits(0);
    Page::read("agents", &site).run().says("2 turns, 60 tokens");
}

#[test]
fn commands() {
    let site = with_files(&["plugins/std/launch.toml"]);
    let mut page = Page::read("commands", &site);
    site.stepwell("lane pause launch/two").exits(0);
    page.run();
    let worker = page.start();
    page.run_next(2).says("paused");
    worker.finish().exits(0);
    site.stepwell("lane resume launch/two").exits(0);
    page.run().says("done");

    let plan = |code| format!("steps = [{{ id = 'a', uses = 'std.js', with.code = '{code}' }}]");
    site.write("release.toml", plan("throw 1"));
    site.stepwell("run release.toml --name release-1.4").exits(1);
    site.write("release.toml", plan("return 1"));
    page.run_next(2).says("done");
}

#[test]
fn concepts() {
    let site = Site::new();
    site.write("order.toml", block_with("concepts", "[[steps]]").replace("10000", "1"));
    Page::read("concepts", &site).run().says("done: 3 steps, 4 rounds, 2 effects");
}

#[test]
fn drills() {
    let site = Site::with_plan("name = 'release'\nsteps = [{ id = 'a', uses = 'std.echo' }]");
    site.run(json!({})).exits(0);
    Page::read("drills", &site).with("RUN", "r").run_next(3).says("passed");
}

#[test]
fn fleet() {
    let (site, url) = (
        Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]"),
        Cluster::shared().database(),
    );
    let (host, database) = (host_of(&url), url.rsplit('/').next().unwrap());
    let mut page = Page::read("fleet", &site)
        .with("stepwell@", "tester@")
        .with("/stepwell'", &format!("/{database}'"))
        .with("…", crate::postgres::PASSWORD);
    for shown in ["db.example", "db1.example", "db2.example"] {
        page = page.with(shown, host);
    }
    page.run();
    let worker = page.start();
    worker.await_note("ready");
    page.run_next(2).says(&format!("-{}-", worker.pid()));
    worker.await_note("step done");
    page.run();
    site.stepwell("list").exits(0).says("done");
}

#[test]
fn on_call() {
    let (site, server) = with_doubt("lost");
    let lost = latest_key(&site);
    site.edit_plan("methods =", "approve = true\nmethods =");
    site.stepwell("run plan.toml --name payout --input @input --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    let mut page = Page::read("on-call", &site).with("71ab09c2", &latest_key(&site));
    page.run_next(4);
    assert_eq!(site.read("doubts.json").parse::<Value>().unwrap()[0]["status"], "in-doubt");
    let verdict =
        block_with("on-call", "resend").lines().next().unwrap().replace("71ab09c2", &lost);
    site.write("verdicts.jsonl", verdict);
    page.run_next(2);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(site.stepwell("list --status done --json").json().as_array().unwrap().len(), 2);
    assert_eq!(server.count(), 2);
}

#[test]
fn plans_and_threat_model() {
    let forge = Server::start(|request| {
        let (status, body) = world::answer(&request.method, &request.path, &request.body);
        Reply::new(status, body)
    });
    let site = Site::new();
    site.write(
        "release.toml",
        block_with("plans", "[[steps]]").replace("https://forge.example", &forge.url),
    );
    fs::copy(plugin("plugins/forge"), site.path("forge.wasm")).unwrap();
    Page::read("plans", &site).with("…", "made-up-token").run_next(3);
    assert_eq!(site.read("reports/prs.txt"), "#3\n");
    Page::read("threat-model", &site).run_next(2).says("/repos/acme/app/");
}

#[test]
fn production() {
    let (site, collector) =
        (Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]"), Server::agreeable());
    let mut page = Page::read("production", &site)
        .with("http://localhost:4318", &collector.url)
        .with("serve", ANY_PORT);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    let server = page.start();
    site.await_status("done");
    site.stepwell("store backup backups/2026-03-01").exits(0);
    collector.await_requests(1);
    server.signal(Signal::TERM);
    server.finish().exits(0);
    page.run_next(2).says("done");
}

#[test]
fn recurring() {
    let site = with_files(&["examples/invoices/plan.toml", "examples/invoices/service.py"]);
    let mut page = Page::read("recurring", &site).with("service.py", "service.py 0");
    let service = page.start();
    let plan = site.read("examples/invoices/plan.toml");
    site.write(
        "examples/invoices/plan.toml",
        plan.replace("http://127.0.0.1:8710", &service.await_address()),
    );
    page.run_next(3).says("nightly");
    page.start().await_note("ready");
    page.run().says("INV-42");
    page.run();
    site.stepwell("run examples/invoices/plan.toml").exits(0);
    assert_eq!(service.notes().matches("reminded INV-42").count(), 2);

    let provider = oauth::Provider::for_login(&site);
    let login = page.with(" api", " api --port 0").start();
    provider.consent(&login);
    login.finish().exits(0);
}

#[test]
fn runbook() {
    let (site, server) = with_doubt("release-1.4");
    let mut page = Page::read("runbook", &site).with("422b665e", &latest_key(&site));
    page.run().says("blocked: a write may or may not have happened");
    page.run_next(2).says("done");
    assert_eq!(server.count(), 1);
}

#[test]
fn scripts() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'billing.dun' }]");
    site.edit_plan("[plugins]", "[plugins]\nbilling = 'billing.ts'");
    symlink(repo("tests/scripts/node_modules"), site.path("node_modules")).unwrap();
    site.set_env("HOME", site.path(""));
    let mut page = Page::read("scripts", &site).with("RUN", "r");
    page.run_next(2);
    let script = |value| {
        format!(
            "import {{ z }} from './vendor.js'; export const dun = () => z.number().parse({value});"
        )
    };
    site.write("billing.ts", script("'one'"));
    site.run(json!({})).exits(1);
    site.write("billing.ts", script("1"));
    assert_eq!(page.run().stdout, "1\n");
}

#[test]
fn serve() {
    let site = Site::new();
    site.write(
        "plans/release.toml",
        "steps = [{ id = 'a', uses = 'std.echo', with = '${input}' }]",
    );
    site.set_env("STEPWELL_TOKEN", "full");
    let mut page = Page::read("serve", &site).with("serve", ANY_PORT).with("5f0c…", "full");
    let server = page.start();
    let mut page = page.with("127.0.0.1:7411", &address_of(&server));
    assert_eq!(page.run().json()["name"], "release-1.4");
    assert_eq!(page.run().json()["output"]["branch"], "v1.4");
}

#[test]
fn store() {
    let site = with_files(&["plugins/std/launch.toml"]).on_sqlite();
    site.set_env("HOME", site.path(""));
    let url = Cluster::shared().database();
    let mut page = Page::read("store", &site).with("postgres://db/jobs", &url);
    page.run_next(3).says("jobs");
    page.run();
    site.set_env("STEPWELL_STORE", site.path(".local/share/stepwell"));
    page.run_next(2);
    site.stepwell(&format!("list --store {url}")).exits(0).says("launch");
}

#[test]
fn teams() {
    let site = Site::new();
    site.write("plans/release.toml", "");
    serve_tls::with_certificate(&site, "server");
    let provider = sign_in::Provider::start(&site);
    let mut page = Page::read("teams", &site)
        .with("0.0.0.0:7411", "127.0.0.1:0")
        .with("https://id.example.com", &format!("{} --listen 127.0.0.1:0", provider.url));
    page.run_next(2);
    page.start().await_note("console: https://");
    let server = page.start();
    let offer = format!("curl --silent --fail http://{}/api/sign-in", address_of(&server));
    site.follow(&offer).exits(0).says(&provider.url);
}
