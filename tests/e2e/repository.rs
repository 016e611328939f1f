//! Things about the repository itself that are easy to forget.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Site, repo};

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

#[test]
fn what_is_committed_as_built_is_built_from_the_current_source() {
    for (source, built) in [("plugins/std", "host/engine/std"), ("script", "host/sandbox/script")] {
        let current = Command::new(repo(source).join("source-hash")).output().unwrap().stdout;
        let built_from = fs::read(repo(built).join("source.sha256")).unwrap();
        assert!(current == built_from, "{built} is out of date; run {source}/rebuild");
    }
}

#[test]
fn each_module_uses_only_those_below_it() {
    let crates = [
        ("host/src", "cli server mcp build"),
        ("host/engine/src", "drill control worker load ledger effect store schedule os"),
        ("host/rules/src", "run plan effect syntax base"),
    ];
    for (folder, modules) in crates {
        let modules: Vec<_> = modules.split(' ').collect();
        for (depth, module) in modules.iter().enumerate() {
            let files = rust_files(&repo(folder).join(module));
            for file in files.iter().filter(|file| !file.ends_with("tests.rs")) {
                let source = fs::read_to_string(file).unwrap();
                for above in &modules[..depth] {
                    let is_used = source.contains(&format!("crate::{above}"));
                    assert!(!is_used, "{} uses {above}", file.display());
                }
            }
        }
    }
}

#[test]
fn each_crate_does_without_what_belongs_above_it() {
    let barred = [
        ("stepwell-rules", "tokio wasmtime reqwest rusqlite clap axum"),
        ("stepwell-sandbox", "reqwest rusqlite tokio-postgres clap axum"),
        ("stepwell-engine", "clap axum signal-hook"),
    ];
    for (package, names) in barred {
        let arguments = "tree --locked --offline --edges normal --prefix none --package".split(' ');
        let mut cargo = Command::new(env!("CARGO"));
        let tree = cargo.args(arguments).arg(package).current_dir(repo("")).output().unwrap();
        let tree = String::from_utf8(tree.stdout).unwrap();
        let used: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(used.first(), Some(&package));
        for name in names.split(' ') {
            assert!(!used.contains(&name), "{package} depends on {name}");
        }
    }
}

#[test]
fn the_rules_do_no_io_and_the_engine_leaves_its_process_alone() {
    let barred = [
        ("host/rules/src", &["SystemTime::now", "Instant::now", "std::fs", "env::var"][..]),
        ("host/sandbox/src", &["env::var(", "env::var_os(", "dirs::"]),
        ("host/engine/src", &["env::var(", "env::var_os(", "dirs::", "libc::"]),
    ];
    for (folder, calls) in barred {
        for file in rust_files(&repo(folder)) {
            let source = fs::read_to_string(&file).unwrap();
            let source = source.split("mod tests {").next().unwrap();
            for call in calls {
                assert!(!source.contains(call), "{} has {call}", file.display());
            }
        }
    }
}

#[test]
fn every_test_file_is_a_module() {
    let main = fs::read_to_string(repo("tests/e2e/main.rs")).unwrap();
    for file in rust_files(&repo("tests/e2e")) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        assert!(name == "main" || main.contains(&format!("mod {name};")), "{name} is never run");
    }
}

#[test]
fn the_manual_has_every_command_and_flag() {
    let manual = fs::read_to_string(repo("docs/commands.md")).unwrap();
    let site = Site::new();
    let overview = site.stepwell("--help").exits(0).stdout;
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(commands.contains(&"run"));
    for command in commands.into_iter().chain([
        "lane list",
        "lane pause",
        "lane resume",
        "lane limit",
        "schedule set",
        "schedule list",
        "schedule pause",
        "schedule resume",
        "schedule remove",
        "schedule run",
        "once list",
        "once forget",
        "token add",
        "token list",
        "token revoke",
        "store copy",
        "store backup",
    ]) {
        assert!(manual.contains(&format!("`{command}")), "{command} is not in the manual");
        let help = site.stepwell(&format!("{command} --help")).exits(0).stdout;
        let flags = help
            .split([' ', '\n', ',', '|', '<', '>', ';'])
            .filter(|word| word.starts_with("--") && *word != "--help");
        flags.for_each(|flag| {
            assert!(manual.contains(flag), "{command} {flag} is not in the manual")
        });
    }
}
