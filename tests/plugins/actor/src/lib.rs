//! The plugin of the simulation. Each request says where it comes from, and depends on all that
//! the step has seen, so that any difference between two attempts shows in its bytes.

use std::time::{Duration, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_sdk::tools::{self, Call};
use stepwell_sdk::{
    Next, Result, Wake, again, commands, context, done, files, http, leases, now, random, step,
};

stepwell_sdk::export!(act);

#[derive(Deserialize, JsonSchema)]
struct Part {
    rounds: u32,
    /// The grant of each request of a round. `file` gets an append and `command` is run. Of the
    /// others, all but `read` get a POST.
    calls: Vec<String>,
    /// What it does about an error: `retry`, `ignore`, or `repeat` the request once and then retry.
    on_error: String,
    /// Whether it waits for the signal `go` between rounds.
    listens: bool,
    /// The sleep between rounds, or the timeout of that wait.
    wait_ms: u64,
    lease_ms: u64,
}

/// The state, and in the end the output.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Diary {
    /// The labels of the writes that were answered 2xx.
    wrote: Vec<String>,
    /// The payloads of the signals.
    heard: Vec<u64>,
    /// For each call, how many writes it has reported, unless it failed.
    got: Vec<Option<usize>>,
}

/// Plays a part. If it has tools, it calls them all between rounds, with the round's parity as `n`.
#[step]
fn act(part: Part, diary: Option<Diary>) -> Result<Next<Diary, Diary>> {
    let (mut diary, context) = (diary.unwrap_or_default(), context());
    match &context.wake {
        Wake::Signal(signal) => diary.heard.push(signal.payload()?),
        Wake::Results(results) => diary.got.extend(
            results
                .iter()
                .map(|result| Some(result.as_ref().ok()?.parse::<Diary>().ok()?.wrote.len())),
        ),
        _ => {}
    }
    let mut lease = String::new();
    if part.lease_ms > 0 {
        let expires = now() + Duration::from_millis(part.lease_ms);
        leases::hold_renewable(&context.step, expires);
        lease = expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().to_string();
    }
    let mut last = String::new();
    for (index, grant) in part.calls.iter().enumerate() {
        let label = format!("{} {} {} {index}", context.run, context.step, context.round);
        let body =
            format!("{label}|{lease}|{:?} {last}", (now(), random(4), &diary.heard, &diary.got));
        let send = || perform(grant, &body);
        let answer =
            send().or_else(|failure| if part.on_error == "repeat" { send() } else { Err(failure) });
        last = match answer {
            Ok(answer) => {
                diary.wrote.extend((grant != "read").then_some(label));
                answer
            }
            Err(failure) if part.on_error == "ignore" => format!("{failure:?}"),
            Err(failure) => return Err(failure),
        };
    }
    if context.round + 1 >= part.rounds {
        if part.lease_ms > 0 {
            leases::release(&context.step);
        }
        return Ok(done(diary));
    }
    let (tools, input) = (tools::list(), format!(r#"{{"n":{}}}"#, context.round % 2));
    if !tools.is_empty() {
        return Ok(
            again(diary).calling(tools.iter().map(|tool| Call::from_json(&tool.name, &input)))
        );
    }
    let next = if part.listens { again(diary).on_signal("go") } else { again(diary) };
    Ok(if part.wait_ms > 0 { next.after(Duration::from_millis(part.wait_ms)) } else { next })
}

/// Gives the text of an answer that is a success.
fn perform(grant: &str, body: &str) -> Result<String> {
    Ok(match grant {
        "file" => files::append(grant, "log", body).map(|()| String::new())?,
        "command" => commands::run(grant, &[""; 0], body)?.ok()?.text().into_owned(),
        _ => {
            let method = if grant == "read" { "GET" } else { "POST" };
            http::request(method, format!("http://{grant}.grant/"))
                .body(body.to_owned())
                .send()?
                .ok()?
                .text()
                .into_owned()
        }
    })
}
