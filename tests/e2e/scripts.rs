//! Scripts as ordinary JavaScript: waits, tools, values, imports and `std.js`.

use serde_json::json;

use crate::support::{Site, repo};

pub const TOOLS: &str = "tools = ['echo', 'nap', 'fail', 'gated']
[tools.echo]\nuses = 'std.echo'
[tools.nap]\nuses = 'std.js'\nwith = { code = 'await sleep(input.ms); return input.ms', input = '${call}' }\ninput-schema = { type = 'object' }
[tools.fail]\nuses = 'std.js'\nwith.code = 'throw Object.assign(new Error(\"no\"), { data: { why: 7 } })'
[tools.gated]\nuses = 'std.echo'\napprove = true";

/// The output of a step with this body, which also replays as it ran.
#[track_caller]
pub fn output_of(body: &str) -> serde_json::Value {
    let source = format!(
        "export async function main(input, {{ tools, sleep, signal, files }}) {{ {body} }}"
    );
    let site = Site::with_script(&source, None, TOOLS);
    let output = site.run(json!({})).exits(0).json()["output"].take();
    site.stepwell("replay r").exits(0);
    output
}

#[test]
fn closures_generators_and_finally_outlive_each_await() {
    let output = output_of(
        "const seen = []; let sum = 0; const add = (n) => (sum += n);
         async function* count() { try { for (let n = 1; ; n++) { await sleep(0); yield n; } } finally { seen.push('closed'); } }
         for await (const n of count()) { add((await tools.echo({ n })).n); if (n === 4) break; }
         await new Promise((done) => setTimeout(done, 5));
         const deep = (n) => (n ? 1 + deep(n - 1) : 0);
         return { sum, seen, deep: deep(1000) };",
    );
    assert_eq!(output, json!({ "sum": 10, "seen": ["closed"], "deep": 1000 }));
}

#[test]
fn taking_types_out_leaves_the_meaning_as_it_is() {
    let output = output_of(
        "function cast() { return <{\n a: number\n}>{ a: 1 } }
         function generic() { return <\nT\n>(x: T) => x }
         const seen: string[] = []
         const same = cast
         interface Between { a: 1 }
         (() => seen.push('called'))()
         return [same(), generic()(2), seen, `${1 as number}${<number>2}|`];",
    );
    assert_eq!(output, json!([{ "a": 1 }, 2, ["called"], "12|"]));
}

#[test]
fn promises_combine_across_tools_timers_and_signals() {
    let output = output_of(
        "const year = 365 * 24 * 3600_000;
         const race = await Promise.race([sleep(year), signal('never'), tools.gated(), tools.nap({ ms: 1 })]);
         const any = await Promise.any([tools.fail(), tools.nap({ ms: 2 })]);
         const [ok, failed, typo] = await Promise.allSettled([tools.echo({ a: 1 }), tools.fail(), tools.ecco()]);
         const { name, reason, data } = failed.reason;
         const late = await signal('never', { timeoutMs: 1 });
         const order = [];
         await Promise.all([30, 10, 20].map((ms) => sleep(ms).then(() => order.push(ms))));
         return [race, any, ok.value, name, reason, data, typo.reason.reason, late === undefined, order];",
    );
    let expected = json!([1, 2, { "a": 1 }, "ToolError", "error", { "why": 7 }, "bad-input", true, [10, 20, 30]]);
    assert_eq!(output, expected);
}

#[test]
fn a_call_that_is_not_awaited_is_made_and_an_aborted_one_is_withdrawn() {
    let site = Site::with_script(
        "export async function main(_, { tools, files }) {
           const aborted = await tools.gated({}, { signal: AbortSignal.timeout(1) }).catch((error) => error.name);
           tools.echo({ late: true });
           files.append('dir', 'late', 'x');
           return aborted;
         }",
        None,
        TOOLS,
    );
    assert_eq!(site.run(json!({})).exits(0).json()["output"], "TimeoutError");
    assert_eq!(site.read("files/late"), "x");
    site.stepwell("show r --full").says("withdrawn").says("main/1.0");
}

#[test]
fn the_loser_of_a_race_consumes_no_signal() {
    let source = "export const main = (_, { signal }) => Promise.race([signal('a'), signal('b')]);";
    let site = Site::with_script(
        source,
        None,
        "[[steps]]\nid = 'next'\nuses = 'std.await-signal'\nwith.name = 'a'",
    );
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("signal r b 1").exits(0);
    site.stepwell("signal r a 2").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    assert_eq!(site.show()["status"], "done");
}

