//! `doctor`.

use serde_json::json;

use crate::support::{Server, Site};
use crate::{column, text};

#[test]
fn it_warns_of_a_plan_that_has_not_been_drilled_for_thirty_days() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
    site.create_store();
    site.stepwell("doctor").exits(0).says("ok: ");
    site.run(json!({})).exits(0);
    site.stepwell("doctor").exits(0).says("the plan plan has never been drilled");
    site.stepwell("drill --from r").exits(0);
    site.stepwell("prune --older-than 0s").exits(0);
    assert_eq!(site.stepwell("doctor --json").json()["plans"], json!([]));
    site.run(json!({})).exits(0);
    for (days, days_ago, warnings) in [(29, 29, 0), (2, 31, 1)] {
        site.sql(&format!("UPDATE drills SET at = at - {}", days * 86_400_000_u64));
        let found = site.stepwell("doctor --json").exits(0).json();
        assert_eq!(
            (&found["plans"][0]["days_ago"], found["warnings"].as_array().unwrap().len()),
            (&json!(days_ago), warnings)
        );
    }
}

#[test]
fn it_names_each_run_that_cannot_be_resumed() {
    for (damage, cause) in [
        ("UPDATE plugins SET bytes = hash WHERE length(bytes) = SIZE", "its plugin `probe`"),
        ("UPDATE steps SET clearance = '['", "is damaged"),
        ("UPDATE effects SET answer = ''", "round 0 of step main"),
    ] {
        let server = Server::agreeable();
        let site = Site::scripted(Some((&server, "headers.token = '${secret.TOKEN}'")), "");
        site.run(json!({ "ops": [{ "append": ["f", ""] }, { "fail": "no" }] })).exits(1);
        site.write("sound.toml", "steps = [{ id = 'a', uses = 'std.echo' }]");
        site.stepwell("run sound.toml --detach").exits(0);
        site.stepwell("doctor")
            .exits(0)
            .says("2 unfinished runs can be resumed")
            .says("the secret TOKEN is not set");

        let size = site.path("probe.wasm").metadata().unwrap().len();
        site.sql(&damage.replace("SIZE", &size.to_string()));
        let found = site.stepwell("doctor --json").exits(1).json();
        assert_eq!(column(&column(&found["problems"], "run"), "name"), json!(["r"]));
        assert!(text(&found["problems"][0]["message"]).contains(cause), "{found}");
    }
}

#[test]
fn it_finds_damage_that_no_command_has_come_across() {
    let site = Site::scripted(None, "").on_sqlite();
    site.run(json!({ "ops": [{ "log": "a line" }] })).exits(0);
    let page: u32 = site
        .database()
        .query_row("SELECT rootpage FROM sqlite_schema WHERE name = 'logs'", [], |row| row.get(0))
        .unwrap();
    let mut bytes = std::fs::read(site.path("store/stepwell.db")).unwrap();
    bytes.chunks_mut(2048).nth(page as usize - 1).unwrap().fill(7);
    site.write("store/stepwell.db", bytes);
    site.create_store();
    site.stepwell("doctor").exits(1).says("damaged");
}
