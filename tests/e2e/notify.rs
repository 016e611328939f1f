//! `[[notify]]`.

use serde_json::{Value, json};

use crate::support::{Api, Reply, Server, Site};
use crate::{column, post, text};

/// A scripted site whose target drops the write `lost` and refuses `wrong`.
fn site(chat: &Server, grant: &str, step: &str, notify: &str) -> (Site, Server) {
    let target = Server::start(|sent| match &*sent.body {
        "lost" => Reply::Drop,
        "wrong" => Reply::new(400, "no"),
        _ => Reply::ok(),
    });
    let rest = format!(
        "retries = 0\n{step}
         [grants.chat]\nhttp = '{}'\nmethods = ['POST']\nrepeat = 'keyed'
         [[notify]]\nuses = 'std.http'\ngrants = ['chat']\nwith = {{ url = 'http://chat.grant/', json = '${{event}}' }}\n{notify}",
        chat.url
    );
    (Site::scripted(Some((&target, grant)), &rest), target)
}

fn events(chat: &Server) -> Value {
    chat.requests().iter().map(|sent| sent.json()).collect()
}

#[test]
fn a_command_tells_of_each_outcome_before_it_exits() {
    let chat = Server::agreeable();
    let (site, target) = site(&chat, "", "", "on = ['blocked', 'failed', 'done']");
    site.set_env("STEPWELL_CONSOLE_URL", "https://stepwell.test/");

    let id = site.run(json!({ "ops": [post("lost")] })).exits(5).json()["id"].clone();
    let blocked = events(&chat)[0].clone();
    let expected = json!({
        "run": id, "name": "r", "plan": "plan", "status": "blocked", "reason": "in-doubt", "message": site.show()["message"],
        "step": "main", "input": null, "link": format!("https://stepwell.test/#/runs/{}", text(&id)), "next": "stepwell show r", "count": 1,
    });
    assert_eq!(blocked, expected);
    site.stepwell(&format!("resolve r {} --fail", target.keys()[0])).exits(0);
    site.stepwell("resume r").exits(1);
    site.stepwell("skip r main").exits(0);
    site.stepwell("worker --until-idle").exits(0);

    assert_eq!(column(&events(&chat), "status"), json!(["blocked", "failed", "done"]));
    let listed = site.stepwell(&format!("list --label notifies={} --json", text(&id))).json();
    assert_eq!(column(&listed, "status"), json!(["done", "done", "done"]));
    assert_eq!(site.stepwell("list --plan plan --json").json().as_array().unwrap().len(), 1);
}

#[test]
fn an_approval_is_told_with_what_is_to_be_approved_and_the_command_for_it() {
    let chat = Server::agreeable();
    let (site, target) = site(&chat, "approve = true", "approve = true", "on = ['approval']");
    let input = json!({ "ops": [post("pay")] });
    let run = site.start(input.clone());

    chat.await_requests(1);
    assert_eq!(events(&chat)[0]["input"], input);
    site.follow(text(&events(&chat)[0]["next"])).exits(0);
    chat.await_requests(2);
    assert_eq!(
        events(&chat)[1]["input"],
        json!({ "method": "POST", "url": format!("{}/x", target.url), "body": "pay" })
    );
    site.follow(text(&events(&chat)[1]["next"])).exits(0);

    run.finish().exits(0);
    assert_eq!((chat.count(), target.count()), (2, 1));
}

#[test]
fn a_held_write_is_told_of_once_however_often_its_round_is_attempted() {
    let (chat, flaky) = (Server::agreeable(), Server::start(|_| Reply::Drop));
    let source = "const post = (to: string) => fetch(`http://${to}.grant/`, { method: 'POST' });
        export const main = () => Promise.all([post('api'), post('bank')]);";
    let rest = format!(
        "[grants.bank]\nhttp = '{0}'\nmethods = ['POST']\napprove = true
         [grants.chat]\nhttp = '{0}'\nmethods = ['POST']
         [[notify]]\non = ['approval']\nuses = 'std.http'\ngrants = ['chat']
         with = {{ url = 'http://chat.grant/', json = '${{event}}' }}",
        chat.url
    );
    let site = Site::with_script(source, Some((&flaky, "")), &rest);
    site.edit_plan("['dir', ", "['bank', ");
    site.run(json!({})).exits(5);
    let held = site.stepwell("effects --status held --json").json();
    site.stepwell(&format!("approve r {}", text(&held[0]["key"]))).exits(1).says("resume the run");

    site.stepwell("resolve --all --resend --resume").exits(5);

    assert_eq!(site.stepwell("effects --status held --json").json(), held);
    assert_eq!((flaky.count(), chat.count()), (2, 1));
    assert!(!site.stepwell("doctor").all().contains("plan.notify"));
}

