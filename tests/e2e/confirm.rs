//! `confirm`: writes in doubt that are settled without a person.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::{Reply, Request, Server, Site, eventually};
use crate::{assert_stopped, column, text};

/// A shop that takes orders, and can be asked for one by its id. `fate` says of each POST whether it
/// takes effect, and what becomes of its answer.
fn shop(fate: impl Fn(&Request) -> (bool, Reply) + Send + Sync + 'static) -> Server {
    let orders = Mutex::new(BTreeSet::new());
    Server::start(move |sent| match sent.path.split_once("id=") {
        Some((_, id)) => {
            let found = orders.lock().unwrap().contains(id);
            Reply::new(200, json!({ "found": found, "order": { "id": id } }))
        }
        None => {
            let (lands, reply) = fate(sent);
            let id = text(&sent.json()["id"]).to_owned();
            assert!(!lands || orders.lock().unwrap().insert(id), "an order came twice");
            reply
        }
    })
}

const LOOK: &str = "{ uses = 'std.http', grants = ['api'], after = '0s', retries = 0, \
    with.url = 'http://api.grant/orders?id=${effect.json.id}', \
    output = { happened = '${result.json.found}', status = 201, body = '${result.json.order}' } }";

fn site(shop: &Server, keys: &str) -> Site {
    Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['GET', 'POST'] }}
         [[steps]]
         id = 'order'
         uses = 'std.http'
         grants = ['api']
         with = {{ url = 'http://api.grant/orders', json.id = 'a1' }}
         {keys}",
        shop.url
    ))
}

fn posts(shop: &Server) -> Vec<Request> {
    shop.requests().into_iter().filter(|sent| sent.method == "POST").collect()
}

