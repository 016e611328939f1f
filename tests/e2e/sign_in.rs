//! Sign-in through a real OpenID Connect provider.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::console::Scenario;
use crate::support::{Api, Job, Site, repo};

const GROUPS: &str = "--oidc-role-claim groups --oidc-role staff=viewer \
    --oidc-role release-managers=approver --oidc-role on-call=operator";

pub struct Provider {
    _job: Job,
    pub url: String,
}

impl Provider {
    pub fn start(site: &Site) -> Self {
        let job = site.shell(&format!("exec node '{}'", repo("tests/oauth/sign_in.js").display()));
        Self { url: job.await_address(), _job: job }
    }

    fn serve(&self, site: &Site, flags: &str) -> Api {
        site.set_env("STEPWELL_OIDC_CLIENT_SECRET", "a made-up secret+");
        Api::serve(site, &format!("--oidc-issuer {} --oidc-client-id stepwell {flags}", self.url))
    }

    fn post(&self, path: &str, body: &Value) -> String {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        client
            .post(format!("{}/{path}", self.url))
            .body(body.to_string())
            .send()
            .unwrap()
            .text()
            .unwrap()
    }

    /// The headers of a viewer, with these claims changed.
    fn headers(&self, changed: Value) -> String {
        let mut claims = json!({ "sub": "u|1", "email": "vic@team.test", "roles": ["viewer"] });
        claims.as_object_mut().unwrap().extend(changed.as_object().unwrap().clone());
        format!("Authorization: Bearer {}\r\n", self.post("issue", &claims))
    }
}

#[test]
fn people_sign_in_with_a_browser_and_are_offered_what_their_roles_allow() {
    let site = Site::with_plan(
        "steps = [{ id = 'a', uses = 'std.echo', approve = true, approvers = ['dana@team.test'] }]",
    );
    let provider = Provider::start(&site);
    let api = provider.serve(&site, GROUPS);
    api.start("r", json!({}));

    Scenario::play(&site, "signing_in.js", &[&format!("http://{}/", api.address)]).finish();

    assert_eq!(site.show()["history"][1]["actor"], "dana@team.test@oidc:127.0.0.1");
    let code = json!({ "code": "x", "code_verifier": "y".repeat(43), "redirect_uri": "http://127.0.0.1/" });
    api.post("/api/sign-in", code).is(401).says("the provider has given no token");
    api.post("/api/sign-in", json!({ "code": "x".repeat(20_000) })).is(413);
}

#[test]
fn a_jwt_counts_only_with_the_right_key_issuer_audience_and_time() {
    let site = Site::scripted(None, "");
    let (provider, stranger) = (Provider::start(&site), Provider::start(&site));
    let mut api = provider.serve(&site, "");
    let mut session = |headers: &str| {
        api.headers = headers.to_owned();
        api.get("/api/session")
    };
    let before = provider.headers(json!({}));
    assert_eq!(session(&before).is(200).json()["name"], "vic@team.test");
    let several =
        provider.headers(json!({ "roles": ["approver", "starter", "x"], "email_verified": false }));
    let several = session(&several).is(200).json();
    assert_eq!(
        json!([several["name"], several["may"]]),
        json!(["u|1", ["look", "start", "approve"]])
    );

    for (claims, status, why) in [
        (json!({ "client": "another" }), 401, "for another audience"),
        (json!({ "seconds": -1 }), 401, "has expired"),
        (json!({ "seconds": -3600 }), 401, "has expired"),
        (json!({ "nbf": 99_999_999_999_u64 }), 401, "not valid yet"),
        (json!({ "email": "a\nb" }), 401, "no usable name"),
        (json!({ "roles": "admin" }), 403, "has no role here"),
    ] {
        session(&provider.headers(claims)).is(status).says(why);
    }
    session(&stranger.headers(json!({}))).is(401).says("not signed with a key of the provider");
    let [header, claims, signature] = before.split('.').collect::<Vec<_>>()[..] else { panic!() };
    let raised = with_higher_role(claims);
    session(&format!("{header}.{raised}.{signature}")).is(401).says("not signed with a key");
    for algorithm in ["none", "HS256"] {
        let header = BASE64_URL_SAFE_NO_PAD.encode(json!({ "alg": algorithm }).to_string());
        session(&format!("Authorization: Bearer {header}.{claims}.{signature}")).is(401);
    }

    provider.post("rotate", &json!({}));
    session(&provider.headers(json!({}))).is(200);
    session(&before).is(401).says("not signed with a key of the provider");

    // The keys that are known outlast their provider.
    let lasting = provider.headers(json!({}));
    drop(provider);
    session(&before).is(502).says("cannot use the provider");
    session(&lasting).is(200);
}

/// The claims of a JWT, as its holder would like them.
fn with_higher_role(claims: &str) -> String {
    let claims = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    BASE64_URL_SAFE_NO_PAD.encode(claims.replace("viewer", "operator"))
}

#[test]
fn a_stream_ends_with_its_jwt_and_a_claim_may_be_nested() {
    let site = Site::scripted(None, "");
    let provider = Provider::start(&site);
    let mut api = provider.serve(&site, "--oidc-role-claim realm.roles --oidc-audience another");
    let claims = |seconds| json!({ "client": "another", "realm": { "roles": ["starter"] }, "seconds": seconds });
    api.headers = provider.headers(claims(600));
    assert_eq!(api.get("/api/session").is(200).json()["role"], "starter");

    // A slow machine may miss a short life altogether.
    let is_streamed = |seconds| {
        api.headers = provider.headers(claims(seconds));
        api.send("GET /api/events", "").status == 200
    };
    assert!([2, 8, 32].into_iter().any(is_streamed));
    api.get("/api/runs").is(401).says("has expired");
}

#[test]
fn a_wrong_flag_is_refused_and_tokens_work_without_the_provider() {
    let site = Site::scripted(None, "");
    for (flags, why) in [
        ("--oidc-issuer https://id.test", "--oidc-client-id"),
        ("--oidc-issuer http://id.test --oidc-client-id a", "must use https"),
        ("--oidc-issuer id.test --oidc-client-id a", "is not a URL"),
        ("--oidc-issuer http://id.test --oidc-client-id a --oidc-role staff=admin", "viewer"),
    ] {
        site.stepwell(&format!("serve --listen 127.0.0.1:0 {flags}")).exits(2).says(why);
    }
    let absent = crate::support::Server::start(|_| crate::support::Reply::new(404, "no"));
    let api = Api::serve(&site, &format!("--oidc-issuer {} --oidc-client-id a", absent.url));
    api.job.await_note("has answered 404");
    api.get("/api/sign-in").is(502);
    api.get("/api/runs").is(200);
}
