#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepwell_sdk::Failure;
use stepwell_sdk::testing::{Answer, Harness, Trial};

use super::agent;

fn job(more: Value) -> Value {
    let mut job = json!({ "url": "http://model.grant/", "model": "m", "task": "Add up." });
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    job
}

/// An agent whose model gives these replies. `double` takes a number, and `sum` an object.
fn model(replies: impl IntoIterator<Item = impl ToString>) -> Harness {
    let harness = Harness::of::<agent>()
        .safe("POST http://model.grant/")
        .tool("double", |n: u64| Ok(2 * n))
        .tool("sum", |terms: BTreeMap<String, u64>| Ok(terms.values().sum::<u64>()))
        .tool("page", |_: Value| Ok("x".repeat(50_000)));
    replies.into_iter().fold(harness, |harness, reply| {
        harness.on("POST http://model.grant/", Answer::http(200, reply))
    })
}

fn completion(message: Value, finish_reason: &str) -> Value {
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12 });
    json!({ "choices": [{ "message": message, "finish_reason": finish_reason }], "usage": usage })
}

fn says(text: &str) -> Value {
    completion(json!({ "role": "assistant", "content": text, "refusal": null }), "stop")
}

fn calls(text: Option<&str>, calls: &[(&str, &str, &str)]) -> Value {
    let call = |(id, name, arguments): &(_, _, _)| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
    let calls: Value = calls.iter().map(call).collect();
    completion(
        json!({ "role": "assistant", "content": text, "tool_calls": calls, "annotations": [] }),
        "tool_calls",
    )
}

fn last_request(trial: &Trial) -> Value {
    trial.effects.last().unwrap().json()
}

#[test]
fn a_chat_completion_gets_each_result_under_its_call() {
    let asked = calls(None, &[("a", "double", r#"{"input":4}"#), ("b", "sum", r#"{"x":1,"y":2}"#)]);
    let trial = model([asked.clone(), says("11")])
        .drill(job(json!({ "system": "Be brief.", "options": { "seed": 1 } })));
    let usage = json!({ "input_tokens": 20, "output_tokens": 4, "total_tokens": 24 });
    assert_eq!(trial.output, Ok(json!({ "answer": "11", "turns": 2, "usage": usage })));

    let request = last_request(&trial);
    let expected = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "Add up." },
        { "role": "assistant", "tool_calls": asked["choices"][0]["message"]["tool_calls"] },
        { "role": "tool", "tool_call_id": "a", "content": "8" },
        { "role": "tool", "tool_call_id": "b", "content": "3" },
    ]);
    assert_eq!(
        (&request["messages"], &request["model"], &request["seed"]),
        (&expected, &json!("m"), &json!(1))
    );
    let double = &request["tools"][0]["function"]["parameters"];
    assert_eq!(
        (&double["type"], &double["properties"]["input"]["type"]),
        (&json!("object"), &json!("integer"))
    );
}

#[test]
fn a_message_goes_back_with_its_signed_reasoning() {
    let blocks = json!([
        { "type": "thinking", "thinking": "Hm.", "signature": "s" },
        { "type": "tool_use", "id": "a", "name": "sum", "input": { "x": 5 } },
        { "type": "tool_use", "id": "b", "name": "nothing", "input": {} },
    ]);
    let usage = json!({ "input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 3 });
    let message =
        |content: Value, why| json!({ "content": content, "stop_reason": why, "usage": usage });
    let text = |text| json!([{ "type": "text", "text": text }]);
    let replies = [
        message(blocks.clone(), "tool_use"),
        message(text("So"), "pause_turn"),
        message(text("5"), "end_turn"),
    ];
    let trial = model(replies).drill(job(json!({ "api": "anthropic", "system": "Be brief." })));
    let usage = json!({ "input_tokens": 30, "output_tokens": 9, "total_tokens": 39 });
    assert_eq!(trial.output, Ok(json!({ "answer": "5", "turns": 3, "usage": usage })));

    let request = last_request(&trial);
    let expected = json!([
        { "role": "user", "content": "Add up." },
        { "role": "assistant", "content": blocks },
        { "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": "a", "content": "5", "is_error": false },
            { "type": "tool_result", "tool_use_id": "b", "content": "the step has no tool `nothing`", "is_error": true },
        ] },
        { "role": "assistant", "content": text("So") },
    ]);
    assert_eq!(request["messages"], expected);
    assert_eq!((&request["system"], &request["max_tokens"]), (&json!("Be brief."), &json!(16_000)));
    assert_eq!(request["tools"][1]["input_schema"]["type"], "object");
    assert!(trial.effects[0].headers.iter().any(|(name, _)| name == "anthropic-version"));
}

#[test]
fn sloppy_calls_are_mended_or_sent_back_as_errors() {
    let trial = model([
        calls(None, &[("a", "sum", "{x:"), ("a", "sum", ""), ("", "sum", "{}")]),
        says("0"),
    ])
    .run(job(json!({})));
    let messages = &last_request(&trial)["messages"];
    let sent_back = messages[1]["tool_calls"].as_array().unwrap();
    assert!(sent_back.iter().all(|call| call["function"]["arguments"] == "{}"));
    for (index, id) in ["a", "call_0_1", "call_0_2"].into_iter().enumerate() {
        assert_eq!(
            (&sent_back[index]["id"], &messages[2 + index]["tool_call_id"]),
            (&json!(id), &json!(id))
        );
    }
    assert!(messages[2]["content"].as_str().unwrap().starts_with("error: "));
    assert_eq!(messages[3]["content"], "0");
}

