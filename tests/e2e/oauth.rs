//! `oauth` and `login`, against the server of the package `oidc-provider`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::each::numbers;
use crate::servers_remote::{done, with_sessions};
use crate::support::{Job, Site, repo};
use crate::support::{Reply, Request};
use crate::{assert_stopped, text};

const LOGIN: &str =
    "auth-url = 'URL/auth', scopes = ['openid', 'offline_access'], params.prompt = 'consent'";

pub struct Provider {
    url: String,
    _job: Job,
}

impl Provider {
    /// Its tokens last for so many seconds.
    fn start(site: &Site, seconds: u32) -> Self {
        let job = site
            .shell(&format!("exec node '{}' {seconds}", repo("tests/oauth/server.js").display()));
        Self { url: job.await_address(), _job: job }
    }

    /// Gives a site a `plan.toml` whose grant `api` needs a login.
    pub fn for_login(site: &Site) -> Self {
        let provider = Self::start(site, 600);
        provider.grant_to(site, LOGIN, "");
        provider
    }

    /// Writes a plan that posts each item of its input, with these further keys of `oauth` and of the step.
    fn grant_to(&self, site: &Site, oauth: &str, step: &str) {
        let plan = format!(
            "[grants.api]\nhttp = 'URL/api/'\nmethods = ['POST']\n\
         oauth = {{ token-url = 'URL/token', client-id = 'erp', client-secret = '${{secret.ERP}}', {oauth} }}\n\
         [[steps]]\nid = 'send'\neach = '${{input}}'\nuses = 'std.http'\ngrants = ['api']\nretries = 0\n\
         with = {{ url = 'http://api.grant/x', body = '${{item}}' }}\n{step}"
        );
        site.write("plan.toml", plan.replace("URL", &self.url));
        site.set_env("STEPWELL_SECRET_ERP", "a made-up secret+");
        site.set_env("STEPWELL_SECRETS_DIR", site.path("secrets"));
    }

    /// The address that a `login` has printed.
    fn address_in(&self, login: &Job) -> String {
        login.await_note("paste the address");
        login
            .notes()
            .split_whitespace()
            .find(|word| word.starts_with(&self.url))
            .unwrap()
            .to_owned()
    }

    pub fn consent(&self, login: &Job) {
        get(&self.browse(&self.address_in(login)));
    }

    fn ask(&self, path: &str) -> Value {
        serde_json::from_str(&get(&format!("{}{path}", self.url))).unwrap()
    }

    /// Where a person who opens an address ends up.
    fn browse(&self, address: &str) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("url", address)
            .finish();
        text(&self.ask(&format!("/browse?{query}"))).to_owned()
    }
}

fn get(url: &str) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    runtime.block_on(async { client.get(url).send().await?.text().await }).unwrap()
}

fn client(seconds: u32, oauth: &str, step: &str) -> (Site, Provider) {
    let site = Site::new();
    let provider = Provider::start(&site, seconds);
    provider.grant_to(&site, oauth, step);
    (site, provider)
}

fn texts(count: usize) -> Value {
    numbers(count).as_array().unwrap().iter().map(Value::to_string).collect()
}

#[track_caller]
fn assert_no_token_is_kept(site: &Site, provider: &Provider, printed: &str) {
    let files = fs::read_dir(site.path("store"))
        .into_iter()
        .flatten()
        .flat_map(|file| fs::read(file.unwrap().path()));
    let mut kept =
        files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect::<String>();
    kept += &[printed, &site.show().to_string(), &site.stepwell("logs r").all()].concat();
    let seen = provider.ask("/seen");
    for token in ["tokens", "refresh_tokens"].iter().flat_map(|kind| seen[kind].as_array().unwrap())
    {
        assert!(!kept.contains(text(token)));
    }
}

#[test]
fn fifty_steps_fetch_one_token_which_is_kept_nowhere() {
    let (site, provider) = client(600, "scopes = ['write']", "parallel = 50");
    let outcome = site.run(texts(50)).exits(0);
    assert_eq!(outcome.json()["output"][49]["json"]["authorization"], "Bearer [redacted]");
    assert_eq!(provider.ask("/seen")["tokens"].as_array().unwrap().len(), 1);
    assert_no_token_is_kept(&site, &provider, &outcome.all());
}

#[test]
fn a_token_that_expires_or_is_revoked_costs_no_failure_and_no_duplicate() {
    let (site, provider) = client(3, "", "parallel = 1");
    site.edit_plan("methods", "rate = '2/s'\nmethods");
    let writes = json!(["a", "revoke", "b", "c", "d", "e", "f", "g", "h", "i", "j"]);
    let outcome = site.run(writes.clone()).exits(0);
    let seen = provider.ask("/seen");
    assert_eq!(seen["writes"], writes);
    assert!(seen["tokens"].as_array().unwrap().len() >= 3 && seen["refused"] != 0, "{seen}");
    assert_no_token_is_kept(&site, &provider, &outcome.all());
    site.stepwell("replay r").exits(0);
}

