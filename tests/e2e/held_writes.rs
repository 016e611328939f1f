//! `approve` on a grant, `approve-within`, and `effect`.

use serde_json::{Value, json};

use crate::support::{Api, Reply, Server, Site, eventually};
use crate::{advised_with, assert_stopped, call, column, post, text};

/// Leaves the run `r` waiting, with no worker, and gives its first held write.
pub fn hold(site: &Site, input: &Value) -> String {
    site.spawn_with(&[
        "run",
        "plan.toml",
        "--detach",
        "--name",
        "r",
        "--input",
        &input.to_string(),
    ])
    .finish()
    .exits(0);
    work(site).remove(0)
}

/// Lets a worker do what it can, and gives the keys of the writes that are then held.
fn work(site: &Site) -> Vec<String> {
    site.stepwell("worker --until-idle").exits(0);
    held(site)
}

fn held(site: &Site) -> Vec<String> {
    let effects = site.show()["effects"].as_array().unwrap().clone();
    effects
        .iter()
        .filter(|it| it["status"] == "held")
        .map(|it| text(&it["key"]).to_owned())
        .collect()
}

fn effect(site: &Site, key: &str) -> Value {
    site.stepwell(&format!("effect r {key} --json")).exits(0).json()
}

#[test]
fn each_write_waits_with_its_exact_bytes_and_a_read_does_not() {
    let server = Server::start(|_| Reply::new(200, "ok").header("set-cookie", "hush"));
    let grant =
        "approve = true\nheaders = { authorization = 'Bearer ${secret.KEY}', x-plain = 'hush' }";
    let site = Site::scripted(Some((&server, grant)), "");
    site.set_env("STEPWELL_SECRET_KEY", "hush-hush-hush");
    let long = format!("\u{1b}[2J{}", "x".repeat(70_000));
    let ops = [
        call("GET", "http://api.grant/look", ""),
        post(&long),
        call("POST", "http://api.grant/y", "second"),
    ];

    let first = hold(&site, &json!({ "ops": ops }));
    assert_eq!(
        (server.paths(), &site.show()["waits_for"]),
        (vec!["/look".to_owned()], &json!("approval"))
    );
    let waiting = effect(&site, &first[..8]);
    assert_eq!(
        json!([waiting["request"]["method"], waiting["request"]["body"], waiting["answer"]]),
        json!(["POST", long, null])
    );
    assert_eq!(waiting["request"]["url"], format!("{}/x", server.url));
    let headers = json!({ "authorization": "Bearer ${secret.KEY}", "x-plain": "[hidden]", "idempotency-key": first });
    assert_eq!(waiting["request"]["headers"], headers);
    site.stepwell("approve r main").exits(1).says("give its key");
    site.stepwell(&format!("approve r {first} --input-hash 00000000"))
        .exits(1)
        .says("look at it again");

    let approved =
        site.follow(&advised_with(&site.stepwell("show r"), "approve")).exits(0).says("> POST");
    assert!(!approved.all().contains('\u{1b}'));
    site.stepwell(&format!("deny r {first}")).exits(1).says("decided on already");
    let second = work(&site).remove(0);
    assert_eq!((&server.bodies()[1..], server.requests()[1].key()), (&[long][..], &*first));
    site.stepwell(&format!("approve r {first}")).exits(1).says("is done, and is not held");
    site.stepwell(&format!("deny r {second} --reason costly")).exits(0);

    let output = site.stepwell("resume r").exits(0).stdout;
    assert!(output.contains("denied by tester") && output.contains("costly"), "{output}");
    assert_eq!(server.count(), 2);
    let done = effect(&site, &first);
    assert_eq!(json!([done["answer"]["status"], done["answer"]["body"]]), json!([200, "ok"]));
    assert!(
        !(done.to_string() + &site.stepwell(&format!("effect r {first}")).exits(0).all())
            .contains("hush")
    );
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);
}

