//! Secrets are added by the host, and appear nowhere else.

use std::fs;

use serde_json::json;

use crate::support::{Reply, Server, Site, postgres};
use crate::{assert_stopped, call, post};

pub const SECRET: &str = "made-up-s3cr3t";
pub const BEARER: &str = "headers = { Authorization = 'Bearer ${secret.TOKEN}' }";

/// The store's rows or files as text, in which ASCII is readable whatever its encoding was.
fn stored(site: &Site) -> String {
    let bytes = match &site.url {
        Some(url) => {
            let columns = "SELECT concat_ws(' ', encode(answer_body, 'escape'), answer, note) FROM effects
                           UNION ALL SELECT steps::text FROM steps UNION ALL SELECT run_data::text FROM run_data";
            postgres::sql(url, columns).concat().replace(r"\000", "").into_bytes()
        }
        None => {
            let files = fs::read_dir(site.path("store")).unwrap();
            files.flat_map(|entry| fs::read(entry.unwrap().path()).unwrap_or_default()).collect()
        }
    };
    String::from_utf8_lossy(&bytes).replace('\0', "")
}

#[track_caller]
pub fn assert_nowhere(site: &Site, printed: &str) {
    let looked = ["show r --full", "show r --json", "logs r", "list"]
        .map(|command| site.stepwell(command).all());
    let stored = stored(site);
    assert!(stored.contains("[redacted]"));
    assert!(![&looked.concat(), &stored, printed].iter().any(|text| text.contains(SECRET)));
}

#[test]
fn an_echoed_secret_reaches_neither_the_step_nor_the_store() {
    let server = Server::start(|request| {
        let token = request.header("authorization").unwrap();
        Reply::new(400, format!("bad token {token}")).header("X-Echo", token)
    });
    let site = Site::scripted(Some((&server, BEARER)), "");
    site.set_env("STEPWELL_SECRET_TOKEN", SECRET);
    let ops =
        json!([call("POST", "http://api.grant/", ""), { "write": ["seen", "{last}"] }, post("")]);
    let printed =
        site.run(json!({ "ops": ops })).exits(1).all() + &site.stepwell("resume r").exits(1).all();

    assert_eq!(server.requests()[0].header("authorization").unwrap(), format!("Bearer {SECRET}"));
    assert_eq!(site.read("files/seen"), "400 bad token Bearer [redacted]");
    assert_nowhere(&site, &printed);
}

#[test]
fn a_secret_url_is_reached_by_name_only_and_never_shown() {
    let server = Server::start(|request| Reply::new(200, format!("no route {}", request.path)));
    let url = format!("{}/hooks/{SECRET}", server.url);
    let site = Site::scripted(Some((&server, "")), "");
    site.write("plan.toml", site.read("plan.toml").replace(&server.url, "${secret.HOOK}"));
    site.set_env("STEPWELL_SECRET_HOOK", &url);
    let done = site.run(json!({ "ops": [call("POST", "http://api.grant/", ""), call("POST", &server.url, "")] })).exits(0);

    assert_eq!(
        server.requests().iter().map(|request| &request.path).collect::<Vec<_>>(),
        [&format!("/hooks/{SECRET}")]
    );
    assert_eq!(done.json()["effects"][0]["summary"], "POST http://api.grant/");
    assert_nowhere(&site, &done.all());
}

#[test]
fn a_missing_secret_blocks_and_a_401_is_sent_again_once_it_is_fixed() {
    let server = Server::start(|request| match request.header("authorization") {
        Some("Bearer the-right-one") => Reply::ok(),
        _ => Reply::new(401, ""),
    });
    let site = Site::scripted(Some((&server, BEARER)), "");
    site.set_env("STEPWELL_SECRETS_DIR", site.path("secrets"));
    let blocked =
        site.run(json!({ "ops": [post("x")] })).exits(5).says("STEPWELL_SECRET_TOKEN").json();
    assert_stopped(&blocked, "blocked", "missing-secret");
    assert_eq!((server.count(), &blocked["effects"]), (0, &json!([])));

    site.write("secrets/TOKEN", "two\nlines");
    assert!(!site.stepwell("resume r").exits(5).says("line break").all().contains("lines"));
    site.write("secrets/TOKEN", "the-wrong-one");
    site.stepwell("resume r").exits(1).says("401");
    site.write("secrets/TOKEN", "\u{feff}the-right-one\r\n");
    site.stepwell("resume r").exits(0);
    let requests = server.requests();
    assert_eq!((requests.len(), requests[0].key()), (2, requests[1].key()));
}

#[test]
fn a_secret_is_redacted_under_a_grant_that_does_not_use_it() {
    let server = Server::start(|_| Reply::new(200, format!("the access log has {SECRET}")));
    let other = format!("[grants.other]\nhttp = 'https://other.test'\n{BEARER}");
    let site = Site::scripted(Some((&server, &other)), "");
    site.set_env("STEPWELL_SECRET_TOKEN", SECRET);
    let done = site.run(json!({ "ops": [call("GET", "http://api.grant/", "")] })).exits(0);
    assert_nowhere(&site, &done.all());
}
