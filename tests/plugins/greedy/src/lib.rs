//! A test plugin that tries each cap. Its step `take` is told by its input what to take too much of.
//! With a number before that, as in `7 handles`, it takes so many.

#![cfg(target_arch = "wasm32")]
#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, clippy::unwrap_used)]

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

use std::hint::black_box;
use std::mem::forget;

use exports::stepwell::plugin::steps::{
    Checkpoint, Context, Failure, Guest, Outcome, SignalWait, StepInfo, ToolCall, Wait,
};
use stepwell::plugin::{commands, files, host, http, leases};
use wasip2::http::types::{Fields, OutgoingRequest};

const MIB: usize = 1 << 20;

struct Greedy;

export!(Greedy);

impl Guest for Greedy {
    fn describe() -> Vec<StepInfo> {
        let step = |(name, schema): (&str, Option<&str>)| StepInfo {
            name: name.to_owned(),
            summary: String::new(),
            input_schema: schema.map(str::to_owned),
            output_schema: None,
        };
        // Checking against this takes twice as long for each level of an array.
        let doubling =
            r##"{"type": "array", "allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]}"##;
        [("take", None), ("slow-schema", Some(doubling))].map(step).into()
    }

    fn run(_: String, context: Context) -> Result<Outcome, Failure> {
        let text = |bytes: usize| ["\"", &"x".repeat(bytes), "\""].concat();
        let again = |state, wait| Ok(Outcome::Again(Checkpoint { state, wait }));
        let send = |path: &str, body| {
            let (method, url) = ("GET".to_owned(), format!("http://api.grant/{path}"));
            http::send(&http::Request { method, url, headers: Vec::new(), body }).map(drop)
        };
        let call = |times, input: String| {
            let call = ToolCall { tool: "take".to_owned(), input };
            again("0".to_owned(), Wait::Calls(vec![call; times]))
        };
        let refused = match context.input.trim_matches('"') {
            "output" => return Ok(Outcome::Done(text(17 * MIB))),
            "state" => return again(text(17 * MIB), Wait::Nothing),
            "json-depth" => return Ok(Outcome::Done("[".repeat(100_000) + &"]".repeat(100_000))),
            "signal-names" => {
                let names = (0..1001).map(|number| number.to_string()).collect();
                return again("0".to_owned(), Wait::Signal(SignalWait { names, timeout_ms: None }));
            }
            "tool-calls" => return call(50_000, "0".to_owned()),
            "tool-call-bytes" => return call(33, text(MIB)),
            "tool-depth" => return call(1, context.input),
            "request-body" => send("", vec![0; 17 * MIB]),
            "request-head" => send(&"x".repeat(MIB), Vec::new()),
            "answer-body" => send("endless", Vec::new()),
            "file" => files::read("dir", "large").map(drop),
            "command" => commands::run("yes", &[], &[]).map(drop),
            "round-answers" => (0..).try_for_each(|_: u64| send("large", Vec::new())),
            "host-call-bytes" => {
                // The same memory many times over, which costs the guest nothing.
                let shared = "x".repeat(MIB).leak();
                // SAFETY: the strings are only read, and never freed.
                let alias = |_| unsafe { String::from_raw_parts(shared.as_mut_ptr(), MIB, MIB) };
                commands::run("yes", (0..10_000).map(alias).collect::<Vec<_>>().leak(), &[])
                    .map(drop)
            }
            other if let Some((times, what)) = other.split_once(' ') => {
                (0..times.parse().unwrap()).for_each(|_: u32| once_more(what));
                Ok(())
            }
            other => loop {
                once_more(other);
            },
        };
        refused.map(|()| Outcome::Done("null".to_owned())).map_err(|error| Failure {
            message: error.message,
            retry: false,
            data: None,
        })
    }
}

fn once_more(what: &str) {
    match what {
        "memory" => forget(black_box(vec![1u8; MIB])),
        "stack" => once_more(black_box(what)),
        "round-effects" => drop(files::read("none", "")),
        "host-calls" => drop(black_box(host::now_unix_ms())),
        "handles" => forget(wasip2::clocks::monotonic_clock::subscribe_duration(1)),
        "random" => drop(host::random(u32::MAX)),
        _ if let Some(bytes) = what.strip_prefix("random=") => {
            drop(host::random(bytes.parse().unwrap()))
        }
        "wasi-random" => drop(wasip2::random::random::get_random_bytes(u64::MAX)),
        "log" => {
            drop(wasip2::cli::stdout::get_stdout().blocking_write_and_flush(b"more and more\n"))
        }
        "leases" => leases::hold(&format!("{:?}", host::random(8)), u64::MAX, false),
        "lease-name" => leases::hold(&"x".repeat(MIB), u64::MAX, false),
        "wasi-http-heads" => {
            let request = OutgoingRequest::new(
                Fields::from_list(&[("x".to_owned(), vec![b'x'; 60_000])]).unwrap(),
            );
            request.set_path_with_query(Some(&format!("/{}", "x".repeat(60_000)))).unwrap();
            forget(request);
        }
        "wasi-http-bodies" => {
            let request = OutgoingRequest::new(Fields::new());
            let body = request.body().unwrap();
            let stream = body.write().unwrap();
            (0..256).for_each(|_| stream.blocking_write_and_flush(&[0; 4096]).unwrap());
            forget((request, body, stream));
        }
        // Each call is within every cap, burns next to no fuel, and keeps the host busy.
        "host-time" => drop(wasip2::random::random::get_random_bytes(MIB as u64)),
        _ => {}
    }
    black_box(());
}
