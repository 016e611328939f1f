//! Values that a tree of values would round or refuse, through the API and the command line.

use crate::support::{Api, Server, Site, eventually};

const ODD: &str = r#"{"z":20000000000000000001,"a":[1e999,0.10000000000000000001,"hi \ud83d"]}"#;

/// A run posts its input, and gives it back together with the payload of a signal.
fn site(server: &Server) -> Site {
    Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         steps = [
           {{ id = 'post', uses = 'std.http', with = {{ url = 'http://api.grant/', json = '${{input}}' }}, grants = ['api'] }},
           {{ id = 'hear', uses = 'std.await-signal', with.name = 'go' }},
           {{ id = 'echo', uses = 'std.echo', with = ['${{input}}', '${{steps.hear.payload}}'] }},
         ]",
        server.url
    ))
}

/// Half a character may stay, or become U+FFFD.
#[track_caller]
fn assert_has(text: &str, expected: &str) {
    let plain = |text: &str| text.replace(r"\ud83d", "\u{FFFD}").replace(r"\ufffd", "\u{FFFD}");
    assert!(plain(text).contains(&plain(expected)), "{expected} is not in:\n{text}");
}

#[test]
fn the_api_keeps_them() {
    let server = Server::agreeable();
    let site = site(&server);
    let api = Api::serve(&site, "");
    api.send("POST /api/runs", &format!(r#"{{"plan":"plan","name":"r","input":{ODD}}}"#)).is(201);
    api.send("POST /api/runs/r/signal", &format!(r#"{{"name":"go","payload":{ODD}}}"#)).is(200);
    eventually("the run is done", || {
        api.send("GET /api/runs?status=done,failed,blocked", "").is(200).body != "[]"
    });
    for request in ["GET /api/runs/r", "GET /api/runs"] {
        assert_has(&api.send(request, "").is(200).body, &format!(r#""output":[{ODD},{ODD}]"#));
    }
    assert_has(&server.bodies()[0], ODD);
}

#[test]
fn the_command_line_keeps_them() {
    let server = Server::agreeable();
    let site = site(&server);
    let run = site.spawn_with(&["run", "plan.toml", "--name", "r", "--input", ODD]);
    run.await_note("waiting for the signal");
    site.spawn_with(&["signal", "r", "go", ODD]).finish().exits(0);
    let output = format!("[{ODD},{ODD}]");
    assert_has(&run.finish().exits(0).stdout, &output);
    for command in ["show r --json", "wait r", "list --json"] {
        assert_has(&site.stepwell(command).exits(0).stdout, &output);
    }
    assert_has(&server.bodies()[0], ODD);
}