#[test]
fn an_approval_does_not_carry_over_to_another_grant_or_other_bytes() {
    let (server, other) = (Server::agreeable(), Server::agreeable());
    let site = Site::scripted(Some((&server, "approve = true")), "");
    let key = hold(&site, &json!({ "rounds": 2, "ops": [crate::in_round(1, post("a"))] }));
    let before = effect(&site, &key)["request"]["input_hash"].clone();
    site.stepwell(&format!("approve r {key}")).exits(0);

    site.edit_plan(&server.url, &other.url);
    site.stepwell("resume r --amend plan.toml --detach").exits(0);
    assert_eq!(work(&site), [&*key]);
    assert_eq!(effect(&site, &key)["request"]["url"], format!("{}/x", other.url));
    site.stepwell(&format!("approve r {key} --input-hash {}", text(&before))).exits(1);

    site.stepwell("resume r --restart main --detach").exits(0);
    let anew = work(&site);
    assert!(anew.len() == 1 && anew[0] != key);
    site.stepwell("cancel r").exits(0);
    assert_eq!((held(&site).len(), server.count(), other.count()), (0, 0, 0));
}

#[test]
fn a_write_that_was_left_open_does_not_go_again_under_a_grant_that_nobody_has_approved() {
    let source = "const pay = () => fetch('http://api.grant/', { method: 'POST' });
        export async function main(_, { signal }) { await pay(); await signal('go'); return (await pay()).status }";
    for was_held in [true, false] {
        let (old, new) = (Server::start(|_| Reply::new(500, "")), Server::agreeable());
        let grant = format!("repeat = 'keyed'\napprove = {was_held}");
        let site = Site::with_script(source, Some((&old, &grant)), "");
        site.stepwell("run plan.toml --name r --detach").exits(0);
        for key in work(&site) {
            site.stepwell(&format!("approve r {key}")).exits(0);
            work(&site);
        }
        site.edit_plan(&old.url, &new.url);
        site.write("plan.toml", site.read("plan.toml").replace("false", "true"));
        site.stepwell("resume r --amend plan.toml --detach").exits(0);
        site.stepwell("signal r go").exits(0);
        work(&site);

        assert_stopped(&site.show(), "blocked", "in-doubt");
        let key = old.keys().remove(0);
        assert_eq!(effect(&site, &key)["request"]["url"], format!("{}/", old.url));
        site.stepwell(&format!("resolve r {key} --resend --resume --detach")).exits(0);
        assert_eq!((work(&site), new.count()), (vec![key.clone()], 0));
        site.stepwell(&format!("approve r {key}")).exits(0);
        assert_eq!(site.stepwell("resume r").exits(0).json(), 200);
    }
}

#[test]
fn the_request_of_a_write_that_went_again_shows_where_it_went_last() {
    let (old, new) = (Server::start(|_| Reply::Drop), Server::agreeable());
    let site = Site::scripted(Some((&old, "")), "");
    site.run(json!({ "rounds": 2, "ops": [crate::in_round(1, post("a"))] })).exits(5);
    let key = old.keys().remove(0);
    site.stepwell(&format!("resolve r {key} --resend")).exits(0);
    site.edit_plan(&old.url, &new.url);
    site.stepwell("resume r --amend plan.toml").exits(0);
    assert_eq!(effect(&site, &key)["request"]["url"], format!("{}/x", new.url));
}

#[test]
fn a_denial_is_asked_about_again_after_a_resume_and_files_and_commands_are_held_too() {
    let site = Site::scripted(None, "");
    site.edit_plan("write = true", "write = true\napprove = true\n[grants.sh]\ncommand = ['/bin/sh', '-c', 'cat >ran']\napprove = true");
    site.edit_plan("grants = ['dir', ]", "grants = ['dir']\n[[steps]]\nid = 'run'\nuses = 'std.command'\ngrants = ['sh']\nwith = { grant = 'sh', stdin = 'in' }");

    let file = hold(&site, &json!({ "ops": [{ "write": ["a.txt", "text"] }] }));
    assert_eq!(
        (text(&effect(&site, &file)["request"]["body"]), site.path("files/a.txt").exists()),
        ("text", false)
    );
    site.stepwell(&format!("approve r {file}")).exits(0);
    let command = work(&site).remove(0);
    site.stepwell(&format!("deny r {command}")).exits(0);
    site.stepwell("resume r").exits(1).says("denied");
    site.stepwell("resume r --detach").exits(0);
    assert_eq!((work(&site), site.path("ran").exists()), (vec![command.clone()], false));
    site.stepwell(&format!("approve r {command}")).exits(0);
    site.stepwell("resume r").exits(0);
    assert_eq!([site.read("files/a.txt"), site.read("ran")], ["text", "in"]);
}

