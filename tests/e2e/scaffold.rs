//! `new`, and the tutorial that starts with it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::{Outcome, Server, Site, repo};

const GREETINGS: &str = "Hello, Ada!\nHello, Grace!\nHello, Edsger!\n";

/// Runs commands in an author's shell, outside the checkout, and gives the greetings of `greeter`.
/// Toolchains and crates are those that are here already. A cold build takes minutes.
fn as_author(script: &str, scratch: &[&str]) -> (Outcome, String) {
    let folder = tempfile::TempDir::with_prefix("an author ").unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_stepwell")).parent().unwrap().to_owned();
    let toolchains = ["plugins/python/.venv/bin", "plugins/javascript/node_modules/.bin"].map(repo);
    let path = env::var_os("PATH").unwrap();
    let path = [binaries].into_iter().chain(toolchains).chain(env::split_paths(&path));
    let ended = Command::new("/bin/sh")
        .args(["-exc", script])
        .current_dir(folder.path())
        .env("PATH", env::join_paths(path).unwrap())
        .env("CARGO_NET_OFFLINE", "true")
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("author"))
        .envs(scratch.iter().map(|name| (name, folder.path().join(name))))
        .output()
        .unwrap();
    let [stdout, stderr] =
        [ended.stdout, ended.stderr].map(|text| String::from_utf8(text).unwrap());
    let greetings = fs::read_to_string(folder.path().join("greeter/out/greetings.txt"));
    (Outcome { code: ended.status.code(), stdout, stderr }.exits(0), greetings.unwrap())
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let tutorial = fs::read_to_string(repo("docs/tutorial.md")).unwrap();
    let blocks = tutorial.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let (outcome, greetings) = as_author(&blocks.collect::<String>(), &["STEPWELL_STORE"]);
    outcome.says("paused: ");
    assert_eq!(greetings, format!("{GREETINGS}Goodbye!\n"));
}

#[test]
fn rust() {
    let script =
        "stepwell new greeter; cd greeter; cargo test; stepwell build; stepwell run plan.toml";
    let (outcome, greetings) = as_author(script, &["STEPWELL_STORE"]);
    outcome.says("1 passed");
    assert_eq!(greetings, GREETINGS);
}

/// Steps are added to the template's own, since a second build would take as long again.
fn a_new_plugin_passes_its_test_and_runs(
    make: &str,
    (test, passed): (&str, &str),
    more_steps: &str,
    later: &str,
) -> Outcome {
    let server = Server::agreeable();
    let (url, values) = (&server.url, r#"[10.0,1e3,0.5,20000000000000000001,"hi \ud83d"]"#);
    let script = format!(
        "{make}; cd greeter; {test}
cat >>$(ls steps.py steps.js 2>/dev/null) <<'END'
{more_steps}
END
stepwell build; stepwell run plan.toml
cat >more.toml <<'END'
plugins.p = 'greeter.wasm'
grants.api = {{ http = '{url}', methods = ['POST'] }}
steps = [{{ id = 'a', uses = 'p.more', with = '${{input}}', grants = ['api'] }}]
END
stepwell run more.toml --input '{values}'
{later}"
    );
    let (outcome, greetings) = as_author(&script, &["STEPWELL_STORE", "STEPWELL_CACHE_DIR"]);
    assert_eq!((&*greetings, server.bodies()), (GREETINGS, vec!["whole".to_owned()]));
    let outcome = outcome.says(test).says(passed);
    let mut lines = outcome.stdout.lines().map(|line| line.replace(r"\ufffd", "\u{fffd}"));
    let kept = "[10,1000,0.5,20000000000000000001,\"hi \u{fffd}\"]";
    assert!(lines.any(|line| line == kept), "{}", outcome.stdout);
    outcome
}

#[test]
fn python() {
    let more = r#"
@step({})
def more(this):
    import base64
    from datetime import datetime
    try:
        import optional
    except ImportError:
        datetime.strptime("2020", "%Y")
    http = this.imports.http
    http.send(http.Request("POST", "http://api.grant/", [], base64.b64decode("d2hvbGU=")))
    return this.input"#;
    let later =
        "printf 'def late():\\n    import absent\\n' >extra.py; echo 'import extra' >>steps.py
        if stepwell build; then exit 1; fi";
    a_new_plugin_passes_its_test_and_runs(
        "stepwell new greeter --lang python",
        ("python3 -m unittest", "Ran 1 test"),
        more,
        later,
    )
    .says("extra.py:2: `import absent` would fail when the step runs");
}

#[test]
fn a_jco_project_still_builds() {
    let more = r#"
export const more = { summary: "", schema: {}, async run({ input, imports }) {
  if (input.file) imports.files.read("ungranted", input.file);
  const parts = input.length ? ["who", "le"] : [input.first];
  const body = new ReadableStream({ pull(stream) {
    if (parts.length) stream.enqueue(new TextEncoder().encode(parts.shift()));
    else if (input.length) stream.close();
    else [/\p{L}/u]
      .map(String)
      .breaksHere();
  } });
  await fetch("http://api.grant/", { method: "POST", body, duplex: "half" });
  return { done: input };
} };"#;
    let later = r#"stepwell run more.toml --input '{"first":"half"}' || true
        stepwell run more.toml --input '{"file":"f"}' || true"#;
    let steps = fs::read_to_string(repo("tests/jco/steps.js")).unwrap() + more;
    let line = |text| steps.lines().position(|line| line.contains(text)).unwrap() + 1;
    let make = format!(
        "stepwell new greeter --lang python; rm greeter/*.py; cp '{}'/* greeter",
        repo("tests/jco").display()
    );
    a_new_plugin_passes_its_test_and_runs(&make, ("npm test", "pass 1"), more, later)
        .says("breaksHere is not a function")
        .says(&format!("at pull@steps.js:{}\n", line("breaksHere")))
        .says(&format!("at run@steps.js:{}\n", line("ungranted")));
}

#[test]
fn a_new_script_runs_as_it_is_and_has_the_right_types() {
    let tsc = repo("tests/scripts/node_modules/.bin/tsc");
    for (language, project) in [("ts", "tsconfig.json"), ("javascript", "jsconfig.json")] {
        let site = Site::new();
        site.stepwell(&format!("new greeter --lang {language}")).exits(0);
        site.stepwell("run greeter/plan.toml --var gap-ms=0").exits(0);
        assert_eq!(site.read("greeter/out/greetings.txt"), GREETINGS);
        site.follow(&format!("'{}' --project greeter/{project}", tsc.display())).exits(0);
    }
}

#[test]
fn a_bad_name_or_a_folder_in_use_is_refused_and_nothing_is_written() {
    let site = Site::new();
    site.write("mine/plan.toml", "precious");
    site.stepwell("new mine").exits(2).says("is there already");
    site.stepwell("new 1st").exits(2).says("with a letter first");
    site.stepwell("new std").exits(2).says("is taken");
    site.stepwell("new a --lang pyhton").exits(2).says("python");
    assert_eq!(site.read("mine/plan.toml"), "precious");
    assert_eq!(fs::read_dir(site.path(".")).unwrap().count(), 1);
}
