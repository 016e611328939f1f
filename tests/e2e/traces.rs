//! Traces, as a collector decodes them.

use std::collections::{BTreeSet, HashMap};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::support::mcp::{odd_site, request};
use crate::support::strict_model::{Says, strict_model};
use crate::support::{Api, Reply, Server, Site, eventually};
use crate::{plan_with, post, posting, text};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

struct Collector(Server);

impl Collector {
    fn of(site: &Site) -> Self {
        let server = Server::start(|_| Reply::new(200, ""));
        site.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url);
        site.set_env("OTEL_BSP_SCHEDULE_DELAY", "10");
        Self(server)
    }

    fn spans(&self) -> Vec<Span> {
        let batches = self.0.requests().into_iter().flat_map(|sent| {
            assert_eq!(sent.path, "/v1/traces");
            ExportTraceServiceRequest::decode(&*sent.bytes).unwrap().resource_spans
        });
        let scopes = batches.flat_map(|batch| {
            assert_eq!(attribute(&batch.resource.unwrap().attributes, "service.name"), "stepwell");
            batch.scope_spans
        });
        scopes.flat_map(|scope| scope.spans).collect()
    }

    #[track_caller]
    fn await_span(&self, name: &str) -> Span {
        let find = || self.spans().into_iter().find(|span| span.name == name);
        eventually(name, || find().is_some());
        find().unwrap()
    }

    /// Each span as the names from its root down, with its error.
    fn tree(&self) -> Vec<String> {
        let spans = self.spans();
        let by_id: HashMap<_, _> = spans.iter().map(|span| (&span.span_id, span)).collect();
        assert_eq!(by_id.len(), spans.len(), "an id is used twice");
        let line = |span| {
            let lineage = std::iter::successors(Some(span), |span: &&Span| {
                by_id.get(&span.parent_span_id).copied()
            });
            let mut names: Vec<_> = lineage.map(|span| span.name.as_str()).collect();
            names.reverse();
            format!("{} {}", names.join(" > "), attribute(&span.attributes, "error.type"))
                .trim()
                .to_owned()
        };
        let mut lines: Vec<_> = spans.iter().map(line).collect();
        lines.sort();
        lines
    }

    fn traces(&self) -> BTreeSet<String> {
        self.spans().iter().map(|span| hex::encode(&span.trace_id)).collect()
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> String {
    match attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        _ => String::new(),
    }
}

#[test]
fn a_run_is_one_trace_across_a_kill_and_a_block_and_holds_no_content() {
    let target =
        Server::start(
            |sent| if sent.index == 1 { Reply::Hang } else { Reply::new(200, "hush-answer") },
        );
    let steps = ["a", "b"].map(|id| format!("id = '{id}', {}", posting(&["hush-body"])));
    let site = Site::with_plan(&plan_with(&target, &steps).replace("/x'", "/hush-path?hush=1'"));
    site.edit_plan("methods =", "headers.x-key = '${secret.KEY}', methods =");
    site.set_env("STEPWELL_SECRET_KEY", "hush-secret");
    let collector = Collector::of(&site);

    let first = site.start(json!({ "hush": "hush-input" }));
    target.await_requests(2);
    collector.await_span("step a");
    first.kill();
    site.stepwell("resume r").says("in doubt");
    let key = site.show()["effects"][1]["key"].clone();
    site.stepwell(&format!("resolve r {} --resend", text(&key))).exits(0);
    site.stepwell("resume r").exits(0);

    collector.await_span("resume plan");
    assert_eq!(
        collector.tree(),
        [
            "run plan > resume plan",
            "run plan > step a",
            "run plan > step a > POST api",
            "run plan > step b > POST api",
            "run plan > step b > POST api in-doubt",
            "run plan > step b > step b",
            "run plan > step b in-doubt",
            "run plan in-doubt",
        ]
    );
    assert_eq!(collector.traces(), [text(&site.show()["id"]).replace('-', "")].into());
    let [run, a, b] = ["run plan", "step a", "step b"].map(|name| collector.await_span(name));
    assert!(
        run.start_time_unix_nano <= a.start_time_unix_nano
            && a.start_time_unix_nano < b.start_time_unix_nano
    );
    assert!(b.start_time_unix_nano <= a.end_time_unix_nano, "it began before the kill");
    assert!(!collector.0.bodies().concat().contains("hush"));
}