#[test]
fn a_useless_reply_is_tried_again_and_then_fails() {
    let nameless = completion(json!({ "tool_calls": [{ "id": "a" }] }), "tool_calls");
    let odd = [
        says(" "),
        nameless,
        completion(json!({ "content": "Let me look." }), "tool_calls"),
        json!({ "content": [{ "type": "text", "text": "Let me look." }], "stop_reason": "tool_use" }),
        json!({ "choices": [] }),
        completion(json!({ "content": "It is" }), "insufficient_system_resource"),
        json!({ "output": [], "status": "failed", "error": { "code": "server_error" } }),
        json!({ "content": 7 }),
        json!({ "error": "busy" }),
        json!([]),
        json!("hi"),
    ];
    for api in ["openai", "responses", "anthropic"] {
        for reply in odd
            .iter()
            .map(Value::to_string)
            .chain(["", "<html>", r#"{"choices":[{"mess"#].map(String::from))
        {
            let trial = model([&reply]).run(job(json!({ "api": api })));
            assert!(trial.output.is_err_and(|failure| failure.is_retry()), "{reply}");
            assert_eq!(trial.effects.len(), 4, "{reply}");
        }
    }
    assert_eq!(model([json!({}), says("ok")]).run(job(json!({}))).output.unwrap()["answer"], "ok");
}

#[test]
fn a_reply_that_is_cut_off_or_refused_makes_no_call_and_is_not_paid_for_again() {
    let mut cut = calls(None, &[("a", "sum", "{}")]);
    cut["choices"][0]["finish_reason"] = "length".into();
    for (api, reply, why) in [
        ("openai", cut, "cut off (length)"),
        ("openai", completion(json!({ "refusal": "No." }), "stop"), "refused the task: No."),
        (
            "openai",
            completion(json!({ "content": "It is" }), "model_length"),
            "cut off (model_length)",
        ),
        ("openai", completion(json!({ "content": "It is" }), "abort"), "has ended with `abort`"),
        (
            "anthropic",
            json!({ "content": [{ "type": "text", "text": "It is" }], "stop_reason": "new" }),
            "has ended with `new`",
        ),
        (
            "anthropic",
            json!({ "content": [], "stop_reason": "refusal", "stop_details": { "category": "bio", "explanation": "No." } }),
            "bio: No.",
        ),
        (
            "responses",
            json!({ "output": [], "status": "incomplete", "incomplete_details": { "reason": "max_output_tokens" } }),
            "cut off (max_output_tokens)",
        ),
        (
            "responses",
            json!({ "output": [{ "type": "message", "content": [{ "type": "refusal", "refusal": "No." }] }] }),
            "refused the task: No.",
        ),
        (
            "responses",
            json!({ "output": [], "status": "failed", "error": { "code": "invalid_prompt", "message": "No." } }),
            "invalid_prompt: No.",
        ),
        ("responses", json!({ "output": [], "status": "queued" }), "has ended with `queued`"),
        (
            "anthropic",
            json!({ "content": [], "stop_reason": "max_tokens" }),
            "cut off (max_tokens)",
        ),
    ] {
        let trial = model([reply]).run(job(json!({ "api": api })));
        assert_eq!((trial.effects.len(), trial.calls.len()), (1, 0));
        assert!(trial.output.unwrap_err().to_string().contains(why));
    }
}

#[test]
fn a_model_that_never_answers_is_stopped() {
    let trial = model([calls(None, &[("a", "sum", "{}")])]).run(job(json!({ "max-turns": 3 })));
    let failure: Failure = trial.output.unwrap_err();
    assert_eq!(
        (trial.effects.len(), failure.to_string().as_str()),
        (3, "the model has no answer after max-turns = 3")
    );
}

#[test]
fn a_long_history_keeps_the_task_the_decisions_the_artefacts_and_the_latest_turns() {
    let turn = |n: u64| {
        calls(Some(&format!("Decision {n}.")), &[("a", "double", &format!(r#"{{"input":{n}}}"#))])
    };
    let replies = (0..300)
        .map(turn)
        .chain([calls(None, &[("a", "page", "{}"), ("b", "sum", "{}")]), says("ok")]);
    let trial = model(replies).run(job(json!({ "max-turns": 400, "history-bytes": 16_384 })));
    assert!(trial.effects.iter().all(|request| request.body.len() < 16_384));

    let messages = last_request(&trial)["messages"].as_array().unwrap().clone();
    let opening = messages[0]["content"].as_str().unwrap();
    assert!(opening.starts_with("Add up.\n") && opening.contains("earlier notes are left out"));
    let history = Value::from(messages.clone()).to_string();
    assert!((285..300).all(|n| history.contains(&format!("Decision {n}."))));
    assert!(opening.contains(r#"double {\"input\":"#) && opening.contains("} gave: 5"));
    let [.., page, sum] = &messages[..] else { panic!() };
    assert!(page["content"].as_str().unwrap().ends_with("more bytes)") && sum["content"] == "0");
}

#[test]
fn a_follow_up_stays_whole_when_the_turn_before_it_becomes_a_note() {
    let first = model([says("One.")]).run(job(json!({ "return-history": true }))).output.unwrap();
    let (task, page) =
        (format!("{} Then stop.", "Go on. ".repeat(100)), calls(None, &[("a", "page", "{}")]));
    let replies = [page.clone(), page.clone(), page, says("Two.")];
    let trial = model(replies)
        .run(job(json!({ "task": task, "history": first["history"], "history-bytes": 4096 })));
    let opening = last_request(&trial)["messages"][0]["content"].as_str().unwrap().to_owned();
    assert!(opening.starts_with("Add up.") && opening.ends_with(&task), "{opening}");
}
