//! The URL matcher and the path rules, with no network and no files.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use url::Url;

use super::answer::ErrorCode::{self, Denied, Invalid, Limit};
use super::file::FileOp;
use super::*;
use crate::plan::Plan;
use crate::plan::testing::plan;

const GRANTS: &str = "[grants]
api = { http = 'https://a.test/repos/acme/' }
Deep = { http = 'https://a.test/repos/acme/app', methods = ['GET', 'POST'] }
spare = { http = 'https://b.test' }
sub = { http = 'https://*.w.test/v1' }
any = { http = 'http://*:8080' }
near = { http = 'http://127.0.0.1:8080/open' }
pinned = { http = 'https://p.test/?tenant=a', headers.X-Tenant = 'a' }
git = { command = ['git', 'push'], args = 'origin|v[0-9]+' }
date = { command = ['./date'] }
docs = { dir = 'docs' }";

/// The grant and the summary of the call, or the refusal's code.
fn permit(request: Request) -> Result<String, ErrorCode> {
    static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| plan(GRANTS));
    let held =
        ["api", "Deep", "sub", "any", "near", "pinned", "git", "date", "docs"].map(str::to_owned);
    let call = PLAN.permits(&held).permit(request);
    call.map(|call| format!("{}: {}", call.grant, call.summary())).map_err(|refusal| refusal.code)
}

fn http(method: &str, url: &str) -> Result<String, ErrorCode> {
    permit(Request::Http {
        method: method.to_owned(),
        url: url.to_owned(),
        headers: Vec::new(),
        body: Bytes::new(),
    })
}

#[test]
fn the_narrowest_grant_that_covers_a_normalised_url_is_used() {
    let cases = [
        ("https://a.test/repos/acme", "api: GET https://a.test/repos/acme"),
        (
            "HTTPS://A.TEST:443/repos/acme/x/../y?q=/..#f",
            "api: GET https://a.test/repos/acme/y?q=/..",
        ),
        (
            "https://a.test/repos/acme/group%2Fproject",
            "api: GET https://a.test/repos/acme/group%2Fproject",
        ),
        ("https://a.test/repos/acme/app/x", "Deep: GET https://a.test/repos/acme/app/x"),
        ("https://a.test/repos/acme/apple", "api: GET https://a.test/repos/acme/apple"),
        ("http://api.grant", "api: GET https://a.test/repos/acme/"),
        ("http://deep.grant/", "Deep: GET https://a.test/repos/acme/app"),
        ("http://api.grant/../../x?q", "api: GET https://a.test/repos/acme/x?q"),
    ];
    for (url, expected) in cases {
        assert_eq!(http("get", url).as_deref(), Ok(expected));
    }
}

#[test]
fn any_other_scheme_host_port_path_or_method_is_denied() {
    let urls = [
        "http://a.test/repos/acme/",
        "https://a.test:8443/repos/acme/",
        "https://xa.test/repos/acme/",
        "https://x.a.test/repos/acme/",
        "https://a.test.b.test/repos/acme/",
        "https://a.test/repos/acmecorp/",
        "https://a.test/repos/ACME/",
        "https://a.test/repos/acme/../other",
        "https://a.test/repos/acme/%2e%2e/other",
        "https://a.test/repos/acme/..%2fother",
        "https://a.test/repos/acme/..;/other",
        "https://b.test/",
        "http://spare.grant/",
        "http://docs.grant/",
    ];
    for url in urls {
        assert_eq!(http("GET", url), Err(Denied), "{url}");
    }
    assert_eq!(http("POST", "https://a.test/repos/acme/x"), Err(Denied));
    for url in ["", "/repos/acme/", "file:///repos/acme/", "https://b.test@a.test/repos/acme/"] {
        assert_eq!(http("GET", url), Err(Invalid), "{url}");
    }
    assert_eq!(http("GET", &"x".repeat(100_000)), Err(Limit));
}

