//! The console, in Chromium. Each test sets up runs, plays a scenario of tests/browser against the
//! real server, and checks what came of it.

use serde_json::{Value, json};

use crate::support::strict_model::{Says, strict_model};
use crate::support::{Job, Latch, Reply, Server, Site, eventually, repo};
use crate::{assert_stopped, column, post, text};

const READ_TOKEN: &str = "a-token-that-may-only-look";

/// `stepwell serve`, with a token of its own making.
struct Console<'a> {
    site: &'a Site,
    server: Job,
    link: String,
}

impl<'a> Console<'a> {
    fn serve(site: &'a Site) -> Self {
        site.set_env("STEPWELL_READ_TOKEN", READ_TOKEN);
        let mut server =
            site.shell("exec stepwell serve --listen 127.0.0.1:0 --plans . 2>serve.log");
        let printed_link = || {
            let log = site.read("serve.log");
            Some(log.split_once("console: ")?.1.split_once(char::is_whitespace)?.0.to_owned())
        };
        eventually("the server prints its link", || printed_link().is_some() || server.has_ended());
        let link = printed_link().unwrap_or_else(|| panic!("{}", site.read("serve.log")));
        let log = site.read("serve.log");
        let file = log.split_once("the token is in ").unwrap().1.lines().next().unwrap();
        let link = format!("{link}#token={}", site.read(file).trim());
        Self { site, server, link }
    }

    fn play(&self, scenario: &str, arguments: &[&str]) -> Scenario<'a> {
        Scenario::play(self.site, scenario, &[&[&*self.link], arguments].concat())
    }
}

pub struct Scenario<'a> {
    site: &'a Site,
    job: Job,
}

impl<'a> Scenario<'a> {
    /// The first argument is the link to the console.
    pub fn play(site: &'a Site, scenario: &str, arguments: &[&str]) -> Self {
        let mut node = site.program("node");
        node.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", site.path("home"));
        node.arg(repo("tests/browser").join(scenario)).args(arguments);
        Self { site, job: Job::spawn(&mut node) }
    }

    /// Waits until the scenario has come to a point, and fails with its error if it ends before.
    #[track_caller]
    fn reach(mut self, point: &str) -> Self {
        let has_reached = || self.site.read("reached").contains(point);
        eventually(point, || has_reached() || self.job.has_ended());
        assert!(has_reached(), "the scenario has ended early:\n{}", self.job.finish().all());
        self
    }

    #[track_caller]
    pub fn finish(self) {
        self.job.finish().exits(0);
    }
}

/// Leaves a run for a worker.
fn queue(site: &Site, name: &str, input: Value) {
    let arguments = ["run", "plan.toml", "--detach", "--name", name, "--input", &input.to_string()];
    site.spawn_with(&arguments).finish().exits(0);
}

fn show(site: &Site, name: &str) -> Value {
    site.stepwell(&format!("show {name} --json")).exits(0).json()
}

/// The one act among some whose action starts with `verb`.
#[track_caller]
fn act<'a>(acts: &'a Value, verb: &str) -> &'a Value {
    let all = acts.as_array().unwrap().iter();
    let found: Vec<_> = all.filter(|act| text(&act["action"]).starts_with(verb)).collect();
    assert_eq!(found.len(), 1, "`{verb}` in {acts:#}");
    found[0]
}

#[test]
fn an_operator_pauses_resumes_and_cancels_runs_and_switches_a_lane() {
    let (target, latch) = Server::holding(1);
    let site = Site::scripted(Some((&target, "")), "");
    queue(&site, "idle", json!({ "rounds": 2, "signals": ["never"], "ops": [post("idle")] }));
    site.stepwell("worker --until-idle").exits(0);
    queue(&site, "busy", json!({ "rounds": 2, "ops": [post("busy {round}")] }));
    let console = Console::serve(&site);
    target.await_requests(2);

    let scenario = console.play("stopping.js", &[]).reach("the run is draining");
    latch.open();
    scenario.finish();

    assert_eq!(target.bodies(), ["idle", "busy 0", "busy 1"]);
    let (busy, idle) = (show(&site, "busy"), show(&site, "idle"));
    assert_eq!((text(&busy["status"]), text(&idle["status"])), ("done", "cancelled"));
    let history = site.stepwell("history --json").exits(0).json();
    assert_eq!(act(&history, "pause")["reason"], "too many writes");
    assert_eq!(act(&history, "lane pause plan/main")["reason"], "hold everything");
    assert_eq!(act(&history, "resume")["reason"], Value::Null);
    assert_eq!(act(&history, "cancel")["reason"], "not wanted");
    assert!(text(&act(&history, "cancel")["actor"]).contains("on-call"), "{history:#}");
    assert_eq!(column(&site.stepwell("lane list --json").json(), "paused"), json!([false]));
}

