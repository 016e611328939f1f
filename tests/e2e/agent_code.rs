//! Code mode: the model writes one script in place of many calls.

use serde_json::json;

use crate::agent_apis::site;
use crate::support::mcp::{await_lines, calls};
use crate::support::strict_model::{APIS, Says, strict_model};
use crate::support::{Api, Server, Site, eventually};
use crate::{assert_stopped, column, text};

/// An agent whose model runs these scripts, one in each turn, and then ends.
fn writing(api: &'static str, scripts: &[&str]) -> (Site, Server) {
    let scripts: Vec<_> = scripts.iter().map(|code| json!({ "code": code })).collect();
    let model = strict_model(api, move |turn, _| {
        scripts
            .get(turn)
            .map_or(Says::Text("Done.".to_owned()), |code| Says::Call("run_code", code.clone()))
    });
    (site(api, &model, "task = 'Write.', code = true", None), model)
}

fn written(site: &Site) -> Vec<String> {
    calls(site).iter().map(|call| text(&call["arguments"]["text"]).to_owned()).collect()
}

fn last_result(model: &Server, request: usize) -> String {
    text(&model.requests()[request].json()["messages"].as_array().unwrap().last().unwrap()["content"]).to_owned()
}

#[test]
fn the_model_gets_one_tool_and_the_declarations_of_the_others() {
    for api in APIS {
        let (site, model) = writing(
            api,
            &[
                "const all = await Promise.all(['a', 'b'].map((text) => tools.odd.write({ text })));\nreturn all.map((it) => it.text).join('+')",
            ],
        );
        site.run(json!({})).exits(0);
        let first = model.requests()[0].clone();
        assert_eq!(first.json()["tools"].as_array().unwrap().len(), 1);
        assert!(
            ["run_code", "odd: {", "/** Does write. */", "text?: string", "echo: Tool<"]
                .iter()
                .all(|part| first.body.contains(part)),
            "{}",
            first.body
        );
        assert!(model.bodies()[1].contains("a+b") && !first.body.contains("refuse"));
        assert_eq!(
            column(&site.show()["steps"], "tool"),
            json!([null, "first/run_code", "odd.write", "odd.write"])
        );
        site.stepwell("replay r").exits(0);
    }
}

#[test]
fn a_loop_waits_for_approvals_through_kills_and_repeats_no_write() {
    let (site, model) = writing(
        "openai",
        &[
            "let sum = '';\nfor (const text of 'abc') sum += (await tools.odd.write({ text })).text;\nreturn sum",
        ],
    );
    site.edit_plan("[servers.odd]", "[servers.odd]\napprove = true");
    for (index, letter) in ["a", "b", "c"].into_iter().enumerate() {
        let (run, path) = (site.start(json!({})), format!("first/0.0/{index}.0"));
        await_lines(&site, "calls", index);
        eventually("the call waits", || {
            site.stepwell("transcript r").stdout.contains(&format!("for approval, as {path}"))
        });
        run.kill();
        site.stepwell(&format!("approve r {path}")).exits(0).says(letter);
    }
    site.stepwell("resume r").exits(0);
    assert_eq!(
        (written(&site), model.count(), last_result(&model, 1).as_str()),
        (vec!["a".to_owned(), "b".to_owned(), "c".to_owned()], 2, r#""abc""#)
    );
    site.stepwell("drill --from r").exits(0);
    let api = Api::serve(&site, "");
    let code = &api.get("/api/runs/r/transcript").is(200).json()[0]["turns"][0]["calls"][0];
    assert_eq!(
        (column(&code["calls"], "result"), text(&code["arguments"]).lines().count()),
        (json!(["a", "b", "c"]), 3)
    );
}

#[test]
fn trouble_in_the_code_goes_back_to_the_model_with_the_calls_that_it_had_made() {
    let troubles = [
        ("while (true) {}", "fuel"),
        ("null.boom", "TypeError"),
        ("const all = []; while (true) all.push(new Uint8Array(1 << 24))", "memory"),
        ("await fetch('http://model.grant/', { method: 'POST' })", "no HTTP grant `model`"),
        ("await tools.odd.refuse()", "has no tool `odd.refuse`"),
        ("await new Promise(() => {})", "never"),
    ];
    let mut scripts: Vec<_> = troubles
        .iter()
        .enumerate()
        .map(|(n, (code, _))| format!("await tools.odd.write({{ text: 'w{n}' }});\n{code}"))
        .collect();
    scripts.extend(
        [
            "return (",
            "for (let n = 0; n < 60; n++) await tools.echo({ n });\nthrow new Error('late')",
        ]
        .map(str::to_owned),
    );
    let (site, model) = writing("openai", &scripts.iter().map(String::as_str).collect::<Vec<_>>());
    site.edit_plan(
        "grants = ['model']",
        "grants = ['model']\nfuel = 500_000_000\nmemory = '64MiB'",
    );
    site.run(json!({})).exits(0);
    for (n, (_, why)) in troubles.iter().enumerate() {
        let told = last_result(&model, n + 1);
        assert!(
            told.starts_with("error: ")
                && told.contains(why)
                && told.contains(&format!(r#"odd.write({{"text":"w{n}"}}) gave"#)),
            "{told}"
        );
    }
    assert!(
        last_result(&model, 7).contains("SyntaxError")
            && last_result(&model, 7).contains("had called no tool")
    );
    assert!(
        last_result(&model, 8).contains("10 earlier calls of echo\necho({\"n\":10}) gave"),
        "{}",
        last_result(&model, 8)
    );
    assert_eq!((written(&site).len(), model.count()), (6, 9));
    site.stepwell("replay r").exits(0);
}

#[test]
fn a_write_in_doubt_under_the_code_blocks_the_run_and_the_model_hears_nothing() {
    let (site, model) =
        writing("openai", &["return tools.odd.exit().catch(() => tools.odd.exit())"]);
    site.edit_plan("'odd.write'", "'odd.exit'");
    assert_stopped(&site.run(json!({})).exits(5).json(), "blocked", "in-doubt");
    assert_eq!((calls(&site).len(), model.count()), (1, 1));
}

#[test]
fn without_code_mode_a_model_can_run_no_code() {
    let model = strict_model("openai", |turn, _| match turn {
        0 => Says::Call("run_code", json!({ "code": "return 1" })),
        1 => Says::Call("std.js", json!({ "code": "return 1" })),
        _ => Says::Text("Done.".to_owned()),
    });
    site("openai", &model, "task = 'a', code = '${input.code}'", None)
        .run(json!({ "code": false }))
        .exits(0);
    assert!([1, 2].iter().all(|&request| last_result(&model, request).contains("has no tool")));
}
