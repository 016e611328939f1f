//! `new`, and the tutorial that starts with it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::{Outcome, Site, repo};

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
    outcome.says("1 passed").says("paused: ");
    assert_eq!(greetings, format!("{GREETINGS}Goodbye!\n"));
}

fn a_new_plugin_passes_its_test_and_runs(language: &str, test: &str, passed: &str) {
    let script = format!(
        "stepwell new greeter --lang {language}; cd greeter; {test}; stepwell build; stepwell run plan.toml"
    );
    let (outcome, greetings) = as_author(&script, &["STEPWELL_STORE", "STEPWELL_CACHE_DIR"]);
    outcome.says(test).says(passed);
    assert_eq!(greetings, GREETINGS);
}

#[test]
fn python() {
    a_new_plugin_passes_its_test_and_runs("python", "python3 -m unittest", "Ran 1 test");
}

#[test]
fn javascript() {
    a_new_plugin_passes_its_test_and_runs("javascript", "npm test", "pass 1");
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