#[test]
fn an_operator_approves_by_keyboard_denies_and_resolves() {
    let target =
        Server::start(|sent| if sent.body == "doubtful" { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&target, "")), "approve = true");
    let beyond_a_double = 9_007_199_254_740_993_u64;
    for name in ["wanted", "unwanted", "doubtful"] {
        let input = json!({ "rounds": 1, "sleep_ms": beyond_a_double, "ops": [post(name)] });
        queue(&site, name, input);
    }
    site.stepwell("worker --until-idle").exits(0);
    site.stepwell("approve doubtful main").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    let hash = text(&show(&site, "wanted")["steps"][0]["input_hash"]).to_owned();
    let console = Console::serve(&site);

    let scenario = console.play("deciding.js", &[&hash]).reach("the dialog is open");
    site.stepwell("signal wanted meanwhile").exits(0);
    scenario.finish();

    assert_eq!(target.bodies(), ["doubtful", "wanted"]);
    assert_eq!(act(&show(&site, "wanted")["history"], "approve main")["reason"], "looks right");
    let unwanted = show(&site, "unwanted");
    assert_stopped(&unwanted, "failed", "denied");
    assert_eq!(act(&unwanted["history"], "deny main")["reason"], "too risky");
    let doubtful = show(&site, "doubtful");
    assert_eq!(doubtful["output"], json!(["201 created"]));
    assert_eq!(doubtful["history"][3]["reason"], "it is there");
}

#[test]
fn markup_stays_text_a_reader_cannot_act_and_a_phone_is_wide_enough() {
    let markup = "<b>bold</b><img src=x onerror=alert(1)><script>alert(2)</script>";
    let site = Site::with_plan(
        "steps = [
           { id = 'speak', uses = 'probe.script', with = '${input}' },
           { id = 'guarded', uses = 'std.echo', with = '${steps.speak}', approve = true },
         ]",
    );
    let said = format!("{markup}\u{202e}{}", "unbroken".repeat(40));
    queue(&site, "hostile", json!({ "ops": [{ "log": said }, { "say": said }] }));
    site.write("filler.toml", "steps = [{ id = 'echo', uses = 'std.echo' }]");
    site.write("inputs.jsonl", "{}\n".repeat(55));
    site.stepwell("run filler.toml --name filler --inputs inputs.jsonl").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    let console = Console::serve(&site);

    let scenario = console.play("looking.js", &[READ_TOKEN, markup]).reach("the step is open");
    site.spawn_with(&["signal", "hostile", "any", "--reason", markup]).finish().exits(0);
    let scenario = scenario.reach("the server may freeze");
    console.server.freeze();
    scenario.finish();

    assert_eq!(column(&show(&site, "hostile")["history"], "action"), json!(["run", "signal any"]));
}

#[test]
fn a_transcript_follows_its_run_and_shows_a_models_markup_as_text() {
    let markup = "<b>bold</b><img src=x onerror=alert(1)>";
    let model = strict_model("anthropic", move |turn, _| match turn {
        0 => Says::Call(
            "run_code",
            json!({ "code": "const text = 'unbroken'.repeat(40);\nreturn tools.odd.write({ text });" }),
        ),
        _ => Says::Text(markup.to_owned()),
    });
    let site = crate::agent_apis::site("anthropic", &model, "task = 'Write.', code = true", None);
    site.edit_plan("[servers.odd]", "[servers.odd]\napprove = true");
    site.set_env("STEPWELL_TOKEN", "");

    queue(&site, "r", json!({}));
    let console = Console::serve(&site);
    let scenario = console.play("reading.js", &[markup]).reach("the call is shown as waiting");
    site.stepwell("approve r first/0.0/0.0").exits(0);
    scenario.finish();
}