#[test]
fn a_write_that_has_happened_gets_its_answer_and_one_that_has_not_goes_again() {
    for (has_landed, status, sends) in [(true, 201, 1), (false, 200, 2)] {
        let shop = shop(move |sent| {
            if sent.index == 0 {
                (has_landed, Reply::Drop)
            } else {
                (true, Reply::new(200, r#"{"id":"a1"}"#))
            }
        });
        let site = site(&shop, &format!("confirm = {LOOK}"));

        let run = site.run(json!({})).exits(0).json();

        assert_eq!(
            json!([run["output"]["status"], run["output"]["json"]]),
            json!([status, { "id": "a1" }])
        );
        let keys: Vec<_> = posts(&shop).iter().map(|sent| sent.key().to_owned()).collect();
        assert_eq!(keys, vec![keys[0].clone(); sends]);
        assert_eq!(column(&run["history"], "action"), json!(["run"]));
        site.stepwell("replay r").exits(0);
        let drill = site.stepwell("drill --from r --json").exits(0).says("need no operator").json();
        assert_eq!(
            (&drill["needs_operator"], &drill["confirmed"][0]["key"]),
            (&json!([]), &json!(keys[0]))
        );
    }
}

#[test]
fn a_worker_that_dies_with_200_writes_in_flight_wakes_nobody() {
    let shop = shop(|sent| {
        if sent.index < 200 { (sent.index % 2 == 0, Reply::Hang) } else { (true, Reply::ok()) }
    });
    let site = site(&shop, &format!("each = '${{input}}'\nparallel = 200\nconfirm = {LOOK}"));
    site.edit_plan("'a1'", "'${item}'");
    site.edit_plan(
        "grants.api",
        "caps.parallel-rounds = 200\ndefaults.memory = '16MiB'\ngrants.api",
    );

    let first = site.start(Value::from_iter((0..200).map(|number| format!("n{number}"))));
    shop.await_requests(200);
    first.kill();
    shop.catch_up();

    site.stepwell("resume r").exits(0);
    assert_eq!(posts(&shop).len(), 300);
}

#[test]
fn anything_else_leaves_the_write_to_an_operator() {
    let echo = |with: &str| format!("{{ uses = 'std.echo', after = '0s', with = {{ {with} }} }}");
    let writing = "{ uses = 'std.http', grants = ['api'], after = '0s', with = { url = 'http://api.grant/', json.id = 'x' } }";
    for (confirm, why, sends) in [
        (echo("happened = 'yes'"), "neither `happened = true`", 1),
        (echo("happened = true, status = 7"), "not from 200 to 599", 1),
        (echo("happened = '${effect.json.missing}'"), "has no input", 1),
        (writing.to_owned(), "a confirm may only read", 1),
        (echo("happened = false"), "it has been sent 5 times", 5),
    ] {
        let shop = shop(|_| (false, Reply::Drop));
        let site = site(&shop, &format!("confirm = {confirm}"));
        let blocked = site.run(json!({})).exits(5).says(why);
        assert_stopped(&blocked.json(), "blocked", "in-doubt");
        site.follow(&crate::advised(&blocked)).exits(0);
        site.stepwell("resume r").exits(0);
        assert_eq!(posts(&shop).len(), sends);
    }
}

#[test]
fn one_that_is_added_later_settles_a_doubt_and_its_wait_outlives_a_kill_and_yields_to_an_operator()
{
    for is_patient in [false, true] {
        let shop = shop(|_| (true, Reply::Drop));
        let site = site(&shop, "#");
        site.run(json!({})).exits(5);
        site.edit_plan(
            "#",
            &format!(
                "confirm = {}",
                if is_patient { LOOK.replace("0s", "1h") } else { LOOK.to_owned() }
            ),
        );

        let resumed = site.spawn("resume r --amend plan.toml");
        if is_patient {
            site.await_field("waits_for", "confirm");
            resumed.kill();
            site.stepwell("worker --until-idle").exits(0);
            assert_eq!(site.show()["waits_for"], "confirm");
            site.stepwell("resolve --all --done --resume").exits(0);
            assert_eq!(site.show()["status"], "done");
        } else {
            resumed.finish().exits(0);
        }
        assert_eq!(shop.count(), if is_patient { 1 } else { 2 });
    }
}

#[test]
fn its_wait_ends_for_any_worker_once_the_write_is_resolved_or_the_confirm_is_gone() {
    for (is_resolved, status) in [(true, "done"), (false, "blocked")] {
        let shop = shop(|_| (true, Reply::Drop));
        let site = site(&shop, &format!("confirm = {}", LOOK.replace("0s", "1h")));
        site.stepwell("run plan.toml --name r --detach").exits(0);
        site.stepwell("worker --until-idle").exits(0);
        if is_resolved {
            site.stepwell(&format!("resolve r {} --done", shop.keys()[0])).exits(0);
        } else {
            site.edit_plan("confirm = ", "# ");
            site.stepwell("resume r --amend plan.toml --detach").exits(0);
        }
        site.stepwell("worker --until-idle").exits(0);
        assert_eq!((&site.show()["status"], shop.count()), (&json!(status), 1));
    }
}

#[test]
fn a_tools_confirm_sees_its_call_and_settles_a_write_that_was_answered_500() {
    let shop = shop(|_| (true, Reply::new(500, "")));
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['GET', 'POST'] }}
         steps = [{{ id = 'main', uses = 'std.js', tools = ['order'], with.code = 'return (await tools.order({{ json: {{ id: `t1` }} }})).status' }}]
         [tools.order]
         uses = 'std.http'
         grants = ['api']
         retries = 0
         with.url = 'http://api.grant/orders'
         confirm = {}",
        shop.url,
        LOOK.replace("effect.json.id", "call.json.id")
    ));
    assert_eq!(site.run(json!({})).exits(0).json()["output"], 201);
    assert_eq!(shop.paths(), ["/orders", "/orders?id=t1"]);
}

#[test]
fn a_write_that_a_frozen_worker_may_still_send_does_not_go_again() {
    let shop = shop(|_| (false, Reply::Hang));
    let site = site(&shop, &format!("confirm = {LOOK}"));
    let frozen = site.start(json!({}));
    shop.await_requests(1);
    frozen.freeze();
    site.stepwell("pause r --budget 500ms").exits(0);

    site.stepwell("resume r").exits(5).says("may still send it");
    assert_eq!(posts(&shop).len(), 1);
    frozen.kill();
    let again = site.spawn("resume r");
    eventually("it goes again", || posts(&shop).len() == 2);
    again.kill();
}

#[test]
fn a_mistake_in_a_confirm_is_found_by_check() {
    let site = Site::new();
    for (keys, why) in [
        ("confirm = { uses = 'std.echo', with = '${effect.jsn}' }", "did you mean `json`?"),
        ("confirm = { uses = 'std.echo', output = '${effect.key}' }", "pass that in `with`"),
        ("confirm = { uses = 'std.http' }", "the confirm of `a` does not fit"),
        ("confirm = { uses = 'std.echo', after = 30 }", "a duration"),
        ("confirm = true", "takes a table"),
        ("with = '${effect.key}'", "only a `confirm`"),
    ] {
        site.write("plan.toml", format!("steps = [{{ id = 'a', uses = 'std.echo', {keys} }}]"));
        site.stepwell("check plan.toml").exits(2).says(why);
    }
}
