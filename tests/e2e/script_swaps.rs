//! `resume --plugin` on a script that has begun.

use serde_json::json;

use crate::scripts::TOOLS;
use crate::support::{Reply, Server, Site};

fn script(body: &str) -> String {
    format!(
        "const post = (body) => fetch('http://api.grant/', {{ method: 'POST', body }}).then((it) => it.text());
         export async function main(_, {{ tools, sleep, signal }}) {{ {body} }}"
    )
}

fn counting() -> Server {
    Server::start(|request| Reply::new(200, request.index))
}

#[test]
fn fixed_code_gets_the_recorded_answers_by_content_and_goes_on() {
    let server = counting();
    let begin = "const id = crypto.randomUUID() + Date.now(); await post(id); await sleep(20); await post('at ' + Date.now());";
    let old = format!(
        "{begin} const a = await post('a'); await tools.echo({{ a }}); await post('b'); await post('c'); oops();"
    );
    let site = Site::with_script(&script(&old), Some((&server, "")), TOOLS);
    site.run(json!({})).exits(1).says("oops");
    let new = format!(
        "{begin} await fetch('http://api.grant/new-read');
         const [c, b, a] = await Promise.all([post('c'), post('b'), post('a')]);
         await sleep(0);
         return [a, b, c, await post('d')];"
    );
    site.write("new.ts", script(&new));
    let resumed = site.stepwell("resume r --plugin s=new.ts --json").exits(0).json();
    assert_eq!(resumed["output"], json!(["2", "3", "4", "6"]));
    assert_eq!(server.bodies()[2..], ["a", "b", "c", "", "d"]);
    site.stepwell("replay r").exits(0);
    site.stepwell("drill --from r").exits(0);
}

#[test]
fn a_new_write_before_a_recorded_one_is_diverged_and_nothing_is_sent() {
    let server = counting();
    let site = Site::with_script(&script("await post('a'); oops();"), Some((&server, "")), "");
    site.run(json!({})).exits(1);
    for (body, said) in [
        ("await post('b'); await post('a');", "with other content"),
        ("await fetch('http://api.grant/x', { method: 'POST' });", "the new write"),
        ("return 1;", "does not reach"),
    ] {
        site.write("new.ts", script(body));
        site.stepwell("resume r --plugin s=new.ts").says("diverged").says(said);
    }
    assert_eq!(site.stepwell("resume r --plugin s=s.ts --json").json()["reason"], "error");
    site.write("new.ts", script("return [await post('a'), await post('b')];"));
    assert_eq!(
        site.stepwell("resume r --plugin s=new.ts --json").exits(0).json()["output"],
        json!(["0", "1"])
    );
    assert_eq!(server.bodies(), ["a", "b"]);
}

#[test]
fn new_code_takes_over_the_waits_that_are_open() {
    let body = "await signal('go', { timeoutMs: 0 }); await tools.gated({ n: 0 });
        const go = await signal('go'); const [call, more] = await Promise.all([tools.gated({ go }), signal('more')]);";
    let site = Site::with_script(&script(&format!("{body} return 'old';")), None, TOOLS);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    for command in ["approve r main/1.0", "signal r go 5", "pause r"] {
        site.stepwell("worker --until-idle").exits(0);
        site.stepwell(command).exits(0);
    }
    site.write("new.ts", script(&format!("{body} return [call, more];")));
    site.stepwell("resume r --plugin s=new.ts --detach").exits(0);
    for command in ["approve r main/3.0", "signal r more 6"] {
        site.stepwell("worker --until-idle").exits(0);
        site.stepwell(command).exits(0);
    }
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["output"], json!([{ "go": 5 }, 6]));
    site.stepwell("replay r").exits(0);
}

#[test]
fn a_read_that_one_swap_has_added_keeps_its_place_in_the_next() {
    let server = counting();
    let old = "await signal('ok', { timeoutMs: 20 }); await post('at ' + Date.now());";
    let site = Site::with_script(&script(&format!("{old} oops();")), Some((&server, "")), "");
    site.run(json!({})).exits(1);
    let mut code = format!(
        "await fetch('http://api.grant/early'); {old} await fetch('http://api.grant/late');"
    );
    for (version, checkpoint) in ["", "await sleep(5);", ""].into_iter().enumerate() {
        code += &format!("await post('then ' + Date.now()); {checkpoint}");
        site.write("new.ts", script(&format!("{code} console.log('version {version}'); oops();")));
        site.stepwell("resume r --plugin s=new.ts").exits(1).says("oops");
    }
    site.write("new.ts", script(&format!("{code} console.log('at last');")));
    site.stepwell("resume r --plugin s=new.ts").exits(0);
    assert_eq!(server.paths(), ["/", "/early", "/late", "/", "/", "/"]);
    assert_eq!(site.stepwell("logs r").says("at last").stdout.matches("version 1").count(), 1);
    site.stepwell("replay r").exits(0);
}