#[test]
fn one_that_is_cut_off_goes_on_under_its_key_and_one_that_fails_leaves_its_run_alone() {
    let chat = Server::start(|sent| {
        if sent.index == 0 {
            Reply::Hang
        } else {
            Reply::new(if sent.index == 1 { 200 } else { 403 }, "")
        }
    });
    let (site, _target) = site(&chat, "", "", "on = ['done', 'failed']");
    let run = site.start(json!({ "ops": [] }));
    chat.await_requests(1);
    run.kill();
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!((chat.count(), &chat.keys()[0]), (2, &chat.keys()[1]));

    site.stepwell(r#"run plan.toml --name s --input {"ops":[]}"#)
        .exits(0)
        .says("a notification is failed");
    assert_eq!(
        (chat.count(), &site.stepwell("show s --json").json()["status"]),
        (3, &json!("done"))
    );
}

#[test]
fn like_events_within_a_group_make_one_message() {
    let chat = Server::agreeable();
    let (site, _target) = site(&chat, "", "", "on = ['blocked', 'failed']\ngroup = '1h'");
    let line = |body| format!("{}\n", json!({ "ops": [post(body)] }));
    site.write("inputs.jsonl", line("lost").repeat(40) + &line("wrong").repeat(3));
    site.stepwell("run plan.toml --inputs inputs.jsonl")
        .exits(5)
        .says("needs `stepwell worker` then");
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(chat.count(), 0);

    site.sql("UPDATE runs SET due_at = 1 WHERE status = 'waiting'");
    let api = Api::serve(&site, "");
    chat.await_requests(2);
    let mut told: Vec<_> = chat
        .requests()
        .iter()
        .map(|it| format!("{} {}", it.json()["count"], it.json()["status"]))
        .collect();
    told.sort();
    assert_eq!(told, [r#"3 "failed""#, r#"40 "blocked""#]);

    // A group that has been sent takes no more.
    api.start("later", json!({ "ops": [post("lost")] }));
    api.await_run("later", "status", "blocked");
    let waiting = api.get("/api/runs?plan=plan.notify&status=waiting").is(200).json();
    let event = api.get(&format!("/api/runs/{}", text(&waiting[0]["id"]))).json()["input"].clone();
    assert!(
        event["count"] == 1
            && text(&event["link"]).starts_with(&format!("http://{}/#/runs/", api.address)),
        "{event}"
    );
}

#[test]
fn a_mistake_in_a_notification_is_found_by_check() {
    let site = Site::new();
    for (notify, why) in [
        ("[{ uses = 'std.echo' }]", "`on` is missing"),
        ("[{ on = ['faild'], uses = 'std.echo' }]", "did you mean `failed`?"),
        ("[{ on = [], uses = 'std.echo' }]", "at least one"),
        (
            "[{ on = ['done'], uses = 'std.echo', with = '${event.mesage}' }]",
            "did you mean `message`?",
        ),
        ("[{ on = ['done'], uses = 'std.echo', with = '${input.a}' }]", "sees only ${event}"),
        ("[{ on = ['done'], uses = 'std.http' }]", "a notification does not fit"),
        ("[{ on = ['done'], uses = 'std.echo', grants = ['g'] }]", "nobody would be told"),
        ("{ on = ['done'], uses = 'std.echo' }", "[[notify]]"),
    ] {
        let rest =
            "tools.t.uses = 'std.echo'\ngrants.g = { dir = '.', write = true, approve = true }";
        site.write("plan.toml", format!("{rest}\nnotify = {notify}"));
        site.stepwell("check plan.toml").exits(2).says(why);
    }
}