#[test]
fn a_callers_span_is_the_parent_whatever_way_it_has_come() {
    let site = odd_site("steps = [{ id = 'a', uses = 'std.echo' }]", "");
    let (collector, mut api) = (Collector::of(&site), Api::serve(&site, ""));
    let (own, parent) = (api.headers.clone(), format!("00-{TRACE}-{CALLER}-01"));

    for (name, flags) in [("unsampled", "00"), ("sampled", "01")] {
        api.headers = format!("{own}traceparent: 00-{TRACE}-{CALLER}-{flags}\r\n");
        api.start(name, json!({}));
        api.await_run(name, "status", "done");
    }
    let mut call = request(1, "odd_write", json!({ "text": "a" }));
    call["params"]["_meta"]["traceparent"] = json!(parent);
    api.headers = format!("{own}{}", crate::tokens::FOR_MCP);
    api.send("POST /mcp/plan", &call.to_string()).is(200);
    site.set_env("TRACEPARENT", &parent);
    site.run(json!({})).exits(0);

    let roots = || collector.spans().into_iter().filter(|span| span.name == "run plan");
    eventually("all three have ended", || roots().count() >= 3);
    assert_eq!(Vec::from_iter(roots().map(|span| hex::encode(span.parent_span_id))), [CALLER; 3]);
    assert_eq!(collector.traces(), [TRACE.to_owned()].into());
    assert!(
        collector
            .tree()
            .contains(&"run plan > execute_tool odd.write > tools/call odd.write".to_owned())
    );

    api.headers = format!("{own}traceparent: 00-nonsense\r\n");
    let id = text(&api.start("malformed", json!({}))["id"]).replace('-', "");
    eventually("it has a trace of its own", || collector.traces().contains(&id));
}

#[test]
fn calls_of_models_and_tools_have_the_attributes_of_gen_ai() {
    for (api, provider) in [("anthropic", "anthropic"), ("openai", "openai")] {
        let model = strict_model(api, |turn, _| match turn {
            0 => Says::Call("echo", json!({ "tags": ["hush"] })),
            _ => Says::Text("hush".to_owned()),
        });
        let site = crate::agent_apis::site(api, &model, "task = 'hush'", None);
        let collector = Collector::of(&site);
        site.run(json!({})).exits(0);

        collector.await_span("run plan");
        let agent = "run plan > invoke_agent first";
        let under =
            ["chat m", "chat m", "execute_tool echo"].map(|name| format!("{agent} > {name}"));
        assert_eq!(collector.tree()[2..], under);
        let (chat, turn) =
            (collector.await_span("chat m"), site.stepwell("transcript r --json").json());
        assert_eq!(attribute(&chat.attributes, "gen_ai.provider.name"), provider);
        for count in ["input_tokens", "output_tokens"] {
            let told = attribute(&chat.attributes, &format!("gen_ai.usage.{count}"));
            assert_eq!(told, turn[0]["turns"][0][count].to_string());
        }
        assert!(!collector.0.bodies().concat().contains("hush"));
    }
}

#[test]
fn a_collector_that_hangs_or_refuses_or_is_set_up_wrongly_holds_up_no_run() {
    let (target, silent) = (Server::agreeable(), Server::start(|_| Reply::Hang));
    let site = Site::scripted(Some((&target, "")), "");
    for (name, value) in [
        ("EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("BSP_SCHEDULE_DELAY", "1"),
        ("BSP_MAX_QUEUE_SIZE", "4"),
    ] {
        site.set_env(&format!("OTEL_{name}"), value);
    }
    site.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &silent.url);
    site.run(json!({ "rounds": 50, "ops": [post("{round}")] })).exits(0);
    assert_eq!(target.count(), 50);

    let refusing = Server::start(|_| Reply::new(400, ""));
    site.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &refusing.url);
    let api = Api::serve(&site, "");
    api.start("s", json!({ "ops": [] }));
    api.await_run("s", "status", "done");
    api.job.await_note("spans are being dropped");

    site.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    site.stepwell(r#"run plan.toml --input {"ops":[]}"#).exits(0).says("to http/protobuf");
}
