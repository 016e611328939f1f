//! Scripts, against the same work in Rust and against smaller scripts.

use crate::SAMPLES;
use crate::measure::{
    comparison, figure, median, millis, ratios, resident_mib, timed, usual_millis,
};
use crate::support::{Site, eventually, repo};

const RUN: &str = "run plan.toml --input";
const ECHO: &str = "tools = ['echo']\n[tools.echo]\nuses = 'std.echo'";

/// A script that does `before`, then `each` as often as its input says, and then `after`.
fn looping(before: &str, each: &str, after: &str) -> String {
    format!(
        "export async function main(count, {{ sleep, signal, tools }}) {{
        {before}; for (let n = 0; n < count; n++) {{ {each} }} {after} }}"
    )
}

fn in_turn(ours: impl Fn() -> f64, baseline: impl Fn() -> f64) -> Vec<(f64, f64)> {
    (0..=SAMPLES).map(|_| (ours(), baseline())).skip(1).collect()
}

pub fn against_rust() {
    let (sleeps, rust) = (
        Site::with_script(&looping("", "await sleep(0)", ""), None, ""),
        Site::with_plan(crate::COUNTER),
    );
    let fresh = Site::with_script("export const main = (n: number) => n;", None, "");
    fresh.set_env("STEPWELL_CACHE_DIR", fresh.path("cache"));
    figure("the first script on a machine", millis(timed(&fresh, "run plan.toml")), " ms", "");
    fresh.write("s.ts", "export const main = (n: number) => [n];");
    figure("the first run after an edit", millis(timed(&fresh, "run plan.toml")), " ms", "");

    let start = in_turn(
        || usual_millis(&sleeps, &format!("{RUN} 0")),
        || usual_millis(&rust, &format!("{RUN} 1")),
    );
    ratios("a one-step script against a Rust step", start, " ms", "2 or less");
    let took = |site: &Site, input: &str| millis(timed(site, &format!("{RUN} {input}")));
    let samples = in_turn(|| took(&sleeps, "1000"), || took(&rust, "1000"));
    ratios("1,000 awaited sleeps against rounds in Rust", samples, " ms", "5 or less");

    let calls = Site::with_script(&looping("", "await tools.echo({})", ""), None, ECHO);
    let rust = Site::with_plan(&format!(
        "[[steps]]\nid = 'a'\nuses = 'probe.echoes'\nwith = '${{input}}'\n{ECHO}"
    ));

    let samples = in_turn(|| took(&calls, "1000"), || took(&rust, "1000"));
    ratios("1,000 awaited tool calls against Rust", samples, " ms", "5 or less");
}

pub fn heaps() {
    let small = Site::with_script(&looping("", "await sleep(0)", ""), None, "");
    let rows = "const rows = Array.from({ length: 50_000 }, (_, id) => ({ id, name: `row ${id}`.padEnd(100) }))";
    let large = Site::with_script(&looping(rows, "rows[n].id++; await sleep(0)", ""), None, "");
    let parsing =
        looping("const Row = z.object({ n: z.number() })", "Row.parse({ n }); await sleep(0)", "");
    let zod = Site::with_script(&format!("import {{ z }} from './zod.js'; {parsing}"), None, "");
    let modules = repo("tests/scripts/node_modules");
    let bundle = format!(
        "echo 'export * from \"zod\"' | NODE_PATH='{0}' '{0}/.bin/esbuild' --bundle --format=esm >zod.js",
        modules.display()
    );
    zod.follow(&bundle).exits(0);
    let per_await = |site: &Site| {
        let [many, one] = [1001, 1].map(|count| millis(timed(site, &format!("{RUN} {count}"))));
        (many - one) / 1000.0
    };
    for (label, site) in [
        ("an await with 10 MB of objects, against none", &large),
        ("an await with zod bundled in", &zod),
    ] {
        ratios(label, in_turn(|| per_await(site), || per_await(&small)), " ms", "20 or less");
    }

    let resume = |count: usize| {
        let site = Site::with_script(
            &looping("", "await sleep(0)", "while (await signal('go'));"),
            None,
            "",
        );
        timed(&site, &format!("{RUN} {count} --name r --detach"));
        timed(&site, "worker --until-idle");
        let once = |_| {
            timed(&site, "signal r go true");
            millis(timed(&site, "worker --until-idle"))
        };
        median((0..21).map(once).collect())
    };
    comparison(
        "resume after 10,000 awaits, against 10",
        resume(10_000),
        resume(10),
        " ms",
        "1.5 or less",
    );
}

pub fn waiting() {
    const RUNS: usize = 10_000;
    let resident = |runs: usize| {
        let site = Site::with_script(&looping("", "", "await signal('go');"), None, "").on_sqlite();
        site.write("inputs", "0\n".repeat(runs));
        timed(&site, "check plan.toml");
        let worker = site.spawn("worker");
        timed(&site, "run plan.toml --inputs inputs --detach");
        let count = |sql| site.database().query_row(sql, [], |row| row.get::<_, f64>(0)).unwrap();
        eventually("all runs wait", || {
            count("SELECT count(*) FROM runs WHERE status = 'waiting'") == runs as f64
        });
        (resident_mib(&site, &worker), count("SELECT avg(length(bytes)) FROM deltas") / 1024.0)
    };
    let ((many, _), (one, kib)) = (resident(RUNS), resident(1));
    figure("the checkpoint of a small waiting script", kib, " KiB", "64 KiB or less");
    comparison(
        "a worker beside 10,000 waiting scripts, against 1",
        many,
        one,
        " MiB",
        "under 20 MiB more",
    );
}
