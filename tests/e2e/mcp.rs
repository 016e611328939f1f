//! `mcp`, with the official Python client.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{Reply, Server, Site, repo};
use crate::{column, text};

struct Client(Child);

impl Client {
    fn start(site: &Site) -> Self {
        let mut python = site.program(repo("tests/mcp/.venv/bin/python").to_str().unwrap());
        let log = File::create(site.path("client.log")).unwrap();
        python.arg(repo("tests/mcp/client.py"));
        python.args([env!("CARGO_BIN_EXE_stepwell"), "mcp", "plan.toml"]);
        Self(python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap())
    }

    fn ask(&mut self, request: Value) -> Value {
        writeln!(self.0.stdin.as_mut().unwrap(), "{request}").unwrap();
        let answer = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next();
        serde_json::from_str(&answer.expect("the client has ended").unwrap()).unwrap()
    }

    /// The text of a call's result, which must be an error.
    #[track_caller]
    fn error_of(&mut self, call: Value) -> String {
        let result = self.ask(call);
        assert_eq!(result["isError"], true, "{result}");
        text(&result["content"][0]["text"]).to_owned()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

fn site(server: &Server, keys: &str) -> Site {
    Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         tools.count.uses = 'probe.count'
         tools.bound = {{ uses = 'std.echo', with.repo = '${{input.repo}}' }}
         [tools.post]
         uses = 'std.http'
         with.url = 'http://api.grant/'
         grants = ['api']
         {keys}",
        server.url
    ))
}

fn post() -> Value {
    json!(["post", { "body": "héllo" }])
}

fn runs(site: &Site) -> Value {
    site.stepwell("list --json").exits(0).json()
}

#[test]
fn the_tools_are_listed_with_their_schemas_and_each_call_is_a_run() {
    let server = Server::agreeable();
    let site = site(&server, "summary = 'Sends.'");
    let mut client = Client::start(&site);
    let tools = client.ask(Value::Null)["tools"].take();
    assert_eq!(column(&tools, "name"), json!(["count", "post"]));
    assert_eq!(tools[0]["inputSchema"]["properties"]["input"]["type"], "integer");
    let keys = &tools[1]["inputSchema"]["properties"];
    assert!(
        tools[1]["description"] == "Sends." && keys["body"].is_object() && keys["url"].is_null()
    );

    assert_eq!(client.ask(json!(["count", { "input": 3 }]))["content"][0]["text"], "3");
    for _ in 0..2 {
        assert_eq!(client.ask(post())["structuredContent"]["status"], 200);
    }
    assert!(client.error_of(json!(["post", { "bdoy": "" }])).contains("did you mean `body`?"));
    assert!(
        text(&client.ask(json!(["psot", {}]))["protocolError"]).contains("did you mean `post`?")
    );

    assert!(site.read("client.log").contains("the tool bound cannot be called on its own"));
    assert_eq!(server.bodies(), ["héllo", "héllo"]);
    assert_eq!(column(&runs(&site), "status"), json!(["done", "done", "done"]));
    site.stepwell(&format!("drill --from {}", text(&runs(&site)[0]["id"]))).exits(0);
}

#[test]
fn a_held_call_names_its_run_and_asking_again_starts_no_other() {
    let server = Server::agreeable();
    let site = site(&server, "approve = true");
    site.stepwell("lane pause plan/post").exits(0);
    let mut client = Client::start(&site);
    let held = client.error_of(post());
    let run = text(&runs(&site)[0]["id"]).to_owned();
    assert!(held.contains(&run) && held.contains("until an operator approves"), "{held}");

    site.stepwell(&format!("approve {run} post")).exits(0).says("héllo");
    assert!(client.error_of(post()).contains("paused its lane"));
    site.stepwell("lane resume plan/post").exits(0);
    site.stepwell(&format!("wait {run}")).exits(0);
    assert_eq!(client.ask(post())["structuredContent"]["status"], 200);
    assert_eq!((server.count(), column(&runs(&site), "id")), (1, json!([run])));
}

#[test]
fn a_blocked_call_names_its_run_and_a_held_one_outlives_the_server() {
    let server =
        Server::start(|request| if request.index == 0 { Reply::Drop } else { Reply::ok() });
    let site = site(&server, "");
    let mut client = Client::start(&site);
    for _ in 0..2 {
        let blocked = client.error_of(post());
        assert!(
            blocked.contains("blocked (in-doubt)") && blocked.contains(text(&runs(&site)[0]["id"]))
        );
    }
    site.stepwell("cancel --all").exits(0);
    site.stepwell("prune --older-than 0s").exits(0);
    assert!(text(&client.ask(post())["protocolError"]).contains("has ended and been pruned"));
    site.stepwell("lane pause plan/post").exits(0);
    assert!(client.error_of(post()).contains("paused its lane"));
    drop(client);

    site.stepwell("lane resume plan/post").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(server.bodies(), ["héllo", "héllo"]);
}

#[test]
fn a_plan_is_served_only_if_it_has_tools_and_run_only_if_it_has_steps() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]");
    site.stepwell("mcp plan.toml").exits(2).says("no tool to serve");
    site.write("plan.toml", "tools.a.uses = 'std.echo'");
    assert_eq!(site.stepwell("mcp plan.toml").exits(0).stdout, "");
    site.stepwell("check plan.toml").exits(0).says("tool a");
    site.stepwell("run plan.toml").exits(2).says("stepwell mcp");
}
