//! What a plan can say: order, conditions, references, vars and sleeps.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Reply, Server, Site};
use crate::{assert_stopped, column};

const ECHO: &str = "steps = [{ id = 'echo', uses = 'std.echo', with = '${input}' }]";

#[test]
fn references_keep_their_type_and_values_are_never_expanded() {
    let site = Site::with_plan(
        r#"vars = { who = 'nobody', size = 1, tags = ['a'] }
           [[steps]]
           id = 'first'
           uses = 'std.echo'
           with = { list = '${input.list}', sly = '${input.sly}' }
           [[steps]]
           id = 'second'
           uses = 'std.echo'
           [steps.with]
           item = '${steps.first.list.1}'
           text = '${steps.first.list} for ${vars.who}, ${steps.first.sly}, $${literal} "${vars.tags.0}"'
           nested = [{ size = '${vars.size}' }, 1.5, 0x10, true, 2026-01-02]
           run = '${run.id}'"#,
    );
    let input = json!({ "list": ["x", { "y": null }], "sly": "${run.id}" }).to_string();
    let run = site.spawn_with(&[
        "run",
        "plan.toml",
        "--json",
        "--input",
        &input,
        "--var",
        "who=${input.sly}=",
        "--var",
        "size=20",
    ]);
    let run = run.finish().exits(0).json();
    let expected = json!({
        "item": { "y": null },
        "text": r#"["x",{"y":null}] for ${input.sly}=, ${run.id}, ${literal} "a""#,
        "nested": [{ "size": 20 }, 1.5, 16, true, "2026-01-02"],
        "run": run["id"],
    });
    assert_eq!(run["output"], expected);
}