#[test]
fn an_inbox_is_cleared_on_a_phone_with_acts_on_many_items() {
    let target = Server::start(|sent| if sent.index < 3 { Reply::Drop } else { Reply::ok() });
    let site = Site::scripted(Some((&target, "")), "retries = 0");
    for number in 0..3 {
        queue(
            &site,
            &format!("lost-{number}"),
            json!({ "ops": [post(&format!("lost {number}"))] }),
        );
    }
    queue(&site, "failing", json!({ "ops": [{ "http-ok": ["GET", "http://other.grant/", ""] }] }));
    site.edit_plan("[grants.dir]", "approve = true\n[grants.dir]");
    let long = format!("<b>{}</b>", "x".repeat(5000));
    queue(&site, "held-0", json!({ "ops": [post(&long)] }));
    queue(&site, "held-1", json!({ "ops": [post("never")] }));
    site.stepwell("worker --until-idle").exits(0);

    let console = Console::serve(&site);
    console.play("inbox.js", &[]).finish();

    ["lost-0", "lost-1", "held-0"]
        .iter()
        .for_each(|run| drop(site.stepwell(&format!("wait {run}")).exits(0)));
    let mut sent = target.bodies().split_off(3);
    sent.sort();
    assert_eq!(sent, [&long, "lost 0", "lost 1"]);
    let statuses = ["lost-2", "held-1", "failing"].map(|run| show(&site, run)["status"].clone());
    assert_eq!(statuses, ["blocked", "cancelled", "cancelled"]);
}

#[test]
fn an_incident_needs_no_terminal() {
    let target =
        Server::start(
            |sent| if sent.index == 0 { Reply::new(400, "<i>no</i>") } else { Reply::ok() },
        );
    let send = |body| {
        format!(
            "uses = 'std.http', grants = ['api'], with = {{ url = 'http://api.grant/', body = '{body}' }}"
        )
    };
    let steps = [
        "id = 'think', uses = 'std.echo', with = '${input}', fuel = 1000".to_owned(),
        format!(
            "id = 'send', {}, undo = {{ {} }}",
            send("${steps.think.id} sent"),
            send("taken back")
        ),
        "id = 'listen', uses = 'std.await-signal', with.name = 'go'".to_owned(),
        "id = 'extra', uses = 'std.echo', approve = true".to_owned(),
        "id = 'end', uses = 'std.echo', with = '${steps.listen}'".to_owned(),
    ];
    let site = Site::with_plan(&crate::plan_with(&target, &steps));
    let console = Console::serve(&site);

    let scenario = console.play("steering.js", &[]).reach("the run is undone");
    site.stepwell("lane pause plan/think").exits(0);
    queue(&site, "parked", json!({ "id": 2 }));
    site.stepwell("lane pause plan/think --run parked").exits(0);
    scenario.finish();

    assert_eq!(target.bodies(), ["9007199254740993 sent", "9007199254740993 sent", "taken back"]);
    assert_ne!(target.keys()[0], target.keys()[1]);
    assert_eq!(show(&site, "r")["labels"], json!({ "customer": "acme" }));
}

#[test]
fn the_server_searches_100_000_runs_and_a_run_of_10_000_steps_can_be_read() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo' }]").on_sqlite();
    let steps: String =
        (0..10_000).map(|number| format!("{{ id = 's{number}', uses = 'std.echo' }},")).collect();
    site.write("long.toml", format!("steps = [{steps}]"));
    site.stepwell("run plan.toml --name original").exits(0);
    site.stepwell("run long.toml --name long --label size=large").exits(0);
    site.sql(
        "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 99999)
         INSERT INTO runs (id, id_reversed, name, plan_name, created_at, changed_at, status, epoch, steps)
         SELECT printf('00000000-0000-7000-8000-%012d', n), n, 'copy-' || n, 'plan', n, n, 'paused', 1, 1 FROM numbers;
         INSERT INTO run_data (run, plan, seed, input) SELECT seq, plan, seed, input FROM runs, run_data WHERE run = 1 AND seq > 2",
    );
    let console = Console::serve(&site);

    let scenario = console.play("searching.js", &[]).reach("the run may be pruned");
    site.stepwell("prune --older-than 0s").exits(0);
    scenario.finish();
}

#[test]
fn a_long_conversation_keeps_its_agent_its_meter_and_what_is_open() {
    let second = Latch::default();
    let held = second.clone();
    let model = strict_model("anthropic", move |turn, _| {
        if turn == 1 {
            held.pass();
        }
        if turn < 120 {
            Says::Call("odd_write", json!({ "text": turn.to_string() }))
        } else {
            Says::Text("done".to_owned())
        }
    });
    let site =
        crate::agent_apis::site("anthropic", &model, "task = 'Write.', max-turns = 200", None);
    site.edit_plan(
        "repeat = 'safe'",
        "repeat = 'safe', meter = { field = 'usage.output_tokens', per-run = 1000000 }",
    );
    site.set_env("STEPWELL_TOKEN", "");
    queue(&site, "r", json!({}));
    let console = Console::serve(&site);

    let scenario = console.play("following.js", &[]).reach("the dialog is open");
    second.open();
    scenario.finish();
    site.stepwell("wait r").exits(0);
}
