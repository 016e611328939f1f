//! `std.agent` with each API, against mocks that refuse what the real services refuse.

use serde_json::{Value, json};

use crate::support::mcp::odd_site;
use crate::support::strict_model::{APIS, Says, strict_model};
use crate::support::{Server, Site};
use crate::{column, text};

/// A site whose steps `first` and `next` are agents with these further inputs.
pub fn site(api: &str, model: &Server, first: &str, next: Option<&str>) -> Site {
    let step = |id: &str, with: &str| {
        format!(
            "[[steps]]\nid = '{id}'\nuses = 'std.agent'\ngrants = ['model']\ntools = ['echo', 'odd.write', 'odd.a*']
             with = {{ url = 'http://model.grant/', model = 'm', api = '{api}', {with} }}\n"
        )
    };
    let echo = "uses = 'std.echo', input-schema = { type = 'object', properties.tags.type = 'array', not.required = ['a'] }";
    let grant =
        format!("grants.model = {{ http = '{}', methods = ['POST'], repeat = 'safe' }}", model.url);
    odd_site(
        &format!(
            "{grant}\ntools.echo = {{ {echo} }}\n{}{}",
            step("first", first),
            next.map_or(String::new(), |with| step("next", with))
        ),
        "",
    )
}

fn says(text: &str) -> Says {
    Says::Text(text.to_owned())
}

#[test]
fn a_long_conversation_is_trimmed_in_a_way_that_each_api_accepts() {
    for api in APIS {
        let model = strict_model(api, |turn, said| {
            assert!(
                turn == 0 || said.contains(&format!("{}end {}", "x".repeat(600), turn - 1)),
                "the latest result is whole"
            );
            if turn < 20 {
                Says::Call("echo", json!({ "text": format!("{}end {turn}", "x".repeat(600)) }))
            } else {
                says("Done.")
            }
        });
        let thinking = if api == "anthropic" {
            ", options.thinking = { type = 'enabled', budget_tokens = 20000 }"
        } else {
            ""
        };
        let site =
            site(api, &model, &format!("task = 'Echo.', history-bytes = 6000{thinking}"), None);
        let output = site.run(json!({})).exits(0).json()["output"].take();
        assert_eq!(
            (&output["turns"], &output["usage"]["total_tokens"], model.count()),
            (&json!(21), &json!(630), 21),
            "{api}"
        );
        assert!(
            model.bodies()[20].contains("notes of your earlier turns")
                && model.bodies().iter().all(|body| body.len() < 8000)
        );
        site.stepwell("replay r").exits(0);
    }
}

#[test]
fn a_misfit_goes_back_to_the_model_and_a_later_step_uses_the_json() {
    let answers = [
        "Approved!",
        r#"{"verdict":"maybe"}"#,
        "```json\n{\"verdict\":\"yes\",\"id\":20000000000000000001}\n```",
    ];
    let closed = "{ type = 'object', properties = { verdict = { type = 'string', enum = ['yes', 'no'] }, id.type = 'integer' }, required = ['verdict'], additionalProperties = false }";
    let bounded = closed.replace("id.type = 'integer'", "id = { type = 'integer', minimum = 0 }");
    for (api, schema) in APIS.into_iter().flat_map(|api| [(api, closed), (api, &bounded)]) {
        let model = strict_model(api, move |turn, _| says(answers[turn]));
        let site = site(api, &model, &format!("task = 'Review.', output-schema = {schema}"), None);
        site.edit_plan("tools = ['echo', 'odd.write', 'odd.a*']", "");
        site.edit_plan("[servers.odd]", "[[steps]]\nid = 'use'\nuses = 'std.echo'\nwith = '${steps.first.json.verdict} ${steps.first.json.id}'\n[servers.odd]");
        assert_eq!(site.run(json!({})).exits(0).json()["output"], "yes 20000000000000000001");
        let last = &model.bodies()[2];
        assert!(
            last.contains("is not JSON") && last.contains("does not fit the schema: `verdict`"),
            "{last}"
        );
        assert_eq!(last.contains("json_schema"), api != "anthropic" || schema == closed, "{last}");
        site.stepwell("replay r").exits(0);
        site.stepwell("transcript r").exits(0).says("note      That answer does not fit");
    }
}

