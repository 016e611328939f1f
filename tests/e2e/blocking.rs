//! No call on a file, and no lookup of a name, holds up a thread of the runtime.

use rustix::process::{Pid, kill_process};
use serde_json::json;

use crate::support::mcp::odd_site;
use crate::support::{Api, Reply, Server, Signal, repo};

const SCRIPT: &str = "export async function main(_, { tools, sleep }) {
    await fetch('http://api.grant/', { method: 'POST', body: 'a' });
    await sleep(1);
    return tools.echo(1);
}";

const PLAN: &str = "
grants.api = { http = 'URL', methods = ['POST'], headers.Authorization = 'Bearer ${secret.IN_FILE}' }
grants.tls = { http = 'SECURE' }
grants.renewed = { http = 'URL', oauth = { token-url = 'URL', client-id = 'c', refresh-token = '${secret.IN_FILE}' } }
grants.dir = { dir = 'files', write = true }
grants.sh.command = ['/bin/true']
tools.echo.uses = 'std.echo'
[[steps]]
id = 'files'
uses = 'probe.script'
grants = ['dir']
with.ops = [{ append = ['log', 'a'] }, { write = ['deep/f', 'a'] }, { read = 'log' }, { remove = 'log' }]
[[steps]]
id = 'script'
uses = 's.main'
grants = ['api']
tools = ['echo']
[[steps]]
id = 'command'
uses = 'std.command'
grants = ['sh']
with.grant = 'sh'
[[steps]]
id = 'renewed'
uses = 'std.http'
grants = ['renewed']
with.url = 'http://renewed.grant/'
[[steps]]
id = 'untrusted'
uses = 'std.http'
grants = ['tls']
with.url = 'http://tls.grant/'
optional = true
retries = 0
[[steps]]
id = 'server'
uses = 'odd.write'
with.text = 'x'";

#[test]
fn a_server_that_loads_a_plan_and_makes_every_kind_of_effect_blocks_no_task() {
    let token = json!({ "access_token": "an-access-token", "token_type": "bearer" });
    let server =
        Server::start(move |_| Reply::new(200, &token).header("content-type", "application/json"));
    let (secure, _) = Server::secure("localhost", |_| Reply::ok());
    let url = server.url.replace("127.0.0.1", "localhost");
    let site = odd_site(&PLAN.replace("URL", &url).replace("SECURE", &secure.url), "");
    site.edit_plan("[plugins]", "[plugins]\ns = 's.ts'");
    site.write("s.ts", SCRIPT);
    site.write("secrets/IN_FILE", "a-long-secret-1");
    site.set_env("STEPWELL_SECRETS_DIR", site.path("secrets"));
    site.set_env("STEPWELL_TOKEN", "a-token-that-is-long-enough-for-anyone");
    let watch = repo("tests/blocking/watch.py");
    let (watch, binary) = (watch.display(), env!("CARGO_BIN_EXE_stepwell"));
    let serve = format!("'{binary}' serve --listen 127.0.0.1:0 --plans .");
    let gdb = site.shell(&format!("exec gdb -nx -batch-silent -x '{watch}' --args {serve}"));
    let api = Api::of(&site, gdb);

    api.start("r", json!({}));
    api.await_run("r", "status", "done");
    for path in ["plans", "runs", "lanes", "workers", "runs/r/logs"] {
        api.get(&format!("/api/{path}")).is(200);
    }
    api.post("/api/cancel?all=true", json!({})).is(200);
    let workers = api.get("/api/workers").json();
    let pid = crate::text(&workers[0]["id"]).rsplit('-').nth(1).unwrap().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::TERM).unwrap();
    api.job.finish().exits(0);

    let calls = site.read("calls");
    assert!(calls.contains("handed-over"), "the watcher does not know a task when it sees one");
    assert_eq!(calls.lines().find(|call| call.starts_with("blocking")), None);
}
