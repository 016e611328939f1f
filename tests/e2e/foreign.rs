//! Components that know nothing of Stepwell: plain functions, programs, and `wasi:http`.

use serde_json::{Value, json};

use crate::assert_stopped;
use crate::support::{Outcome, Reply, Server, Site};

fn site(step: &str, more: &str) -> Site {
    Site::with_plan(&format!(
        "{more}\nsteps = [{{ id = 'main', uses = 'plain.{step}', with = '${{input}}' }}]"
    ))
}

fn call(step: &str, input: Value) -> Outcome {
    site(step, "").run(input)
}

#[track_caller]
fn output(step: &str, input: Value) -> Value {
    call(step, input).exits(0).json()["output"].clone()
}

fn everything() -> Value {
    json!({
        "yes": true,
        "numbers": { "a": 255, "b": 65_535, "c": u32::MAX, "d": u64::MAX, "e": i32::MIN, "f": i64::MIN, "g": 0.1 },
        "letter": "𝄞",
        "two-words": "a\0b",
        "bytes": [0, 104],
        "colour": "dark-blue",
        "rights": ["read", "write"],
        "shapes": ["point", { "circle": 1.5 }, { "circle": "-Infinity" }, { "path": [[-128, 32_767]] }],
        "maybe": null,
        "maybe-maybe": [null, { "some": null }, { "some": 1 }],
        "results": [{ "ok": 1 }, { "err": "no" }],
        "bare": { "err": null },
    })
}

#[test]
fn every_kind_of_value_goes_in_and_comes_back() {
    assert_eq!(output("echo", json!({ "value": everything() })), everything());

    let mut relaxed = everything();
    (relaxed["bytes"], relaxed["shapes"][0], relaxed["numbers"]["a"]) =
        (json!("\0h"), json!({ "point": null }), json!(255.0));
    relaxed.as_object_mut().unwrap().remove("maybe");
    assert_eq!(output("shapes.echo", json!({ "value": relaxed })), everything());
}

#[test]
fn numbers_keep_their_digits() {
    let run = |step, input: &str| {
        site(step, "").spawn_with(&["run", "plan.toml", "--input", input]).finish()
    };
    for (dividend, quotient) in [
        ("10.0", "10"),
        ("1e3", "1000"),
        ("9007199254740993", "9007199254740993"),
        ("9007199254740993.0", "9007199254740993"),
        ("-9.007199254740993e17", "-900719925474099300"),
    ] {
        let divided = run("divide", &format!(r#"{{"dividend":{dividend},"divisor":1}}"#));
        assert_eq!(divided.exits(0).stdout.trim(), quotient);
    }
    let value = json!({ "value": everything() }).to_string();
    run("echo", &value.replace("0.1", "1e39")).exits(1).says("is not in the range of an f32");
    let odd = "[20000000000000000001,1e999]";
    assert_eq!(run("run", odd).exits(0).stdout.trim(), odd);
}

#[test]
fn a_wrong_value_is_refused_before_anything_runs() {
    for (pointer, wrong, cause) in [
        ("/numbers/a", json!(256), "`value.numbers.a`: 256 is greater than the maximum of 255"),
        ("/letter", json!("ab"), "`value.letter`"),
        ("/colour", json!("green"), "`value.colour`"),
        ("/shapes/1", json!({ "cirlce": 1 }), "cirlce"),
        ("/shapes/3/path/0", json!([1]), "`value.shapes.3.path.0`"),
        ("/maybe-maybe/2", json!(1), "`value.maybe-maybe.2`"),
    ] {
        let mut value = everything();
        *value.pointer_mut(pointer).unwrap() = wrong;
        call("echo", json!({ "value": value })).exits(2).says(cause);
    }
    call("divide", json!({ "dividend": 1, "divisro": 2 })).exits(2).says("did you mean `divisor`?");
    call("new-pen", json!({}))
        .exits(2)
        .says("cannot be a step, because it takes or gives a resource");
}

#[test]
fn ok_is_the_output_and_err_is_a_failure() {
    assert_eq!(output("divide", json!({ "divisor": 2, "dividend": 85 })), 42);
    assert_eq!(
        [output("nothing", json!({})), output("name", json!({})), output("shapes.name", json!({}))],
        [json!(null), json!("world"), json!("interface")]
    );
    let failed = call("divide", json!({ "dividend": 1, "divisor": 0 })).exits(1).json();
    assert_stopped(&failed, "failed", "error");
    assert_eq!(failed["message"], "division by zero");
    call("zeros", json!({ "count": 20_000_000 })).exits(5).says("`host-call-bytes`");
}

#[test]
fn a_program_reads_its_input_from_stdin_and_prints_its_output() {
    assert_eq!(output("run", json!({ "a": [1] })), json!({ "a": [1] }));
    assert_eq!(
        [output("run", json!("text")), output("run", json!("silence"))],
        [json!("plain text\n"), json!(null)]
    );
    assert_eq!(crate::text(&output("run", json!("long"))).len(), 105_000);
    assert_stopped(
        &call("run", json!("fail")).says("no such luck").says("status 1").json(),
        "failed",
        "error",
    );
    site("run", "caps.output = '1MiB'")
        .run(json!("flood"))
        .exits(5)
        .says("the program's stdout reached");
}

#[test]
fn wasi_http_gets_keys_and_recording_however_a_body_is_ended() {
    let server =
        Server::start(
            |request| if request.index == 0 { Reply::Hang } else { Reply::new(201, "made") },
        );
    let site = site(
        "post",
        &format!(
            "grants.api = {{ http = '{}', methods = ['POST'], repeat = 'keyed' }}",
            server.url
        ),
    );
    site.edit_plan("with =", "grants = ['api'], with =");
    let input = |chunks: &[&str], declare| {
        json!({ "authority": "api.grant", "chunks": chunks, "declare": declare }).to_string()
    };
    let run = |input: String| site.spawn_with(&["run", "plan.toml", "--input", &input]);
    let first = site.spawn_with(&[
        "run",
        "plan.toml",
        "--name",
        "r",
        "--input",
        &input(&["a", "b"], false),
    ]);
    server.await_requests(1);
    first.kill();
    assert_eq!(site.stepwell("resume r").exits(0).json(), "201 made");
    let sent = server.requests();
    assert_eq!(
        (sent[0].key(), &*sent[1].path, sent[1].header("content-length")),
        (sent[1].key(), "/x?y", Some("2"))
    );

    run(input(&["c", "d"], true)).finish().exits(0);
    run(input(&[], false)).finish().exits(1).says("its body was never finished");
    run(input(&["e"], false).replace("api.grant", "other.test"))
        .finish()
        .exits(1)
        .says("HttpRequestDenied")
        .says("http = \"http://other.test/x\"");
    assert_eq!(server.bodies(), ["ab", "ab", "cd"]);
}

#[test]
fn a_body_that_is_dropped_unfinished_is_not_sent() {
    let server = Server::agreeable();
    let grant = format!("grants.api = {{ http = '{}', methods = ['GET', 'POST'] }}", server.url);
    let site = site("abandon", &grant);
    site.edit_plan("with =", "grants = ['api'], with =");
    for (get, length) in [(false, None), (false, Some(9)), (true, Some(9))] {
        let input = json!({ "get": get, "length": length });
        site.stepwell(&format!("run plan.toml --input {input}")).exits(1).says("never finished");
    }
    assert_eq!(server.count(), 0);
}
