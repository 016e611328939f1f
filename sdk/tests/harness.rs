//! The test harness, as an author would use it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use stepwell_sdk::testing::{Answer, Harness, Trial};
use stepwell_sdk::tools::{self, Call};
use stepwell_sdk::{
    Failure, Next, Result, Wake, again, commands, context, done, files, http, leases, log, now,
    random, step,
};

fn names(trial: &Trial) -> Vec<&str> {
    trial.effects.iter().map(|effect| effect.name.as_str()).collect()
}

#[step]
fn publish() -> Result<String> {
    log::info("begun");
    let page = files::read("site", &files::entries("site", ".")?[0].name)?;
    http::post("http://cdn.grant/").body([page, random(4)].concat()).send()?.ok()?;
    let tag = http::get("http://cdn.grant/tag").send()?.ok()?;
    Ok(commands::run("git", &["tag", &tag.text()], "")?.ok()?.text().into())
}

fn publisher() -> Harness {
    Harness::of::<publish>()
        .on("entries site/.", Answer::entries(&[("a.html", 2)]))
        .on("read site/a.html", Answer::file("hi"))
        .on("POST http://cdn.grant/", Answer::http(201, ""))
}

#[test]
fn no_interruption_and_no_retry_repeats_a_write() {
    let trial = publisher()
        .on("GET http://cdn.grant/tag", Answer::error("unreachable", "no route"))
        .on("GET http://cdn.grant/tag", Answer::http(200, "v1"))
        .on("run git tag v1", Answer::exit(0, "tagged", ""))
        .drill(());
    let (post, get) = ("POST http://cdn.grant/", "GET http://cdn.grant/tag");
    assert_eq!(names(&trial)[2..], [post, get, get, "run git tag v1"]);
    assert_eq!((trial.output, trial.rounds), (Ok(json!("tagged")), 1));
}

#[test]
fn retries_come_to_an_end() {
    let trial = publisher().on("GET http://cdn.grant/tag", Answer::http(503, "")).drill(());
    assert_eq!((names(&trial).len(), trial.log.len(), trial.rounds), (3 + 4, 4, 0));
    assert_eq!(trial.output, Err(Failure::retry("GET http://cdn.grant/tag was answered 503")));
}

#[test]
#[should_panic(expected = r#"add `.on("GET http://cdn.grant/tag", Answer::…)`"#)]
fn an_effect_without_an_answer_is_named() {
    publisher().run(());
}

#[step]
fn fickle(grant: String) -> Result<()> {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    Ok(files::append(&grant, "n", ATTEMPTS.fetch_add(1, Ordering::Relaxed).to_string())?)
}

#[test]
#[should_panic(expected = "the step has diverged from its ledger at effect 0")]
fn a_step_that_asks_for_something_else_after_an_interruption_is_caught() {
    Harness::of::<fickle>().run_interrupted("out", 1);
}

/// Notes what each of its rounds is told.
#[step]
fn patient(_: (), notes: Option<Vec<String>>) -> Result<Next<Vec<String>, Vec<String>>> {
    let (mut notes, context) = (notes.unwrap_or_default(), context());
    notes.extend(context.expired_leases);
    match context.wake {
        Wake::Signal(signal) => notes.push(signal.payload()?),
        Wake::Results(results) => {
            let note = |result: Result<tools::Output>| result?.parse();
            notes.extend(
                results
                    .into_iter()
                    .map(note)
                    .map(|note| note.unwrap_or_else(|why| why.to_string())),
            );
            return Ok(done(notes));
        }
        Wake::TimedOut => {
            let calls = [Call::new(&tools::list()[0].name, &"x")?, Call::from_json("other", "1")];
            return Ok(again(notes).calling(calls));
        }
        _ => leases::hold_renewable("lock", now() + Duration::from_secs(60)),
    }
    Ok(again(notes).on_signal("go").after(Duration::from_secs(3600)))
}

#[test]
fn signals_timeouts_leases_and_tools_wake_a_step_as_the_host_would() {
    let trial = Harness::of::<patient>()
        .signal("stop", "unasked")
        .signal("go", "first")
        .signal("go", "second")
        .tool("shout", |text: String| Ok(text.to_uppercase()))
        .drill(());
    assert_eq!(
        trial.output,
        Ok(json!(["first", "second", "lock", "X", "the step has no tool `other`"]))
    );
    assert_eq!(trial.calls, [("shout".to_owned(), json!("x")), ("other".to_owned(), json!(1))]);
    assert_eq!((trial.rounds, trial.leases.len()), (5, 0));
}
