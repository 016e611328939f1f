//! The clients for Python and TypeScript. Their own tests are in `tests/clients`.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Mutex;

use crate::manual_page::block_with;
use crate::release::copy_files;
use crate::support::{Answer, Api, Reply, Server, Site, eventually, repo};

/// A site in which both clients can be imported, and whose store is theirs to choose.
fn site() -> Site {
    let site = Site::new();
    site.set_env("STEPWELL_STORE", "");
    site.set_env("PYTHONPATH", repo("clients/python"));
    fs::create_dir(site.path("node_modules")).unwrap();
    symlink(repo("clients/typescript"), site.path("node_modules/stepwell")).unwrap();
    site
}

/// Stands before a real server, and drops the answer to each request that it has not seen before.
fn lossy_server(site: &Site) -> Server {
    site.set_env("STEPWELL_TOKEN", "full");
    let (api, seen) = (Api::serve(site, ""), Mutex::new(HashSet::new()));
    Server::start(move |request| {
        let (head, body) = (format!("{} {}", request.method, request.path), &request.body);
        let token = request.header("authorization").unwrap();
        let answer = Answer::read(api.connect(&format!(
            "{head} HTTP/1.0\r\nAuthorization: {token}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )));
        let is_new = seen.lock().unwrap().insert(head + body);
        if is_new { Reply::Drop } else { Reply::new(answer.status, answer.body) }
    })
}

fn passes_its_tests(command: &str, file: &str, passed: &str) {
    let (own, remote) = (site(), Site::new());
    for site in [&own, &remote] {
        copy_files(&repo("tests/clients"), site, ".");
    }
    let server = lossy_server(&remote);
    own.set_env("LOSSY_URL", &server.url);
    let file = repo("tests/clients").join(file);
    own.follow(&format!("{command} '{}'", file.display())).exits(0).says(passed);
}

#[test]
fn python() {
    passes_its_tests("python3 -B -W error::ResourceWarning", "test_client.py", "Ran 11 tests");
}

#[test]
fn typescript() {
    passes_its_tests("node --test-reporter=tap", "client.test.js", "# pass 10");
}

#[test]
fn the_examples_go_on_after_a_kill_and_leave_no_server_behind() {
    for (command, example) in [
        ("python3 -B example", block_with("../README", "import Client")),
        ("node --input-type=module <example", block_with("clients", "import { connect }")),
    ] {
        let site = site();
        for file in ["plan.toml", "countdown.ts"] {
            let text = fs::read_to_string(repo("examples/countdown").join(file)).unwrap();
            site.write(&format!("examples/countdown/{file}"), text.replace("4000", "300"));
        }
        site.write("example", example);
        let stepwell =
            |command| site.stepwell(&format!("{command} --store examples/countdown/.stepwell"));
        // So that the run cannot have ended by the time of the kill.
        stepwell("lane pause countdown/launch").exits(0);
        let first = site.shell(&format!("exec {command}"));
        eventually("the run is there", || stepwell("show demo").code == Some(0));
        first.kill();
        eventually("the server has gone", || stepwell("workers --json").stdout.trim() == "[]");

        stepwell("lane resume countdown/launch").exits(0);
        site.follow(command).exits(0).says("3\n2\n1\nliftoff\n");
        assert_eq!(site.read("examples/countdown/out/countdown.log"), "3\n2\n1\nliftoff\n");
    }
}