#[test]
fn a_schema_that_is_invalid_costs_nothing_and_a_recursive_one_is_checked() {
    let model = strict_model("openai", |turn, _| says(["[[1]]", "[[[]]]"][turn]));
    site("openai", &model, "task = 'a', output-schema.type = 'thing'", None)
        .run(json!({}))
        .exits(1)
        .says("`output-schema` is not a valid schema");
    let site = site(
        "openai",
        &model,
        "task = 'a', output-schema = { type = 'array', items.'$ref' = '#' }",
        None,
    );
    assert_eq!(site.run(json!({})).exits(0).json()["output"]["json"], json!([[[]]]));
}

#[test]
fn a_conversation_goes_on_in_a_later_step_and_in_a_later_run() {
    for (api, system) in
        APIS.into_iter().flat_map(|api| [(api, ""), (api, ", system = 'Be brief.'")])
    {
        let model = strict_model(api, |turn, _| match turn {
            0 | 2 => Says::Call("odd_write", json!({ "text": format!("written {turn}") })),
            _ => says(&format!("Answer {turn}.")),
        });
        let next = format!(
            "task = 'Second?', history = '${{steps.first.history}}', return-history = true{system}"
        );
        let site = site(api, &model, "task = 'First?', return-history = true", Some(&next));
        let output = site.run(json!({})).exits(0).json()["output"].take();
        assert_eq!((&output["answer"], &output["turns"]), (&json!("Answer 3."), &json!(2)));
        assert_eq!(
            model.bodies()[2].contains("signature"),
            api == "anthropic" && system.is_empty()
        );

        let later = self::site(api, &model, "task = 'Third?', history = '${input}'", None);
        later.run(output["history"].clone()).exits(0);
        let said = &model.bodies()[4];
        let places = ["First?", "written 0", "Answer 1.", "Second?", "Answer 3.", "Third?"]
            .map(|part| said.find(part).unwrap());
        assert!(places.is_sorted() && !said.contains(r#"\"content\""#), "{said}");
        let other = self::site(
            APIS[usize::from(api == "openai")],
            &model,
            "task = 'a', history = '${input}'",
            None,
        );
        other.run(output["history"].clone()).exits(1).says("is for another `api`");
    }
}

#[test]
fn the_transcript_reads_the_same_for_each_api_and_keeps_text_as_text() {
    for api in APIS {
        let model = strict_model(api, |turn, _| match turn {
            0 => Says::Call("odd_write", json!({ "text": "hi" })),
            1 => Says::Call("echo", json!({ "a": 1 })),
            _ => says("Done.\u{1b}[2J\nturn 9 at noon"),
        });
        let site = site(api, &model, "task = 'Greet.', system = 'Be kind.'", None);
        site.run(json!({})).exits(0);
        let printed = site.stepwell("transcript r first").exits(0).stdout;
        let lines: Vec<_> = printed
            .lines()
            .filter(|line| !line.is_empty() && !line.contains("thinks    Hm."))
            .collect();
        let starts = [
            "first: m, 3 turns, 90 tokens",
            "  system    Be kind.",
            "  task      Greet.",
            "turn 1 at",
            r#"  calls     odd_write {"text":"hi"}"#,
            "  gets      hi",
            "turn 2 at",
            r#"  calls     echo {"a":1}"#,
            "  failed    the input does not fit",
            "turn 3 at",
            r"  says      Done.\u{1b}[2J",
            "            turn 9 at noon",
        ];
        assert!(
            lines.len() == starts.len()
                && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)),
            "{printed}"
        );
        assert!(
            lines[3].ends_with("20 tokens in, 10 out")
                && printed.contains("Hm.") == (api != "openai")
        );
        let turns: Value = site.stepwell("transcript r --json").json()[0]["turns"].take();
        assert_eq!(
            (column(&turns, "number"), text(&turns[0]["calls"][0]["step"])),
            (json!([1, 2, 3]), "first/0.0")
        );
        site.stepwell("transcript r frist").exits(2).says("did you mean `first`?");
    }
}
