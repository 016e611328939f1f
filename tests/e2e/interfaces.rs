//! A tool's `input-schema`, and `output`.

use serde_json::json;

use crate::support::{Reply, Server, Site};
use crate::tools::one_round;
use crate::{advised_with, assert_stopped, text};

const SCHEMA: &str = "input-schema = { type = 'object', required = ['order'], properties = \
    { order.type = 'string', limit = { type = 'integer', default = 20 }, note.type = 'string' } }";

fn shop() -> Server {
    Server::start(|request| Reply::new(200, json!({ "asked": request.path })))
}

fn lookup(server: &Server) -> Site {
    Site::with_plan(&format!(
        "grants.api.http = '{}'
         steps = [
           {{ id = 'offers', uses = 'probe.offers', tools = ['lookup'] }},
           {{ id = 'main', uses = 'probe.call', with = '${{input}}', tools = ['lookup'] }},
         ]
         [tools.lookup]
         summary = 'Finds an order.'
         {SCHEMA}
         uses = 'std.http'
         with = {{ url = 'http://api.grant/orders/${{call.order}}', query = {{ n = '${{call.limit}}', note = '${{call.note}}' }} }}
         output = {{ order = '${{call.order}}', found = '${{result.json.asked}}' }}
         grants = ['api']",
        server.url
    ))
}

#[test]
fn any_api_call_is_a_tool_with_an_interface_of_its_own() {
    let server = shop();
    let site = lookup(&server);
    let calls = [
        json!({ "order": "a/7" }),
        json!(r#"{"order":"8","limit":5.0,"note":"x","url":"http://elsewhere.test"}"#),
        json!({ "order": 7 }),
        json!({ "order": ".." }),
    ];
    let run = site.run(one_round(calls.map(|input| json!(["lookup", input])))).exits(0).json();

    let offer = &run["steps"][0]["output"][0];
    assert_eq!((&offer[1], &offer[2]["required"]), (&json!("Finds an order."), &json!(["order"])));
    let output = &run["output"];
    assert_eq!(output[0], json!({ "order": "a/7", "found": "/orders/a%2F7?n=20" }));
    assert_eq!(output[1], json!({ "order": "8", "found": "/orders/8?n=5&note=x" }));
    assert!(text(&output[2]["error"]).contains("does not fit the tool lookup"), "{output}");
    assert!(text(&output[3]["error"]).contains("another route"), "{output}");
    assert_eq!(server.count(), 2);
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r --max-cases 20").exits(0);
}

#[test]
fn check_refuses_a_tool_that_no_call_could_satisfy() {
    for (old, new, objection) in [
        (SCHEMA, "", "give the tool an `input-schema`"),
        ("orders/${call.order}", "orders/${call.ordr}", "did you mean `order`?"),
        ("orders/${call.order}", "orders/${call.order.id}", "is a string, which has no key `id`"),
        ("${result.json.asked}", "${result.jsno}", "did you mean `json`?"),
        ("${call.limit}", "${result}", "only an `output` can use ${result}"),
        ("type = 'object'", "type = 'thing'", "not a valid schema"),
        ("query = {", "qeury = {", "did you mean `query`?"),
    ] {
        let site = lookup(&shop());
        site.edit_plan(old, new);
        site.stepwell("check plan.toml").exits(2).says(objection);
    }
}

#[test]
fn a_steps_output_is_what_later_steps_see_and_a_wrong_one_repeats_no_write() {
    let server = shop();
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         steps = [
           {{ id = 'a', uses = 'std.http', with = {{ url = 'http://api.grant/x', body = '' }}, grants = ['api'], output.path = '${{result.json.askd}}' }},
           {{ id = 'b', uses = 'std.echo', with = '${{steps.a.path}}' }},
         ]",
        server.url
    ));
    let failed = site.run(json!({})).exits(1).says("did you mean `asked`?");
    assert_stopped(&failed.json(), "failed", "bad-output");
    site.edit_plan("askd", "asked");
    assert_eq!(site.follow(&advised_with(&failed, "--amend")).exits(0).json(), "/x");
    assert_eq!(server.count(), 1);
    site.stepwell("replay r").exits(0);

    site.edit_plan("steps.a.path", "steps.a.status");
    site.stepwell("check plan.toml").exits(2).says("the output of `a` has no `status`");
}