#[test]
fn no_id_is_rounded() {
    let source = "export async function main(input, { tools }) {
        const { id } = await tools.echo(input);
        return [typeof id, id + 1n, JSON.stringify({ id }), input.small, input.half];
    }";
    let site = Site::with_script(source, None, TOOLS);
    let run = site.stepwell(
        r#"run plan.toml --input {"id":9007199254740993,"small":9007199254740991,"half":0.5}"#,
    );
    let expected =
        r#"["bigint",9007199254740994,"{\"id\":9007199254740993}",9007199254740991,0.5]"#;
    assert_eq!(run.exits(0).stdout.trim(), expected);
}

#[test]
fn the_default_limits_suit_much_data_and_many_calls() {
    let site = Site::with_script(
        "export async function main(_, { tools, sleep }) {
           const rows = Array.from({ length: 50_000 }, (_, id) => ({ id, text: String(id).padEnd(1000, 'x') }));
           await sleep(0);
           const echoed = await Promise.all(rows.slice(0, 10_000).map(({ id }) => tools.echo({ id })));
           return echoed.reduce((sum, { id }) => sum + id, 0) + rows.length;
         }",
        None,
        TOOLS,
    );
    assert_eq!(site.run(json!({})).exits(0).json()["output"], 50_045_000);
}

#[test]
fn imports_are_stored_with_the_run_and_a_changed_one_counts_for_the_next() {
    let source =
        "\u{feff}import { word } from './my lib/word.js';\r\nimport type { Gone } from './gone';\r
        enum Size { Small, Large }\r\nconst id: string = crypto.randomUUID();\r
        export const main = (): unknown => [word, Size.Large, id];";
    let site = Site::with_script(source, None, "");
    site.write("my lib/word.ts", "export { word } from '../plain';");
    site.write("plain.js", "export const word = 'first';");
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.write("plain.js", "export const word = 'second';");
    let second = site.stepwell("run plan.toml --json").exits(0).json()["output"].take();
    std::fs::remove_dir_all(site.path("my lib")).unwrap();
    let first = site.stepwell("resume r --json").exits(0).json()["output"].take();
    assert_eq!(json!([first[0], first[1], second[0]]), json!(["first", 1, "second"]));
    assert_ne!(first[2], second[2], "each run draws its own numbers, at the top level too");
}

#[test]
fn an_export_is_a_tool_with_its_summary_and_types() {
    let source = "import type { Context } from 'stepwell';
        /** Adds one.
         * @param input a number */
        export function next({ n }: { n: number }) { return { n: n + 1 }; }
        next.inputSchema = next.outputSchema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };
        export async function main(_: unknown, { tools }: Context): Promise<number> { return (await tools.next({ n: 1 })).n; }";
    let site = Site::with_script(
        source,
        None,
        "tools = ['next']\n[tools.next]\nuses = 's.next'\n[tools.get-page]\nuses = 'std.http'",
    );
    assert_eq!(site.run(json!({})).exits(0).json()["output"], 2);
    let inspected = site.stepwell("inspect s.ts --json").exits(0).json();
    assert_eq!(
        json!([inspected["kind"], inspected["steps"][1]["summary"]]),
        json!(["script", "Adds one."])
    );

    site.write("stepwell.d.ts", site.stepwell("types plan.toml").exits(0).stdout);
    site.write("wrong.ts", source.replace("{ n: 1 }", "{ n: 'one' }"));
    let tsc = repo("tests/scripts/node_modules/.bin/tsc");
    let check = format!(
        "'{}' --noEmit --strict --target esnext --module preserve s.ts wrong.ts stepwell.d.ts",
        tsc.display()
    );
    let errors =
        site.follow(&check).says("wrong.ts(6,").says("'string' is not assignable to type 'number'");
    assert_eq!(errors.stdout.lines().count(), 1, "{}", errors.stdout);
}

#[test]
fn std_js_runs_code_and_never_takes_a_value_for_code() {
    let plan = |with: &str| {
        Site::with_plan(&format!("steps = [{{ id = 'a', uses = 'std.js', with = {with} }}]"))
    };
    let site = plan(
        "{ code = 'const log = input.filter((x) => x.due); await sleep(0); return `$${log.length}`', input = '${input}' }",
    );
    assert_eq!(site.run(json!([{ "due": true }, {}])).exits(0).json()["output"], "1");
    plan("{ code = 'return ${input.n} + 1' }")
        .stepwell("check plan.toml")
        .exits(2)
        .says("mixes text with references");
    plan("{ code = \"let a;\\nreturn (1 +;\" }")
        .stepwell("check plan.toml")
        .exits(2)
        .says("SyntaxError")
        .says("code:2:");
    plan("{ code = 'null.x' }").run(json!({})).exits(1).says("code:1:");
}