#[test]
fn writes_of_a_script_are_decided_one_by_one_by_their_approvers_and_hold_no_slot() {
    let (server, latch) = Server::holding(0);
    let source = "export async function main() {
        const send = (body: string) => fetch('http://api.grant/', { method: 'POST', body }).then((it) => it.status, () => 'denied');
        return Promise.all(['a', 'b', 'c'].map(send));
    }";
    let site =
        Site::with_script(source, Some((&server, "approve = true\napprovers = ['tester']")), "");
    site.write("other.toml", "steps = [{ id = 'a', uses = 'std.echo' }]");
    let api = Api::serve(&site, "--concurrency 1");
    api.start("r", json!({}));
    api.await_run("r", "waits_for", "approval");
    api.post("/api/runs", json!({ "plan": "other", "name": "s" })).is(201);
    api.await_run("s", "status", "done");

    let inbox = api.get("/api/inbox").is(200).json();
    assert_eq!(column(&column(&inbox[0]["effects"], "request"), "body"), json!(["a", "b", "c"]));
    let keys = held(&site);
    api.post("/api/runs/r/approve", json!({ "key": keys[0] })).is(403).says("only by tester");
    site.stepwell(&format!("approve r {}", keys[0])).exits(0);
    // These come while the round is in flight.
    server.await_requests(1);
    api.post("/api/runs/r/deny", json!({ "key": keys[1] })).is(200);
    site.stepwell(&format!("approve r {}", keys[2])).exits(0);
    latch.open();

    assert_eq!(api.await_run("r", "status", "done")["output"], json!([200, "denied", 200]));
    assert_eq!(server.bodies(), ["a", "c"]);
}

#[test]
fn what_nobody_answers_in_time_is_denied() {
    let server = Server::agreeable();
    let within = "approve = true\napprove-within = '200ms'";
    let of_step = Site::scripted(Some((&server, "")), within);
    let failed = of_step
        .run(json!({ "ops": [post("a")] }))
        .exits(1)
        .says("nobody has answered within 200ms");
    assert_stopped(&failed.json(), "failed", "denied");

    let of_grant = Site::scripted(Some((&server, within)), "retries = 0");
    of_grant.run(json!({ "ops": [post("a")] })).exits(1).says("nobody has answered within 200ms");

    // No worker is there to notice the time.
    let late = Site::scripted(Some((&server, "")), &within.replace("200ms", "1h"));
    late.spawn_with(&["run", "plan.toml", "--detach", "--name", "r", "--input", r#"{"ops":[]}"#])
        .finish()
        .exits(0);
    work(&late);
    late.sql("UPDATE steps SET wake_at = 1");
    late.stepwell("approve r main").exits(1).says("has counted as denied");
    assert_eq!(server.count(), 0);

    for (plan, why) in [
        ("grants.g = { http = 'http://a.test', approve = true }", "only reads"),
        ("grants.g = { dir = '.', write = true, approve-within = '1d' }", "add `approve = true`"),
        ("grants.g = { dir = '.', write = true, approve = 'yes' }", "true or false"),
    ] {
        late.write("plan.toml", format!("tools.t.uses = 'std.echo'\n{plan}"));
        late.stepwell("check plan.toml").exits(2).says(why);
    }
}

#[test]
fn a_run_needs_a_person_while_its_other_steps_go_on() {
    for (first, awaited) in [
        ("uses = 'std.echo', approve = true".to_owned(), "approval"),
        (crate::posting(&["lost"]), "operator"),
    ] {
        let (gate, is_slow_there) =
            (crate::support::Latch::default(), crate::support::Latch::default());
        let latches = (gate.clone(), is_slow_there.clone());
        let server = Server::start(move |sent| match &*sent.body {
            "lost" => (latches.1.pass(), Reply::Drop).1,
            _ => (latches.1.open(), latches.0.pass(), Reply::ok()).2,
        });
        let steps = [
            format!("id = 'a', {first}"),
            format!("id = 'b', needs = [], {}", crate::posting(&["slow"])),
        ];
        let site = Site::with_plan(&crate::plan_with(&server, &steps));
        let api = Api::serve(&site, "");
        api.start("r", json!({}));
        is_slow_there.pass();

        assert_eq!(api.await_run("r", "waits_for", awaited)["status"], "running");
        assert_eq!(api.get("/api/count?needs_person=true").is(200).json()["runs"], 1);
        site.stepwell("list").says(&format!("running ({awaited})"));
        gate.open();
        eventually("it has come to rest", || site.show()["status"] != "running");
    }
}
