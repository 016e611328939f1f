//! Values that are easy to misread: in `when`, as integers, and from models.

use serde_json::json;

use crate::support::model::{agent_site, completion, turn_of};
use crate::support::{Reply, Server, Site};
use crate::{assert_stopped, statuses};

/// The step `b` has this `when`, and `a` gives the run's input.
fn conditional(when: &str) -> Site {
    Site::with_plan(&format!(
        "steps = [{{ id = 'a', uses = 'std.echo', with = '${{input}}' }}, {{ id = 'b', uses = 'std.echo', when = '{when}' }}]"
    ))
}

#[test]
fn a_when_that_could_mean_yes_or_no_fails() {
    for value in [json!(0), json!(0.0), json!(""), json!("false"), json!(" False\n"), json!("0")] {
        let failed = conditional("${steps.a}").run(value.clone()).exits(1).says("yes or no");
        assert_stopped(&failed.json(), "failed", "bad-input");
        conditional("${input}").run(value).exits(2).says("yes or no");
    }
    for value in [json!(1), json!("text"), json!([]), json!({})] {
        assert_eq!(statuses(&conditional("${steps.a}").run(value).exits(0).json())[1], "b:done");
    }
}

#[test]
fn a_key_inside_a_string_a_number_or_a_boolean_is_a_mistake_in_when_too() {
    for answer in [json!("yes"), json!(1), json!(true), json!([true])] {
        let site = conditional("${steps.a.answer.ok}");
        let failed = site.run(json!({ "answer": answer })).exits(1).says("`ok`");
        assert_stopped(&failed.json(), "failed", "bad-input");
    }
    let site = conditional("${steps.a.answer.ok}");
    assert_eq!(statuses(&site.run(json!({ "answer": null })).exits(0).json())[1], "b:skipped");

    site.edit_plan("'std.echo', with = '${input}'", "'std.agent', with = '${input}'");
    site.stepwell("check plan.toml").exits(2).says("`answer` in the output of `a` is a string");
}

#[test]
fn what_a_schema_calls_an_integer_is_one_in_any_spelling() {
    let site = Site::with_plan(
        "tools.nap.uses = 'std.sleep'
         steps = [
           { id = 'a', uses = 'std.sleep', with.ms = '${input.ms}' },
           { id = 'b', uses = 'probe.call', with.rounds = [[['nap', '{\"ms\":1e1}']]], tools = ['nap'] },
         ]",
    );
    assert_eq!(
        site.stepwell(r#"run plan.toml --input {"ms":10.0}"#).exits(0).json(),
        json!([null])
    );
    site.stepwell(r#"run plan.toml --input {"ms":10.5}"#).exits(2).says("integer");
}

#[test]
fn a_models_digits_and_half_an_emoji_pass_through_and_are_paid_for_once() {
    const ARGUMENTS: &str = r#"{"json":{"id":20000000000000000001}}"#;
    let api = Server::agreeable();
    let model = Server::start(|request| match turn_of(request) {
        0 => completion("", &[("note", ARGUMENTS.to_owned())]),
        _ => Reply::new(
            200,
            r#"{"choices":[{"finish_reason":"stop","message":{"role":"assistant","content":"hi \ud83d"}}],"usage":{"total_tokens":1}}"#,
        ),
    });
    let run = agent_site(&model, &api).run(json!({})).exits(0).json();
    assert_eq!((&run["output"]["answer"], model.count()), (&json!("hi \u{FFFD}"), 2));
    assert_eq!(api.bodies(), [r#"{"id":20000000000000000001}"#]);
}
