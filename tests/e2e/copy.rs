//! `store copy`.

use serde_json::json;

use crate::support::postgres::Cluster;
use crate::support::{Server, Site};
use crate::tools::{caller, one_round, post};

#[test]
fn a_store_goes_to_postgresql_and_back_whole_and_its_runs_go_on() {
    let (server, url) = (Server::agreeable(), Cluster::shared().database());
    let site = caller(&server, "once = '${call.body}'\nlane = 'posts'").on_sqlite();
    let start = |name: &str, body: &str, store: &str| {
        site.write("input", one_round([post(body)]).to_string());
        site.stepwell(&format!(
            "run plan.toml --input @input --name {name} --detach --store {store}"
        ))
        .exits(0);
        site.stepwell(&format!("worker --until-idle --store {store}")).exits(0);
    };
    start("pruned", "a", "store");
    site.stepwell("prune --older-than 0s").exits(0);
    start("done", "b\0", "store");
    site.stepwell("lane pause posts --reason moving").exits(0);
    start("r", "c", "store");
    site.stepwell("signal r go [1] --id once").exits(0);
    site.stepwell("pause r").exits(0);

    let view = |store: &str| {
        [
            "show r --full",
            "show done --full",
            "logs done",
            "history",
            "effects",
            "lane list",
            "list",
        ]
        .map(|command| site.stepwell(&format!("{command} --json --store {store}")).exits(0).stdout)
    };
    let copied = site.stepwell(&format!("store copy store {url} --json")).exits(0).json();
    assert_eq!(copied["runs"], json!(2));
    assert_eq!(site.stepwell(&format!("store copy {url} back --json")).exits(0).json(), copied);
    for (store, sent) in [(url.as_str(), 3), ("back", 4)] {
        assert_eq!(view(store), view("store"));
        site.stepwell(&format!("lane resume posts --store {store}")).exits(0);
        site.stepwell(&format!("resume r --store {store}")).exits(0);
        site.stepwell(&format!("replay done --store {store}")).exits(0);
        start("again", "a", store);
        assert_eq!(server.count(), sent);
    }
}

#[test]
fn a_busy_or_missing_source_and_a_used_target_are_refused() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]").on_sqlite();
    let url = Cluster::shared().database();
    site.stepwell(&format!("store copy store {url}")).exits(2).says("there is no store at");
    site.stepwell(&format!("store copy {url} backup")).exits(2).says("there is no store at");
    site.stepwell(&format!("worker --until-idle --store {url}")).exits(0);
    site.stepwell(&format!("store copy {url} backup")).exits(2).says("nothing to copy");
    for (from, to) in [("store", url.as_str()), (&url, "backup")] {
        site.stepwell(&format!("run plan.toml --store {from}")).exits(0);
        let worker = site.spawn(&format!("worker --store {from}"));
        worker.await_note("ready");
        site.stepwell(&format!("store copy {from} {to}")).exits(2).says("is not quiet");
        assert!(!site.path("backup").exists(), "a refused copy looks like a backup");
        site.stepwell(&format!("workers --store {from}")).exits(0).says("alive");
        worker.kill();
        site.stepwell(&format!("store copy {from} {to}")).exits(0);
        site.stepwell(&format!("store copy {from} {to}")).exits(2).says("is not empty");
        site.stepwell(&format!("store copy {from} {from}")).exits(2).says("is not empty");
    }
}

#[test]
fn a_backup_of_a_store_in_use_holds_every_unfinished_run_until_it_is_let_go() {
    let (server, latch) = Server::holding(1);
    let site = Site::scripted(Some((&server, "repeat = 'keyed'")), "");
    site.write("input", json!({ "ops": [] }).to_string());
    site.stepwell("run plan.toml --input @input --name done").exits(0);
    site.stepwell("run plan.toml --input @input --name queued --detach").exits(0);
    let run = site.start(json!({ "rounds": 3, "ops": [crate::post("{round}")] }));
    server.await_requests(2);
    let backup = site.stepwell("store backup backup --json").exits(0).json();
    assert_eq!((&backup["runs"], &backup["held"]), (&json!(3), &json!(2)));
    site.stepwell("store backup backup").exits(2).says("is not empty");
    latch.open();
    run.finish().exits(0);

    let restored = Site::new();
    let place = restored.url.as_deref().unwrap_or("store");
    restored
        .spawn_with(&["store", "copy", site.path("backup").to_str().unwrap(), place])
        .finish()
        .exits(0);
    restored.stepwell("worker --until-idle").exits(0);
    let listed = restored.stepwell("list --json").json();
    assert_eq!(crate::column(&listed, "reason"), json!(["restored", "restored", null]));
    restored
        .stepwell("show r")
        .says("does not know what the run has sent since")
        .says("stepwell cancel r");
    assert_eq!(server.count(), 3);

    restored.stepwell("resume --all").exits(0);
    assert_eq!(server.keys()[3..], server.keys()[1..3]);
}