#[test]
fn whatever_is_allowed_stays_below_its_grant() {
    let pieces = ["/", "\\", ".", "..", "%2e", "%2F", "%5c", ";", "?", "#", "@", "\t", "x", "acme"];
    let mut rng = fastrand::Rng::with_seed(6);
    let mut allowed = 0;
    for _ in 0..1000 {
        let rest: String = (0..rng.u8(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
        let start = rng.choice(["http://api.grant/", "https://a.test/repos/acme/"]).unwrap();
        if let Ok(call) = http("GET", &format!("{start}{rest}")) {
            let decoded =
                percent_decode_str(call.strip_prefix("api: GET ").unwrap()).decode_utf8_lossy();
            let as_a_lax_server_reads_it = Url::parse(&decoded).unwrap();
            assert!(
                as_a_lax_server_reads_it.as_str().starts_with("https://a.test/repos/acme"),
                "{rest}"
            );
            allowed += 1;
        }
    }
    assert!(allowed > 500);
}

#[test]
fn a_path_must_be_relative_and_must_not_climb() {
    let read = |path: &str| {
        permit(Request::File { grant: "docs".to_owned(), path: path.to_owned(), op: FileOp::Read })
    };
    assert_eq!(read("./a//b c..").as_deref(), Ok("docs: read /plans/docs/a/b c.."));
    for path in ["/x", "../x", "a/../b", "a/.stepwell-1"] {
        assert_eq!(read(path), Err(Denied), "{path}");
    }
    assert_eq!([read(""), read("."), read("a\0")], [Err(Invalid), Err(Invalid), Err(Invalid)]);
}

#[test]
fn whatever_path_is_allowed_stays_in_its_folder() {
    let pieces = ["/", "//", ".", "..", "\\", "a", " ", "~", "\0", ".stepwell-", "é"];
    let mut rng = fastrand::Rng::with_seed(7);
    let paths = (0..5000).map(|_| (0..rng.u8(..7)).map(|_| rng.choice(pieces).unwrap()).collect());
    let allowed: Vec<_> = paths
        .flat_map(|path| permit(Request::File { grant: "docs".to_owned(), path, op: FileOp::Read }))
        .collect();
    for call in &allowed {
        let mut names = call.strip_prefix("docs: read /plans/docs/").unwrap().split('/');
        assert!(
            names.all(|name| !["", ".", ".."].contains(&name)
                && !name.starts_with(".stepwell-")
                && !name.contains('\0')),
            "{call}"
        );
    }
    assert!(allowed.len() > 1000);
}

#[test]
fn a_wildcard_covers_whole_labels_and_public_addresses() {
    for (url, grant) in [
        ("https://A.b.W.test/v1/x", "sub"),
        ("http://anything.test:8080/", "any"),
        ("http://11.0.0.1:8080/", "any"),
        ("http://127.0.0.1:8080/open", "near"),
    ] {
        assert_eq!(http("GET", url), Ok(format!("{grant}: GET {}", url.to_lowercase())));
    }
    let denied = "https://w.test/v1 https://xw.test/v1 https://.w.test/v1 https://a.w.test.b.test/v1 https://a.w.test/v2
                  https://a.w.test:444/v1 http://a.w.test/v1 http://anything.test/ http://sub.grant/ http://any.grant:8080/
                  http://127.0.0.1:8080/ http://2130706433:8080/ http://0x7f.1:8080/ http://[::ffff:127.0.0.1]:8080/";
    for url in denied.split_whitespace() {
        assert_eq!(http("GET", url), Err(Denied), "{url}");
    }
}

#[test]
fn whatever_host_is_allowed_ends_as_its_wildcard_does() {
    let pieces = [
        "a", ".", "w", ".w.test", "w.test", "@", ":", "#", "?", "/", "\\", "%2e", "。", "443",
        "/v1",
    ];
    let mut rng = fastrand::Rng::with_seed(8);
    let mut allowed = 0;
    for _ in 0..20_000 {
        let host: String = (0..rng.u8(1..5)).map(|_| rng.choice(pieces).unwrap()).collect();
        if let Ok(call) = http("GET", &format!("https://{host}/v1")) {
            let sent = Url::parse(call.strip_prefix("sub: GET ").unwrap()).unwrap();
            assert!(
                sent.domain().unwrap().ends_with(".w.test")
                    && sent.port().is_none()
                    && sent.path().starts_with("/v1"),
                "{host}"
            );
            allowed += 1;
        }
    }
    assert!(allowed > 200);
}

#[test]
fn each_argument_must_match_whole() {
    let run = |grant: &str, args: &[&str]| {
        permit(Request::Command {
            grant: grant.to_owned(),
            args: args.iter().map(|&a| a.to_owned()).collect(),
            stdin: Bytes::new(),
        })
    };
    assert_eq!(run("git", &["origin", "v12"]).as_deref(), Ok("git: git push origin v12"));
    assert_eq!(run("date", &[]).as_deref(), Ok("date: /plans/date"));
    for argument in ["--force", "origin --force", "xv1", "v1\n", ""] {
        assert_eq!(run("git", &["origin", argument]), Err(Denied), "{argument}");
    }
    assert_eq!(
        [run("date", &["x"]), run("docs", &[]), run("git", &["\0"])],
        [Err(Denied), Err(Denied), Err(Invalid)]
    );
}

#[test]
fn a_step_cannot_override_what_its_grant_pins() {
    assert_eq!(
        http("GET", "http://pinned.grant/x?%54enant=b&q=1&tenant").unwrap(),
        "pinned: GET https://p.test/x?tenant=a&q=1"
    );
    let with_header = |name: &str| {
        let (method, url, headers) = (
            "GET".to_owned(),
            "http://pinned.grant".to_owned(),
            vec![(name.to_owned(), "é".to_owned())],
        );
        permit(Request::Http { method, url, headers, body: Bytes::new() }).err()
    };
    assert_eq!(
        ["X_Tenant", "X-HTTP-Method-Override", "X-Other"].map(with_header),
        [Some(Denied), Some(Denied), None]
    );
}
