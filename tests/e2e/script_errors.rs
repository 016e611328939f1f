//! What a script that goes wrong is told, before it runs and while it does.

use serde_json::json;

use crate::support::Site;

#[test]
fn check_finds_what_cannot_load() {
    for (source, said) in [
        ("export const main = 1;\nconst a: number = ;", "s.ts:2:19"),
        ("import './broken.js';", "broken.js:2:"),
        (
            "\nimport { a } from './absent';\nexport const main = () => a;",
            "s.ts:2:19: `./absent` is imported",
        ),
        (
            "import { b } from './lib';\nexport const main = () => b;",
            "export 'b' in module 'lib.ts'",
        ),
        ("import { z } from 'zod';\nexport const main = () => z;", "bundle the package"),
        ("import fs from 'node:fs';\nexport const main = () => fs;", "none of Node's modules"),
        ("export function mian() {}", "did you mean `mian`"),
        ("export const main = 1;", "exports no function"),
        (
            "declare namespace A { const a: 1 }\nnamespace B { export type T = 1 }\nnamespace C { export const c = 1 }",
            "s.ts:3:1",
        ),
        ("throw new Error('early');", "Error: early"),
        ("await fetch('http://api.grant/');\nexport function main() {}", "top level waits"),
        ("for (;;);", "start-fuel"),
        ("import './outside.js';", "no script in its own folder"),
    ] {
        let site = Site::with_script(source, None, "");
        site.write("lib.ts", "export const a = 1;");
        site.write("broken.js", "\nlet let;");
        std::os::unix::fs::symlink(
            crate::support::repo("eslint.config.mjs"),
            site.path("outside.js"),
        )
        .unwrap();
        let refused = site.stepwell("check plan.toml").exits(2).all();
        assert!(
            refused.to_lowercase().replace('_', "-").contains(&said.to_lowercase()),
            "{source}: {refused}"
        );
    }
}

#[test]
fn a_stack_has_the_lines_and_columns_of_the_typescript() {
    let site = Site::with_script(
        "import { check } from './lib/check';\nexport async function main(input: { n: number }, { sleep }: any): Promise<void> { await sleep(0); check(input.n as number); }",
        None,
        "",
    );
    site.write("lib/check.ts", "interface A {\n  n: number;\n}\nexport function check<T extends number>(n: T): void { throw new RangeError(`bad ${n as number}`); }");
    let message = site.run(json!({ "n": 3 })).exits(1).json()["message"].take();
    // The same with blanks for its types, which nothing is taken out of.
    let plain = |text: String, types: &[&str]| {
        types.iter().fold(text, |text, it| text.replace(it, &" ".repeat(it.len())))
    };
    let types =
        ["interface A {", "n: number;\n}", "<T extends number>", ": T", ": void", "as number"];
    site.write("lib/check.js", "\n".to_owned() + &plain(site.read("lib/check.ts"), &types));
    site.write("s.ts", site.read("s.ts").replace("check'", "check.js'"));
    let of_plain =
        site.stepwell(r#"run plan.toml --json --input {"n":3}"#).exits(1).json()["message"].take();
    let message = message.as_str().unwrap();
    assert_eq!(message, of_plain.as_str().unwrap().replace("check.js", "check.ts"));
    assert!(message.starts_with("RangeError: bad 3\n  at check (lib/check.ts:4:"), "{message}");
    assert!(message.ends_with("\n  at main (s.ts:2:105)"), "{message}");
}

#[test]
fn a_runaway_or_stuck_script_is_a_named_error_of_its_step() {
    for (body, reason, said) in [
        ("for (;;);", "out-of-fuel", "`fuel`"),
        ("for (;;) await null;", "out-of-fuel", "`fuel`"),
        ("/(a+)+$/.test('a'.repeat(60) + '!');", "out-of-fuel", "`fuel`"),
        ("const f = () => f() + 1; f();", "error", "RangeError: Maximum call stack size exceeded"),
        ("const all = []; for (;;) all.push(new Uint8Array(1 << 20));", "memory", "`memory`"),
        ("await new Promise(() => {});", "error", "can never settle"),
        (
            "setTimeout(() => { throw new Error('late'); }); await sleep(1e6);",
            "error",
            "Error: late",
        ),
        ("throw 'plain';", "error", "plain"),
        ("const o = {}; o.o = o; return o;", "error", "circular"),
        ("(5).toLocaleString('en', { style: 'currency' });", "error", "no Intl"),
        ("await sleep('soon');", "error", "milliseconds"),
        ("await fetch('http://api.grant/');", "error", "fetch failed (denied)"),
        ("Object.prototype.toJSON = () => 1; await sleep(0);", "trap", "changed a built-in"),
    ] {
        let source = format!("export async function main(_, {{ sleep }}) {{ {body} }}");
        let ended = Site::with_script(&source, None, "fuel = 200_000_000\nmemory = '32MiB'")
            .run(json!({}))
            .json();
        assert_eq!(ended["reason"], reason, "{body}: {ended}");
        assert!(ended["message"].as_str().unwrap().contains(said), "{body}: {ended}");
    }
}

#[test]
fn an_unhandled_rejection_is_logged() {
    let source = "export function main(_, { log }) { Promise.reject(new Error('lost')); log('%s!', 'hi', { n: 1n }); }";
    let site = Site::with_script(source, None, "");
    site.run(json!({})).exits(0);
    site.stepwell("logs r").says(r#"hi! {"n":1}"#).says("never handled: Error: lost");
}
