//! HTTP grants and `std.http`.

use serde_json::json;

use crate::support::{Reply, Server, Site};
use crate::{assert_stopped, call, column, text};

/// A site whose plan passes its input to `std.http`, under a grant of these lines.
pub fn requesting(grant: &str) -> Site {
    Site::with_plan(&format!(
        "[grants.api]\n{grant}\n\
         [[steps]]\nid = 'main'\nuses = 'std.http'\nwith = '${{input}}'\ngrants = ['api']\nbackoff = '1ms'"
    ))
}

#[test]
fn std_http_sends_json_and_returns_the_whole_answer() {
    let server = Server::start(|_| {
        Reply::new(201, r#"{ "n": 7 }"#).header("X-Tag", "a").header("X-Tag", "b")
    });
    let site = requesting(&format!("http = '{}/v1/?fixed=1'\nmethods = ['put']", server.url));
    let input = json!({ "url": "http://api.grant/a b?q=2", "method": "put", "json": null, "headers": { "X-Mine": "1" } });
    let run = site.run(input).exits(0).json();

    let request = &server.requests()[0];
    assert_eq!(
        (&*request.method, &*request.path, &*request.body),
        ("PUT", "/v1/a%20b?fixed=1&q=2", "null")
    );
    assert_eq!(
        (request.header("content-type"), request.header("x-mine")),
        (Some("application/json"), Some("1"))
    );
    let headers = json!({ "content-length": "10", "x-tag": "a, b" });
    assert_eq!(
        run["output"],
        json!({ "status": 201, "headers": headers, "body": r#"{ "n": 7 }"#, "base64": null, "json": { "n": 7 } })
    );
    assert_eq!(run["effects"][0]["summary"], format!("PUT {}{}", server.url, request.path));
}

#[test]
fn std_http_fails_on_an_error_status_unless_it_is_accepted() {
    let server = Server::start(|_| Reply::new(404, "no such thing"));
    let grant = format!("http = '{}'", server.url);
    requesting(&grant)
        .run(json!({ "url": server.url }))
        .exits(1)
        .says("answered 404: no such thing");
    requesting(&grant).run(json!({ "url": server.url, "accept": [404] })).exits(0);
    assert_eq!(server.count(), 2);
}

#[test]
fn a_request_outside_the_grant_is_denied_with_the_fix_and_never_sent() {
    let (allowed, other) = (Server::agreeable(), Server::agreeable());
    let site = Site::scripted(Some((&allowed, "headers = { X-Team = 'a' }")), "");
    let header = |name| json!({ "header": [allowed.url, name, "x"] });
    let ops = json!([
        call("GET", &other.url, ""),
        call("DELETE", &allowed.url, ""),
        call("GET", "http://dir.grant/", ""),
        header("Host"),
        header("x-team"),
        header("Idempotency-Key"),
    ]);
    let run = site.run(json!({ "ops": ops })).exits(0).json();
    let results: Vec<_> = run["output"].as_array().unwrap().iter().map(text).collect();
    assert!(results.iter().all(|result| result.starts_with("denied: ")), "{results:?}");
    assert!(results[0].contains(&format!("http = \"{}/", other.url)));
    assert!(results[1].contains("add \"DELETE\" to `methods` under [grants.api]"));
    assert_eq!((allowed.count(), other.count(), &run["effects"]), (0, 0, &json!([])));
    site.stepwell("logs r").says(results[0]);
}

#[test]
fn a_redirect_comes_back_unfollowed() {
    let other = Server::agreeable();
    let target = other.url.clone();
    let server = Server::start(move |_| Reply::new(307, "moved").header("Location", &target));
    let run = Site::scripted(Some((&server, "")), "")
        .run(json!({ "ops": [call("POST", &server.url, "x")] }));
    assert_eq!(run.exits(0).json()["output"], json!(["307 moved"]));
    assert_eq!(other.count(), 0);
}

#[test]
fn an_endless_body_is_unreadable_and_the_write_is_not_repeated() {
    let server = Server::start(|_| Reply::Endless);
    let site = Site::scripted(Some((&server, "")), "");
    site.run(json!({ "ops": [call("POST", &server.url, "x"), { "retry": "{last}" }] }))
        .exits(1)
        .says("unreadable: ")
        .says("16MiB");
    assert_eq!(server.count(), 1);
}

#[test]
fn https_needs_a_trusted_certificate_and_a_failed_handshake_sends_nothing() {
    let (server, certificate) = Server::secure("127.0.0.1", |_| Reply::new(200, "private"));
    let (_, stranger) = Server::secure("127.0.0.1", |_| Reply::ok());
    let site = requesting(&format!("http = '{}'\nmethods = ['POST']", server.url));
    site.set_env("SSL_CERT_FILE", site.path("roots.pem"));

    site.write("roots.pem", stranger);
    let failed = site
        .run(json!({ "url": server.url, "body": "x" }))
        .exits(1)
        .says("unreachable")
        .says("certificate")
        .json();
    assert_stopped(&failed, "failed", "error");
    assert_eq!(
        (&failed["effects"][0]["status"], &failed["effects"][0]["sends"]),
        (&json!("failed"), &json!(0))
    );
    assert_eq!(failed["steps"][0]["attempts"], 4);

    site.write("roots.pem", certificate);
    let done = site.stepwell("resume r --json").exits(0).json();
    assert_eq!(done["output"]["body"], "private");
    assert_eq!(column(&done["effects"], "sends"), json!([1]));
}

#[test]
fn a_grant_trusts_its_own_authority_and_no_other_and_only_for_the_right_name() {
    let (server, authority) = Server::secure("127.0.0.1", |_| Reply::ok());
    let (misnamed, its_authority) = Server::secure("other.test", |_| Reply::ok());
    let fetch = |server: &Server, trusted: &str| {
        let site = requesting(&format!("http = '{}'\nca-file = 'our ca.pem'", server.url));
        site.write("our ca.pem", trusted.replace('\n', "\r\n"));
        site.write("roots.pem", &authority);
        site.set_env("SSL_CERT_FILE", site.path("roots.pem"));
        site.run(json!({ "url": server.url }))
    };
    fetch(&server, &authority).exits(0);
    fetch(&server, &its_authority).exits(1).says("invalid peer certificate");
    fetch(&misnamed, &its_authority).exits(1).says("not valid for name");
    fetch(&server, "no PEM").exits(1).says("warning: plan.toml:1:").says("holds no certificate");
    assert_eq!((server.count(), misnamed.count()), (1, 0));
}

#[test]
fn a_wildcard_never_reaches_loopback_by_address_or_by_name() {
    let server = Server::agreeable();
    let port = server.url.rsplit(':').next().unwrap();
    for (host, cause) in
        [("127.0.0.1", "a wildcard reaches public addresses only"), ("localhost", "not public")]
    {
        let site = requesting(&format!("http = 'http://*:{port}'\nmethods = ['POST']"));
        let failed =
            site.run(json!({ "url": format!("http://{host}:{port}/"), "body": "x" })).exits(1);
        assert_eq!(failed.says("denied: ").says(cause).json()["steps"][0]["attempts"], 1);
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn the_proxy_variables_are_honoured_but_not_for_loopback() {
    let (proxy, near) = (Server::start(|_| Reply::new(200, "by proxy")), Server::agreeable());
    let fetch = |url: &str| {
        let site = requesting(&format!("http = '{url}'"));
        site.set_env("HTTP_PROXY", proxy.url.replace("://", "://me:made-up@"));
        site.run(json!({ "url": "http://api.grant/x" })).exits(0).json()["output"]["body"].clone()
    };
    assert_eq!(
        [
            fetch("http://far.test/v1"),
            fetch(&near.url),
            fetch(&near.url.replace("127.0.0.1", "localhost"))
        ],
        ["by proxy", "ok", "ok"]
    );
    let request = proxy.requests().remove(0);
    assert_eq!((proxy.count(), &*request.path), (1, "http://far.test/v1/x"));
    assert!(request.header("proxy-authorization").is_some());
}
