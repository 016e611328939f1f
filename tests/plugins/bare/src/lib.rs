//! A test plugin written against the WIT and WASI, without the SDK.

#![cfg(target_arch = "wasm32")]
#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

use exports::stepwell::plugin::steps::{
    Checkpoint, Context, Failure, Guest, Outcome, SignalWait, StepInfo, Wait,
};
use stepwell::plugin::http;

/// Each step's name and output schema.
const STEPS: [(&str, Option<&str>); 11] = [
    ("context", None),
    ("post-wasi-noise", None),
    ("print", None),
    ("print-and-trap", None),
    ("sleep", None),
    ("post-after-sleep", None),
    ("sockets", None),
    ("await-signal", None),
    ("not-json", None),
    ("off-schema", Some(r#"{"type": "integer"}"#)),
    (
        "cyclic-schema",
        Some(r##"{"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#"}]}}}"##),
    ),
];

struct Bare;

export!(Bare);

impl Guest for Bare {
    fn describe() -> Vec<StepInfo> {
        let info = |(name, schema): (&str, Option<&str>)| StepInfo {
            name: name.to_owned(),
            summary: String::new(),
            input_schema: None,
            output_schema: schema.map(str::to_owned),
        };
        STEPS.map(info).into()
    }

    fn run(name: String, context: Context) -> Result<Outcome, Failure> {
        let again = |wait| Ok(Outcome::Again(Checkpoint { state: "[ 1 ]".to_owned(), wait }));
        let Context { run, step, key, round, input, state, .. } = context;
        let mut output = "null".to_owned();
        match (name.as_str(), state) {
            ("context", None) => return again(Wait::SleepMs(1)),
            ("context", Some(state)) => {
                output = format!(r#"["{run}", "{step}", "{key}", {round}, {input}, {state}]"#)
            }
            ("post-wasi-noise", _) => {
                let time = wasip2::clocks::wall_clock::now();
                let noise = wasip2::random::random::get_random_u64();
                let body = format!("{}.{} {noise}", time.seconds, time.nanoseconds).into_bytes();
                let (method, url) = ("POST".to_owned(), "http://api.grant/noise".to_owned());
                http::send(&http::Request { method, url, headers: Vec::new(), body }).ok();
            }
            ("print", _) => {
                wasip2::cli::stdout::get_stdout().blocking_write_and_flush(b"one\ntwo").ok();
                let (environment, folders) = (
                    wasip2::cli::environment::get_environment(),
                    wasip2::filesystem::preopens::get_directories(),
                );
                output = format!("[{}, {}]", environment.len(), folders.len());
            }
            ("print-and-trap", _) => {
                wasip2::cli::stderr::get_stderr().blocking_write_and_flush(b"my last words\n").ok();
                core::arch::wasm32::unreachable();
            }
            ("sleep", _) => {
                wasip2::clocks::monotonic_clock::subscribe_duration(100_000_000_000).block()
            }
            ("post-after-sleep", _) => {
                use wasip2::clocks::monotonic_clock::{now, subscribe_duration};
                let (began, nanos) = (now(), input.parse::<u64>().unwrap_or(0) * 1_000_000);
                let ready = wasip2::io::poll::poll(&[
                    &subscribe_duration(nanos + 1),
                    &subscribe_duration(nanos),
                ]);
                let body =
                    format!("{ready:?} after {} ms", (now() - began) / 1_000_000).into_bytes();
                let (method, url) = ("POST".to_owned(), "http://api.grant/".to_owned());
                http::send(&http::Request { method, url, headers: Vec::new(), body }).ok();
            }
            ("sockets", _) => {
                use wasip2::sockets::network::IpAddressFamily::Ipv4;
                use wasip2::sockets::{
                    instance_network, ip_name_lookup, tcp_create_socket, udp_create_socket,
                };
                let lookup = ip_name_lookup::resolve_addresses(
                    &instance_network::instance_network(),
                    "localhost",
                );
                let (tcp, udp) = (
                    tcp_create_socket::create_tcp_socket(Ipv4),
                    udp_create_socket::create_udp_socket(Ipv4),
                );
                output = format!("{:?}", [lookup.is_ok(), tcp.is_ok(), udp.is_ok()]);
            }
            ("await-signal", _) => {
                return again(Wait::Signal(SignalWait { names: Vec::new(), timeout_ms: None }));
            }
            ("not-json", _) => output = "{oops".to_owned(),
            _ => {}
        }
        Ok(Outcome::Done(output))
    }
}
