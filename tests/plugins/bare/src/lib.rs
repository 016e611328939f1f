//! A test plugin written against the WIT and WASI, without the SDK.

#![cfg(target_arch = "wasm32")]
#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

use exports::stepwell::plugin::steps::{
    Checkpoint, Context, Failure, Guest, Outcome, SignalWait, StepInfo, Wait,
};
use stepwell::plugin::{commands, host, http, leases};

/// Each step's name and output schema.
const STEPS: [(&str, Option<&str>); 14] = [
    ("context", None),
    ("post-wasi-noise", None),
    ("print", None),
    ("print-forever", None),
    ("print-and-trap", None),
    ("sleep", None),
    ("hoard-handles", None),
    ("hoard-random", None),
    ("command", None),
    ("hoard-leases", None),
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
            ("print-forever", _) => {
                let stdout = wasip2::cli::stdout::get_stdout();
                while stdout.blocking_write_and_flush(b"more and more\n").is_ok() {}
            }
            ("print-and-trap", _) => {
                wasip2::cli::stderr::get_stderr().blocking_write_and_flush(b"my last words\n").ok();
                core::arch::wasm32::unreachable();
            }
            ("sleep", _) => {
                wasip2::clocks::monotonic_clock::subscribe_duration(100_000_000_000).block()
            }
            ("hoard-handles", _) => loop {
                std::mem::forget(wasip2::clocks::monotonic_clock::subscribe_duration(1));
            },
            ("hoard-random", _) => output = host::random(u32::MAX).len().to_string(),
            ("command", _) => {
                output = format!(
                    "{:?}",
                    commands::run("git", &[], &[])
                        .err()
                        .map(|error| error.code)
                        .unwrap_or_default()
                )
            }
            ("hoard-leases", _) => {
                (0..).for_each(|n: u64| leases::hold(&n.to_string(), u64::MAX, false))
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
