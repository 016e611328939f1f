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
fn the_committed_std_is_built_from_the_current_source() {
    let current = Command::new(repo("plugins/std/source-hash")).output().unwrap().stdout;
    let built_from = fs::read(repo("host/std/source.sha256")).unwrap();
    assert!(current == built_from, "host/std/std.wasm is out of date; run plugins/std/rebuild");
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let layers = [
        "cli", "server", "mcp", "drill", "control", "worker", "sandbox", "ledger", "store", "run",
        "plan", "base",
    ];
    for (depth, layer) in layers.iter().enumerate() {
        for file in rust_files(&repo("host/src").join(layer)) {
            let source = fs::read_to_string(&file).unwrap();
            for above in &layers[..depth] {
                assert!(
                    !source.contains(&format!("crate::{above}")),
                    "{} uses {above}",
                    file.display()
                );
            }
            let is_impure =
                ["Timestamp::now", "std::fs", "tokio::"].iter().any(|io| source.contains(io));
            assert!(
                !(is_impure && ["run", "plan"].contains(layer)),
                "{} is not pure",
                file.display()
            );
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