#[test]
fn a_401_for_a_new_token_goes_to_the_step_and_a_wrong_secret_blocks_the_run() {
    let (site, provider) = client(600, "", "");
    site.set_env("STEPWELL_SECRET_ERP", "a wrong secret");
    let blocked = site.run(texts(1)).exits(5).says("invalid_client").json();
    assert_stopped(&blocked, "blocked", "missing-secret");
    site.set_env("STEPWELL_SECRET_ERP", "a made-up secret+");
    site.edit_plan("api.grant/x", "api.grant/forbidden");
    site.stepwell("resume r --amend plan.toml").exits(1).says("401");
    assert_eq!(provider.ask("/seen")["refused"], 2);

    site.edit_plan("body =", "headers.Authorization = 'mine', body =");
    site.stepwell(r#"run plan.toml --input ["a"]"#).exits(1).says("set by the host");
    site.edit_plan("${secret.ERP}", "in the clear");
    site.stepwell("check plan.toml").exits(2).says("a plan is stored");
}

#[test]
fn a_login_is_saved_and_its_refresh_token_is_rotated_across_processes() {
    let (site, provider) = client(600, LOGIN, "");
    site.run(texts(1)).exits(5).says("stepwell login PLAN api");

    let login = site.spawn("login plan.toml api --port 0 --json");
    let address = provider.address_in(&login);
    assert!(address.contains("code_challenge_method=S256"));
    let back = provider.browse(&address);
    get(&back.replace("state=", "state=forged"));
    login.await_note("not the answer to this login");
    get(&back);
    let saved = login.finish().exits(0).json();
    assert_eq!(fs::metadata(text(&saved["file"])).unwrap().permissions().mode() & 0o777, 0o600);

    // This server takes a second use of a refresh token for theft, and revokes the consent.
    let outcome = site.stepwell("resume r").exits(0);
    let runs = [(); 3].map(|()| site.spawn(r#"run plan.toml --input ["more"]"#));
    runs.into_iter().for_each(|run| drop(run.finish().exits(0)));
    assert_eq!(provider.ask("/seen")["refresh_tokens"].as_array().unwrap().len(), 5);
    assert_no_token_is_kept(&site, &provider, &outcome.all());
}

#[test]
fn an_mcp_server_is_logged_in_to_and_its_revoked_token_costs_no_failure() {
    let (site, provider) = client(600, "", "");
    let api = format!("{}/api/x", provider.url);
    let check_token = move |request: &Request| {
        let words =
            request.body.parse::<Value>().unwrap_or_default()["params"]["arguments"]["text"].take();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let asked = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .post(&api)
            .header("authorization", request.header("authorization").unwrap_or_default());
        let answer = runtime
            .block_on(async {
                asked.body(words.as_str().unwrap_or_default().to_owned()).send().await
            })
            .unwrap();
        (answer.status() == 401).then(|| Reply::new(401, ""))
    };
    let server = with_sessions(check_token, |request, _| done(request));
    let oauth = "token-url = 'URL/token', auth-url = 'URL/auth', client-id = 'erp', client-secret = '${secret.ERP}', \
        scopes = ['openid', 'offline_access'], params.prompt = 'consent'".replace("URL", &provider.url);
    let step = "{ id = 'a', uses = 'far.write', each = '${input}', with.text = '${item}', parallel = 1, retries = 0 }";
    site.write(
        "plan.toml",
        format!(
            "steps = [{step}]\nservers.far = {{ url = '{}', oauth = {{ {oauth} }} }}",
            server.url
        ),
    );
    site.run(texts(1)).exits(2).says("stepwell login PLAN far");

    let login = site.spawn("login plan.toml far --port 0");
    login.await_note("paste the address");
    get(&provider.browse(
        login.notes().split_whitespace().find(|word| word.starts_with(&provider.url)).unwrap(),
    ));
    login.finish().exits(0);
    let outcome = site.run(json!(["a", "revoke", "b"])).exits(0);
    let seen = provider.ask("/seen");
    let writes: Vec<_> =
        seen["writes"].as_array().unwrap().iter().filter(|body| *body != "").collect();
    assert_eq!((json!(writes), &seen["refused"]), (json!(["a", "revoke", "b"]), &json!(1)));
    assert_no_token_is_kept(&site, &provider, &outcome.all());
}
