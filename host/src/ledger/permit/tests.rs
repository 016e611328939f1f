//! The URL matcher and the path rules, with no network and no files.

use super::*;
use crate::plan::testing::plan;
use crate::run::ErrorCode;

const GRANTS: &str = "[grants]
api = { http = 'https://a.test/repos/acme/' }
Deep = { http = 'https://a.test/repos/acme/app', methods = ['GET', 'POST'] }
spare = { http = 'https://b.test' }
docs = { dir = 'docs' }";

/// The grant and the summary of the call, or the refusal's code.
fn permit(request: Request) -> Result<String, ErrorCode> {
    let held = ["api", "Deep", "docs"].map(str::to_owned);
    let call = Permits { grants: &plan(GRANTS).grants, held: &held }.permit(request);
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
