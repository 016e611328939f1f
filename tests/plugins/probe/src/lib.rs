//! A test plugin that does whatever its input says.

mod calling;

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_sdk::{
    EffectError, Failure, Next, Result, Wake, again, context, done, files, http, leases, log, now,
    random, step,
};

stepwell_sdk::export!(script, count, exists, calling::call, calling::echoes, calling::offers);

/// Whether a URL is answered 2xx and not 404. Any other answer is a failure.
#[step]
fn exists(url: String) -> Result<bool> {
    let answer = http::get(url).send()?;
    Ok(answer.status != 404 && answer.ok().map(|_| true)?)
}

/// Does nothing, for a number of rounds.
#[step]
fn count(rounds: u32, counted: Option<u32>) -> Result<Next<u32, u32>> {
    let counted = counted.unwrap_or(0) + 1;
    Ok(if counted < rounds { again(counted) } else { done(counted) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Script {
    /// Performed in every round.
    ops: Vec<Op>,
    rounds: Option<u32>,
    #[serde(default)]
    sleep_ms: u64,
    #[serde(default)]
    state_bytes: usize,
    /// Waited for after each round, with `sleep_ms` as the timeout unless that is 0.
    #[serde(default)]
    signals: Vec<String>,
}

/// In any text, `{step}`, `{round}`, `{now}`, `{random}`, `{wake}`, `{expired}` and `{last}` (the
/// previous result) are filled in. Files are in the grant `dir`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Op {
    /// Method, URL and body. The result is the status and the body, or the error.
    Http(String, String, String),
    /// The same, but anything except 2xx fails the step, as the SDK's `ok` does.
    HttpOk(String, String, String),
    /// A GET of a URL, with a header's name and value.
    Header(String, String, String),
    Read(String),
    Entries(String),
    Write(String, String),
    Append(String, String),
    Remove(String),
    Say(String),
    Log(String),
    Spin(u64),
    SpinForever,
    AllocateMib(usize),
    Recurse,
    Panic(String),
    Fail(String),
    Retry(String),
    /// A lease's name, its milliseconds from now, and whether it is renewable.
    Hold(String, u64, bool),
    Release(String),
    /// Another op, in one round only.
    InRound(u32, Box<Op>),
    /// Another op, many times. The result is the last one's.
    Repeat(u64, Box<Op>),
}

#[derive(Serialize, Deserialize)]
struct Ballast(String);

/// Performs a list of ops in each round. The output is the results of the last round.
#[step]
fn script(script: Script, _: Option<Ballast>) -> Result<Next<Ballast, Vec<String>>> {
    let mut results = Vec::<String>::new();
    for op in &script.ops {
        results.push(perform(op, results.last().map_or("", String::as_str))?);
    }
    let round = context().round;
    if round + 1 >= script.rounds.unwrap_or(1) {
        return Ok(done(results));
    }
    let ballast = Ballast((round % 10).to_string().repeat(script.state_bytes));
    let next = script.signals.iter().fold(again(ballast), Next::on_signal);
    Ok(if script.sleep_ms > 0 { next.after(Duration::from_millis(script.sleep_ms)) } else { next })
}

fn perform(op: &Op, last: &str) -> Result<String> {
    let fill = |text: &str| fill(text, last);
    let told =
        |result: Result<String, EffectError>| result.unwrap_or_else(|error| error.to_string());
    let changed = |result: Result<(), EffectError>| told(result.map(|()| "ok".to_owned()));
    let brief = |answer: http::Response| format!("{} {}", answer.status, answer.text());
    let request = |method, url: &str, body: &str| http::request(method, fill(url)).body(fill(body));
    Ok(match op {
        Op::Http(method, url, body) => told(request(method, url, body).send().map(brief)),
        Op::HttpOk(method, url, body) => brief(request(method, url, body).send()?.ok()?),
        Op::Header(url, name, value) => told(http::get(url).header(name, value).send().map(brief)),
        Op::Read(path) => {
            told(files::read("dir", path).map(|data| String::from_utf8_lossy(&data).into()))
        }
        Op::Entries(path) => told(files::entries("dir", path).map(|entries| {
            let entry = |e: &files::Entry| {
                if e.is_dir { format!("{}/", e.name) } else { format!("{}:{}", e.name, e.size) }
            };
            entries.iter().map(entry).collect::<Vec<_>>().join(" ")
        })),
        Op::Write(path, text) => changed(files::write("dir", &fill(path), fill(text))),
        Op::Append(path, text) => changed(files::append("dir", &fill(path), fill(text))),
        Op::Remove(path) => changed(files::remove("dir", &fill(path))),
        Op::Say(text) => fill(text),
        Op::Log(text) => {
            log::info(fill(text));
            String::new()
        }
        Op::Spin(turns) => spin(*turns).to_string(),
        Op::SpinForever => spin(u64::MAX).to_string(),
        Op::AllocateMib(mib) => black_box(vec![1u8; mib << 20]).len().to_string(),
        Op::Recurse => recurse(0).to_string(),
        Op::Panic(text) => explode(&fill(text)),
        Op::Fail(text) => return Err(Failure::new(fill(text)).with_data(&[fill(text)])),
        Op::Retry(text) => return Err(Failure::retry(fill(text))),
        Op::Hold(name, millis, renewable) => {
            let hold = if *renewable { leases::hold_renewable } else { leases::hold };
            hold(&fill(name), now() + Duration::from_millis(*millis));
            String::new()
        }
        Op::Release(name) => {
            leases::release(name);
            String::new()
        }
        Op::InRound(round, op) if *round == context().round => perform(op, last)?,
        Op::InRound(..) => String::new(),
        Op::Repeat(times, op) => {
            (0..*times).try_fold(String::new(), |last, _| perform(op, &last))?
        }
    })
}

fn fill(text: &str, last: &str) -> String {
    if !text.contains('{') {
        return text.to_owned();
    }
    let millis = now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
    let noise: String = random(8).iter().map(|byte| format!("{byte:02x}")).collect();
    let wake = match context().wake {
        Wake::Signal(signal) => {
            format!("{}={}", signal.name, signal.payload::<u64>().unwrap_or_default())
        }
        other => format!("{other:?}"),
    };
    text.replace("{wake}", &wake)
        .replace("{expired}", &context().expired_leases.join(","))
        .replace("{step}", &context().step)
        .replace("{round}", &context().round.to_string())
        .replace("{now}", &millis.to_string())
        .replace("{random}", &noise)
        .replace("{last}", last)
}

#[inline(never)]
fn spin(turns: u64) -> u64 {
    (0..turns).fold(0, |sum, turn| black_box(sum ^ turn))
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

#[inline(never)]
fn explode(message: &str) -> ! {
    panic!("{message}")
}