#[test]
fn any_json_value_comes_back_unchanged() {
    let site = Site::with_plan(
        "steps = [
           { id = 'a', uses = 'std.echo', with = { inner = ['${input}'] } },
           { id = 'b', uses = 'std.echo', with = '${steps.a.inner.0}' },
         ]",
    );
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let values = [
        "null",
        "false",
        "-0",
        r#""""#,
        "123456789012345678901234567890.000000000000000000001",
        "[1e999,1E-999,0.10,18446744073709551616]",
        r#"{"z":1,"a":2,"z":3,"":{},"$serde_json::private::RawValue":"x"}"#,
        r#""nul \u0000, lone \ud800, 𝄞, \\ \" ${input} '); DROP TABLE runs; --""#,
        &deep,
    ];
    for value in values {
        let run = site.spawn_with(&["run", "plan.toml", "--input", value]).finish().exits(0);
        assert_eq!(run.stdout.trim_end(), value);
        site.stepwell("list --json --limit 1").says(&format!(r#""output":{value},"#));
    }
}

#[test]
fn steps_that_need_nothing_of_each_other_run_at_once() {
    // No request is answered until all three have arrived.
    let together = Barrier::new(3);
    let server = Server::start(move |request| {
        together.wait();
        Reply::new(200, &request.path)
    });
    let get = |id| {
        format!(
            "{{ id = '{id}', needs = [], uses = 'std.http', with.url = 'http://api.grant/{id}', grants = ['api'] }},"
        )
    };
    let site = Site::with_plan(&format!(
        "grants.api.http = '{}'
         steps = [{} {{ id = 'join', uses = 'std.echo', with = '${{steps.a.body}}${{steps.b.body}}${{steps.c.body}}' }}]",
        server.url,
        ["a", "b", "c"].map(get).concat()
    ));
    assert_eq!(site.run(json!({})).exits(0).json()["output"], "/a/b/c");
}

#[test]
fn when_skips_on_false_null_and_missing_and_a_skipped_output_is_null() {
    let site = Site::with_plan(
        "steps = [
           { id = 'maybe', when = '${input.go}', uses = 'std.echo', with = { n = '${input.n}' } },
           { id = 'after', uses = 'std.echo', with = ['${steps.maybe}', '${steps.maybe.n}'] },
         ]",
    );
    let run = |input: &str| {
        site.spawn_with(&["run", "plan.toml", "--json", "--input", input]).finish().exits(0).json()
    };
    for input in [r#"{"go": false}"#, r#"{"go": null}"#, "{}"] {
        let skipped = run(input);
        assert_eq!(column(&skipped["steps"], "status"), json!(["skipped", "done"]));
        assert_eq!(skipped["output"], json!([null, null]));
    }
    assert_eq!(run(r#"{"go": 2, "n": 1}"#)["output"], json!([{ "n": 1 }, 1]));
}

#[test]
fn a_failure_lets_rounds_in_flight_finish_and_starts_no_more() {
    let site = Site::with_plan(
        "steps = [
           { id = 'long', uses = 'probe.count', with = 999_999 },
           { id = 'bad', needs = [], uses = 'probe.script', with.ops = [{ fail = 'no' }] },
           { id = 'never', needs = ['bad'], uses = 'std.echo' },
         ]",
    );
    let failed = site.run(json!({})).exits(1).json();
    assert_eq!(column(&failed["steps"], "status"), json!(["paused", "failed", "pending"]));
    assert_eq!(failed["totals"]["rounds"], failed["steps"][0]["rounds"]);
}

#[test]
fn an_input_that_turns_out_wrong_during_the_run_fails_its_step() {
    for (with, cause) in [
        ("{ ms = '${steps.a.nam}' }", "did you mean `name`?"),
        ("{ ms = '${steps.a.name}' }", "integer"),
    ] {
        let site = Site::with_plan(&format!(
            "steps = [{{ id = 'a', uses = 'std.echo', with.name = 'x' }}, {{ id = 'b', uses = 'std.sleep', with = {with} }}]"
        ));
        assert_stopped(&site.run(json!({})).exits(1).says(cause).json(), "failed", "bad-input");
    }
}

#[test]
fn a_sleep_outlives_a_crash_and_a_pause_without_starting_over() {
    let site =
        Site::with_plan("steps = [{ id = 'nap', uses = 'std.sleep', with.ms = '${input}' }]");
    let run = site.start(json!(3_600_000));
    site.await_status("waiting");
    let wake_at = site.show()["steps"][0]["wake_at"].clone();
    run.kill();
    site.stepwell("pause r").exits(0);
    let _resumed = site.spawn("resume r");
    site.await_status("waiting");
    assert!(wake_at.is_string());
    assert_eq!(site.show()["steps"][0]["wake_at"], wake_at);

    let since = Instant::now();
    site.stepwell("run plan.toml --input 300").exits(0);
    assert!(since.elapsed() >= Duration::from_millis(300));
}

#[test]
fn files_work_as_people_save_them() {
    let site = Site::with_plan(ECHO);
    let plan = format!(
        "\n{}\n[vars]\npoem = '''\na\nb'''\n",
        ECHO.replace("'${input}'", "['${input}', '${vars.poem}']")
    );
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    type Saver<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let savers: [Saver; 4] = [
        &|text| format!("\u{feff}{text}").into(),
        &|text| text.replace('\n', "\r\n").into(),
        &|text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        &|text| utf16(text, u16::to_be_bytes),
    ];
    for save in savers {
        site.write("my plan.toml", save(&plan));
        site.write("my input.json", save("\n{\n \"é\": 1\n}\n\n"));
        site.write("my inputs.jsonl", save("1\n\n  \n\"é\"\n\n"));
        let one = site
            .spawn_with(&["run", "my plan.toml", "--input", "@my input.json"])
            .finish()
            .exits(0);
        assert_eq!(one.json(), json!([{ "é": 1 }, "a\nb"]));
        let many = site
            .spawn_with(&["run", "my plan.toml", "--json", "--inputs", "my inputs.jsonl"])
            .finish()
            .exits(0);
        assert_eq!(
            column(&many.json_lines().into(), "output"),
            json!([[1, "a\nb"], ["é", "a\nb"]])
        );
    }
}

#[test]
fn paths_are_relative_to_the_plan_wherever_the_run_is_resumed() {
    let site = Site::new();
    site.write(
        "plans/deep/plan.toml",
        "grants.out = { dir = '../out', write = true }
         steps = [{ id = 'w', uses = 'std.write', with = { grant = 'out', path = 'f', text = 'x' }, grants = ['out'] }]",
    );
    site.stepwell("run plans/deep/plan.toml --name r --detach").exits(0);
    site.shell("cd / && stepwell resume r").finish().exits(0);
    assert_eq!(site.read("plans/out/f"), "x");
}

#[test]
fn a_call_that_is_sure_to_be_refused_is_warned_of_with_its_line() {
    let plan = |with: &str| {
        let grants = "grants.api.http = 'https://a.test'\ngrants.dir.dir = '.'";
        Site::with_plan(&format!("{grants}\n[[steps]]\nid = 'a'\ngrants = ['api', 'dir']\n{with}"))
            .stepwell("check plan.toml")
            .exits(0)
    };
    plan("uses = 'std.http'\nwith = { url = 'http://api.grant/', json = '${input}' }")
        .says("warning: plan.toml:7:")
        .says("add \"POST\" to `methods`");
    plan("uses = 'std.append'\nwith = { grant = 'dir', path = '${input.a}', text = '' }")
        .says("add write = true");
    assert_eq!(plan("uses = 'std.http'\nwith = { url = 'https://${input.host}/' }").stderr, "");
}
