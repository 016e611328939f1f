//! Files that are no usable component, `inspect`, and what `check` says that a step may touch.

use std::fs;

use serde_json::json;

use crate::column;
use crate::support::{Outcome, Site, plugin};

/// A core function `f` that is lifted and exported, after some core definitions.
fn with_function(core: &str) -> String {
    format!(
        r#"(core module $m {core} (func (export "f"))) (core instance $i (instantiate $m)) (func (export "f") (canon lift (core func $i "f")))"#
    )
}

fn site_with(bytes: &[u8]) -> Site {
    let site = Site::new();
    site.write("plan.toml", "plugins.p = 'p.wasm'\nsteps = [{ id = 'a', uses = 'p.f' }]");
    site.write("p.wasm", bytes);
    site
}

fn component(text: &str) -> Site {
    site_with(&wat::parse_str(format!("(component {text})")).unwrap())
}

#[track_caller]
fn refused(site: &Site) -> Outcome {
    site.stepwell("check plan.toml").exits(2).says("plan.toml:1:")
}

#[test]
fn each_kind_of_wrong_file_is_told_apart() {
    let probe = fs::read(plugin("tests/plugins/probe")).unwrap();
    for length in [6, 100, probe.len() / 2, probe.len() - 1] {
        refused(&site_with(&probe[..length])).says("is cut short");
    }
    refused(&site_with(&wat::parse_str("(module)").unwrap())).says("is a core module");
    refused(&component("")).says("nothing to run");
    refused(&component(r#"(instance $i) (export "stepwell:plugin/steps@0.2.0" (instance $i))"#))
        .says("another version of plugin.wit: it has `stepwell:plugin/steps@0.2.0`, and stepwell has 0.1.x");
    refused(&component(r#"(instance $i) (export "stepwell:plugin/steps@0.1.0" (instance $i))"#))
        .says("does not export its steps");
    refused(&component(r#"(import "wasi:clocks/monotonic-clock@0.3.0" (instance (export "now" (func (result u64)))))"#)).says("another version of WASI");
}

#[test]
fn a_feature_that_the_engine_lacks_is_named() {
    for (core, feature) in [
        ("(tag $t) (func (throw $t))", "uses WebAssembly exceptions"),
        ("(func (block $l (try_table (catch_all $l))))", "uses WebAssembly exceptions"),
        ("(func try catch_all end)", "uses WebAssembly exceptions"),
        ("(type $s (struct)) (func (drop (struct.new $s)))", "garbage collection (GC)"),
        ("(table 1 externref)", "uses `externref`"),
        ("(func (param externref))", "uses `externref`"),
        ("(memory 1 1 shared)", "uses WebAssembly threads"),
    ] {
        refused(&component(&with_function(core))).says(feature).says("cannot run; build it");
    }
    for text in
        ["(type (stream u8))", "(type (func async))", "(core func (canon waitable-set.new))"]
    {
        refused(&component(text)).says("of WASI 0.3").says("build it for WASI 0.2");
    }
    // The compiler quotes this name, which must not decide what is said.
    let twice = r#"(func (export "unexpected end")) (func (export "unexpected end"))"#;
    refused(&component(&with_function(twice))).says("is damaged");
}

#[test]
fn an_import_that_the_host_lacks_is_named() {
    let site = component(&format!(
        r#"(import "acme:db/query@1.0.0" (instance (export "run" (func)))) {}"#,
        with_function("")
    ));
    refused(&site).says("stepwell lacks: `acme:db/query@1.0.0`");
    let inspected = site.stepwell("inspect p.wasm --json").exits(2).json();
    assert_eq!(inspected["imports"], json!([{ "name": "acme:db/query@1.0.0", "provided": false }]));
}

#[test]
fn a_component_past_a_cap_is_refused_with_the_setting() {
    let probe = fs::read(plugin("tests/plugins/probe")).unwrap();
    let memory = [("COMPILE_MEMORY", "2MiB")].into_iter().filter(|_| cfg!(target_os = "linux"));
    for (cap, amount) in [
        ("COMPONENT", "1KiB"),
        ("COMPILE_TIME", "1ms"),
        ("DESCRIBE_MEMORY", "1KiB"),
        ("START_FUEL", "1"),
    ]
    .into_iter()
    .chain(memory)
    {
        let site = site_with(&probe);
        site.set_env("STEPWELL_CACHE_DIR", site.path("cold"));
        site.set_env(&format!("STEPWELL_CAP_{cap}"), amount);
        refused(&site).says(amount).says(&format!("STEPWELL_CAP_{cap}"));
    }
    refused(&component(&with_function(&"(memory 0)".repeat(17))))
        .says("17, and the cap is 16; STEPWELL_CAP_MEMORIES");
    refused(&component(&with_function(&"(table 0 funcref)".repeat(65))))
        .says("STEPWELL_CAP_TABLES");
}

#[test]
fn what_a_component_does_as_it_starts_is_capped_too() {
    let run = |text: &str| component(text).stepwell("run plan.toml").exits(5);
    run(&with_function("(func $spin (loop (br 0))) (start $spin)")).says("STEPWELL_CAP_START_FUEL");
    run(&with_function(&"(memory 2000)".repeat(3))).says("`memory` is 256MiB");
    run(&(with_function("") + &"(core instance (instantiate $m))".repeat(256)))
        .says("STEPWELL_CAP_INSTANCES");
}

#[test]
fn inspect_lists_steps_schemas_and_imports() {
    let site = Site::new();
    let std = site.stepwell("inspect std --json").exits(0).json();
    assert_eq!(
        column(&std["steps"], "name"),
        json!([
            "agent",
            "append",
            "await-signal",
            "command",
            "echo",
            "http",
            "js",
            "read",
            "sleep",
            "write"
        ])
    );
    assert_eq!(
        (&std["kind"], &std["steps"][8]["input_schema"]["required"]),
        (&json!("plugin"), &json!(["ms"]))
    );

    site.write("plain.wasm", fs::read(plugin("tests/plugins/plain")).unwrap());
    site.stepwell("inspect plain.wasm")
        .exits(0)
        .says("divide(dividend, divisor, fallback)")
        .says("wasi:http/outgoing-handler@0.2");
}

#[test]
fn check_says_all_that_each_step_may_touch() {
    let site = Site::with_plan(
        "grants.api = { http = 'https://*.a.test/v1', methods = ['POST'], headers.Authorization = '${secret.TOKEN}' }
         grants.out = { dir = 'out', write = true }
         grants.list = { command = ['ls', '-l'], args = '[a-z]+' }
         grants.unused.http = 'https://unused.test'
         checks.c = { uses = 'std.echo', grants = ['list'] }
         steps = [{ id = 'a', uses = 'std.echo', grants = ['api'], undo = { uses = 'std.echo', grants = ['out'] } }, { id = 'b', uses = 'std.echo' }]",
    );
    let listed = site
        .stepwell("check plan.toml")
        .exits(0)
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for line in [
        "a api POST under https://*.a.test/v1 (public addresses only), using the secret TOKEN",
        "a/undo out read, write and remove under /",
        "b nothing",
        "check c (reads only) list run `ls -l` in /",
        "with any stdin and arguments that match `[a-z]+`",
    ] {
        assert!(listed.contains(line), "{listed}");
    }
    assert!(!listed.contains("unused"));
}

#[test]
fn long_names_in_shared_types_do_not_blow_up_in_the_host() {
    let function = |types: &str, signature: &str, core: &str| {
        component(&format!(
            r#"(core module $m (memory (export "m") 1) (func (export "f") {core}) (func (export "r") (param i32 i32 i32 i32) (result i32) (i32.const 0)))
               (core instance $i (instantiate $m)) {types}
               (func (export "f") {signature} (canon lift (core func $i "f") (memory (core memory $i "m")) (realloc (core func $i "r"))))"#
        ))
    };
    let name = "a".repeat(20_000);
    let types = format!(
        r#"(type $own (enum "{name}")) (export $e "e" (type $own)) (type $t (tuple {}))"#,
        "$e ".repeat(64)
    );
    let site = function(
        &types,
        &format!("(result (tuple {}))", "$t ".repeat(64)),
        "(result i32) (i32.const 0)",
    );
    site.stepwell("check plan.toml").exits(2).says("STEPWELL_CAP_SCHEMA");

    let types =
        format!(r#"(type $own (record (field "{name}" (option u8)))) (export $r "r" (type $own))"#);
    let site = function(&types, r#"(param "all" (list $r))"#, "(param i32 i32)");
    site.edit_plan("'p.f'", &format!("'p.f', with.all = [{}]", "{},".repeat(3000)));
    site.stepwell("run plan.toml").exits(5).says("the function's arguments reached");
}
