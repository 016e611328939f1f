//! MCP servers as steps and tools of a plan.

use serde_json::{Value, json};

use crate::support::mcp::{calls, odd_site, reference_server};
use crate::support::model::{completion, turn_of};
use crate::support::{Server, Site};
use crate::{assert_stopped, column, text};

fn with_step(tool: &str, keys: &str) -> Site {
    odd_site(&format!("steps = [{{ id = 'a', uses = 'odd.{tool}', with = '${{input}}' }}]"), keys)
}

#[test]
fn a_call_is_an_effect_that_can_be_replayed_and_drilled_and_its_server_starts_once() {
    let site = odd_site(
        "[[steps]]\nid = 'list'\nuses = 'odd.get_text'\nwith.text = '[\"x\", \"y\"]'
         [[steps]]\nid = 'each'\neach = '${steps.list.json}'\nuses = 'odd.write'\nwith.text = '${item}'\nparallel = 1
         undo = { uses = 'odd.write', with.text = 'not ${item}' }
         [[steps]]\nid = 'ticket'\nuses = 'odd.ticket'\nwith.text = '${steps.each.1.text}'",
        "reads = ['get_*']\nrate = '100/s'",
    );
    let output = site.run(json!({})).exits(0).json()["output"].take();
    let content = json!([{ "type": "text", "text": r#"{"id":7}"# }]);
    assert_eq!(
        output,
        json!({ "content": content, "text": r#"{"id":7}"#, "json": { "id": 7 }, "structured": true })
    );
    let (run, sent) = (site.show(), calls(&site));
    assert_eq!(column(&run["effects"], "kind"), json!(["mcp", "mcp", "mcp", "mcp"]));
    assert_eq!(column(&run["effects"], "write"), json!([false, true, true, true]));
    assert_eq!(
        (&sent[0]["_meta"]["stepwell/key"], &sent[1]["_meta"]["stepwell/key"]),
        (&Value::Null, &run["effects"][1]["key"])
    );
    assert_eq!(run["steps"][0]["lane"], "plan/odd.get_text");
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);
    site.stepwell("doctor").exits(0);
    assert_eq!((calls(&site).len(), site.read("starts").lines().count()), (4, 1));
    site.stepwell("undo r").exits(0);
    assert_eq!(calls(&site)[5]["arguments"]["text"], "not x");
}

#[test]
fn a_script_and_an_agent_are_lent_tools_and_are_told_of_errors() {
    let model = Server::start(|request| match turn_of(request) {
        0 => completion(
            "",
            &[("odd_refuse", "{}".to_owned()), ("odd_a_b_c", r#"{"text":"hi"}"#.to_owned())],
        ),
        _ => completion("Done.", &[]),
    });
    let plan = format!(
        "grants.model = {{ http = '{}', methods = ['POST'], repeat = 'safe' }}
         [[steps]]\nid = 'agent'\nuses = 'std.agent'\ngrants = ['model']\ntools = ['odd.refuse', 'odd.a*']
         with = {{ url = 'http://model.grant/', model = 'm', task = 'Go.' }}
         [[steps]]\nid = 'script'\nuses = 'std.js'\ntools = ['odd.*']
         with.code = '''
           const why = (call) => call.catch((error) => [error.reason, error.message]);
           return [(await tools.odd.ticket()).json.id, await why(tools.odd.refuse()), await why(tools.odd.write({{ text: 1 }}))];'''",
        model.url
    );
    let site = odd_site(&plan, "");
    let output = site.run(json!({})).exits(0).json()["output"].take();
    assert_eq!(
        (&output[0], &output[1], &output[2][0]),
        (&json!(7), &json!(["error", "there is no such customer"]), &json!("bad-input"))
    );
    let asked = model.requests()[1].json();
    assert_eq!(
        column(&column(&asked["tools"], "function"), "name"),
        json!(["odd_refuse", "odd_a_b_c"])
    );
    assert!(asked["messages"].to_string().contains("there is no such customer"));
    assert_eq!(site.read("received").lines().filter(|name| *name == "refuse").count(), 2);
    assert_eq!(column(&json!(calls(&site)), "name"), json!(["a.b/c", "ticket"]));
    site.stepwell("types plan.toml")
        .exits(0)
        .says("odd: {")
        .says(r#""a.b/c": Tool<"#)
        .says("id: number;");
}

#[test]
fn an_error_of_a_tool_is_an_answer_that_only_an_operator_retries() {
    let site = with_step("refuse", "");
    assert_stopped(
        &site.run(json!({})).exits(1).says("there is no such customer").json(),
        "failed",
        "error",
    );
    assert_eq!(
        (site.read("received").as_str(), &site.show()["steps"][0]["data"]["meta"]),
        ("refuse\n", &json!({ "code": 7 }))
    );
    site.write("mended", "");
    site.stepwell("resume r").exits(0);
    assert_eq!(calls(&site).len(), 1);
}

#[test]
fn a_servers_approval_holds_however_a_plan_reaches_its_tool() {
    let plan = "tools.own = { uses = 'odd.write', approve = false }
        steps = [{ id = 'a', uses = 'odd.write', needs = [] }, { id = 'b', uses = 'std.js', with.code = 'await tools.own()', tools = ['own'], needs = [] }]";
    let site = odd_site(plan, "approve = ['wr*']");
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    let steps = site.show()["steps"].take();
    assert_eq!(column(&steps, "waits_for"), json!(["approval", "calls", "approval"]));
    assert_eq!(site.read("received"), "");
    site.stepwell("approve r a").exits(0);
    site.stepwell(&format!("deny r {}", text(&steps[2]["path"]))).exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(calls(&site).len(), 1);
}

#[test]
fn a_pin_refuses_changed_tools_and_a_run_keeps_the_list_that_it_began_with() {
    let code = "await tools.odd.change(); await signal('go'); return tools.odd.added().catch((error) => error.message)";
    let site = odd_site(
        &format!(
            "steps = [{{ id = 'a', uses = 'std.js', tools = ['odd.*'], with.code = \"{code}\" }}]"
        ),
        "",
    );
    let pin =
        text(&site.stepwell("check plan.toml --json").exits(0).json()["servers"]["odd"]["sha256"])
            .to_owned();
    site.stepwell("check plan.toml")
        .exits(0)
        .says(&format!("sha256 = \"{pin}\""))
        .says("odd.a.b/c");
    site.edit_plan("[servers.odd]", &format!("[servers.odd]\nsha256 = '{pin}'"));
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0).says("has changed its tools");
    site.stepwell("signal r go").exits(0);
    site.stepwell("resume r").exits(0).says("the step has no tool `odd.added`");
    site.stepwell("run plan.toml").exits(2).says("are not those that the plan pins");
}

#[test]
fn mistakes_in_a_plan_are_named_before_anything_is_called() {
    let step = |keys: &str| format!("steps = [{{ id = 'a', {keys} }}]");
    for (plan, keys, why) in [
        (
            step("uses = 'odd.wirte'"),
            "",
            "the server `odd` has no tool `wirte`; did you mean `write`?",
        ),
        (step("uses = 'odd.write'"), "only = ['get_*']", "has no tool `write`"),
        (step("uses = 'odd.write', with.text = 1"), "", "`text`: 1 is not of type"),
        (step("uses = 'odd.write', output = '${result.txet}'"), "", "did you mean `text`?"),
        (step("uses = 'std.echo', tools = ['odd.wirte']"), "", "did you mean `odd.write`?"),
        (step("uses = 'std.echo', tools = ['odd']"), "", "\"odd.*\" lends all"),
        (step("uses = 'std.echo', grants = ['odd']"), "", "`odd` is a server"),
        ("checks.c.uses = 'odd.write'".to_owned(), "", "a check may only read"),
        ("grants.odd.dir = '.'".to_owned(), "", "has the name `odd` too"),
        (String::new(), "approve = ['wirte']", "did you mean `write`?"),
        (String::new(), "url = 'http://127.0.0.1'", "`command` or `url`"),
        (String::new(), "headers.a = 'b'", "`headers` goes with `url`"),
        (String::new(), "args = ['x']", "put the arguments in `command`"),
    ] {
        let site = odd_site(&plan, keys);
        site.stepwell("check plan.toml").exits(2).says("plan.toml:").says(why);
    }
    odd_site("", "approve = ['delete_*']")
        .stepwell("check plan.toml")
        .exits(0)
        .says("warning")
        .says("no tool `delete_*`");
}

#[test]
fn the_filesystem_server_writes_reads_and_refuses() {
    let site = odd_site("", "");
    let plan = format!(
        "servers.files = {{ command = ['{}', '.'], reads = ['read_*'] }}
         [[steps]]\nid = 'put'\nuses = 'files.write_file'\nwith = {{ path = '${{input.path}}', content = '{{\"n\":1}}' }}
         [[steps]]\nid = 'get'\nuses = 'files.read_text_file'\nwith.path = '${{input.path}}'\noutput = '${{result.text}}'",
        reference_server("filesystem")
    );
    site.write("plan.toml", plan);
    assert_eq!(
        site.run(json!({ "path": "n.json" })).exits(0).json()["output"],
        site.read("n.json")
    );
    site.stepwell(r#"run plan.toml --input {"path":"../outside"}"#).exits(1).says("Access denied");
    site.stepwell("check plan.toml").exits(0).says("the server hints that it only reads");
}
