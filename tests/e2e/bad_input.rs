//! A wrong plan, input or component exits 2 before anything happens. The plan's own unit tests
//! cover each kind of mistake in it.

use std::fs;

use crate::sha256;
use crate::support::{Outcome, Site};

/// Its first step would leave a file behind.
const PLAN: &str = "[grants.out]
dir = 'out'
write = true
[[steps]]
id = 'first'
uses = 'std.write'
with = { grant = 'out', path = 'mark', text = '' }
grants = ['out']
[[steps]]
id = 'second'
uses = 'probe.count'
with = '${input.rounds}'
";

#[track_caller]
fn refused(site: &Site, arguments: &str) -> Outcome {
    let outcome = site.stepwell(arguments).exits(2);
    assert_eq!(outcome.stdout, "");
    assert!(!site.path("out").exists() && !site.path("store").exists(), "something has happened");
    outcome
}

#[test]
fn a_mistake_in_the_plan_is_shown_with_its_place_and_the_nearest_name() {
    let site = Site::with_plan(PLAN);
    site.write("plan.toml", site.read("plan.toml").replace("probe.count", "probe.cuont"));
    for command in ["run", "check"] {
        assert_eq!(
            refused(&site, &format!("{command} plan.toml")).stderr,
            "error: plan.toml:11:8: the plugin `probe` has no step `cuont`; did you mean `count`?\n  11 | uses = 'probe.cuont'\n"
        );
    }
    refused(&site, "run nowhere.toml").says("cannot read nowhere.toml");
    refused(&site, "run probe.wasm").says("probe.wasm");
    refused(&site, "run /dev/zero").says("the cap is 16MiB");
}

#[test]
fn a_wrong_input_is_refused_with_the_line_that_needs_it() {
    let site = Site::with_plan(PLAN);
    refused(&site, r#"run plan.toml --input {"round":1}"#)
        .says("plan.toml:12:")
        .says("`rounds`")
        .says("`round`");
    refused(&site, r#"run plan.toml --input {"rounds":"x"}"#).says("plan.toml:12:").says("integer");
    refused(&site, r#"check plan.toml --input {"rounds":-1}"#).says("minimum");
    refused(&site, "run plan.toml --input {oops").says("not JSON").says("column 2");
    refused(&site, "run plan.toml --input plan.toml").says("@FILE");
    refused(&site, "run plan.toml --input @none.json").says("none.json");
    refused(&site, &format!("run plan.toml --input {}{}", "[".repeat(999), "]".repeat(999)))
        .says("nesting reached 999");
    refused(&site, "run plan.toml --var colour=red").says("--var colour");
    refused(&site, "run plan.toml --name=-x").says("name");
}

#[test]
fn one_wrong_line_stops_a_whole_batch() {
    let site = Site::with_plan(PLAN);
    for (line, cause) in [("{\"rounds\": 1", "not JSON"), ("{}", "plan.toml:12:")] {
        site.write("inputs.jsonl", format!("{{\"rounds\": 1}}\n\n{line}\n"));
        refused(&site, "run plan.toml --inputs inputs.jsonl").says("inputs.jsonl:3").says(cause);
    }
}

#[test]
fn a_wrong_component_is_refused_as_what_it_is() {
    let site = Site::with_plan(PLAN);
    let good = fs::read(site.path("probe.wasm")).unwrap();
    let components: [(&[u8], &str); 5] = [
        (b"", "is empty"),
        (b"<html>", "is not WebAssembly"),
        (b"\0asm\x01\0\0\0", "is a core module"),
        (b"\0asm\x0d\0\x01\0", "nothing to run"),
        (&good[..good.len() / 2], "cut short"),
    ];
    for (bytes, cause) in components {
        site.write("probe.wasm", bytes);
        refused(&site, "run plan.toml").says("plan.toml:15:9: ").says(cause);
    }
    fs::File::create(site.path("probe.wasm")).unwrap().set_len(1 << 36).unwrap();
    refused(&site, "run plan.toml").says("the cap is 64MiB");
    fs::remove_file(site.path("probe.wasm")).unwrap();
    refused(&site, "run plan.toml").says("stepwell build");
}

#[test]
fn a_plugin_must_have_the_hash_that_the_plan_pins() {
    let site = Site::with_plan(PLAN);
    let (plan, actual) =
        (site.read("plan.toml"), sha256(fs::read(site.path("probe.wasm")).unwrap()));
    let pin = |hash: &str| {
        site.write(
            "plan.toml",
            plan.replace("'probe.wasm'", &format!("{{ path = 'probe.wasm', sha256 = '{hash}' }}")),
        )
    };
    pin(&sha256("another"));
    refused(&site, "run plan.toml").says(&actual);
    pin(&actual);
    assert_eq!(site.stepwell("check plan.toml --json").exits(0).json()["plugins"]["probe"], actual);
}

#[test]
fn a_folder_to_read_must_exist() {
    let site = Site::with_plan(&format!("grants.docs.dir = 'dcos'\n{PLAN}"));
    refused(&site, "check plan.toml").says("plan.toml:1:").says("dcos does not exist");
}

#[test]
fn build_says_what_is_missing() {
    let site = Site::new();
    refused(&site, "build").says("no Cargo.toml");
    site.write("Cargo.toml", "");
    site.set_env("PATH", site.path("no tools"));
    refused(&site, "build").says("rustup target add wasm32-unknown-unknown");
}
