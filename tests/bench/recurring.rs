//! What a recurring job leans on: many items, and finding one run among many.

use serde_json::{Value, json};

use crate::COUNTER;
use crate::measure::{figure, millis, peak_mib, ratios, timed, usual_millis};
use crate::support::Site;

pub fn each() {
    const COMMAND: &str = "run plan.toml --input @input";
    let both = |measure: &dyn Fn(&Site) -> f64| {
        let [large, small] = [100_000, 10_000].map(|count| {
            let site = Site::with_plan("steps = [{ id = 'a', each = '${input.items}', uses = 'std.echo', with = ['${item}', '${input.tag}'] }]");
            let items: Value = (0..count).map(|id| json!({ "id": id })).collect();
            site.write("input", json!({ "items": items, "tag": "x" }).to_string());
            timed(&site, "check plan.toml");
            measure(&site)
        });
        (large, small)
    };
    let times = (0..3).map(|_| both(&|site| millis(timed(site, COMMAND)))).collect();
    ratios("`each` over 100,000 items against 10,000", times, " ms", "12 or less");
    ratios(
        "the same, peak memory",
        vec![both(&|site| peak_mib(site, COMMAND))],
        " MiB",
        "2 or less",
    );
}

/// One run is real, and the others are copies of its rows.
pub fn labels() {
    let site = Site::with_plan(COUNTER).on_sqlite();
    timed(&site, "run plan.toml --input 1");
    site.sql(
        "WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
         INSERT INTO runs (seq, id, id_reversed, plan_name, created_at, changed_at, status, epoch, steps)
         SELECT n, printf('00000000-0000-7000-8000-%012d', n), n, plan_name, created_at, changed_at, status, epoch, steps
         FROM numbers, runs WHERE seq = 1;
         INSERT INTO run_data (run, plan, seed, input) SELECT seq, plan, seed, input FROM runs, run_data WHERE seq > 1 AND run = 1;
         INSERT INTO labels SELECT 'invoice', seq, seq FROM runs;
         INSERT INTO labels SELECT 'schedule', 'nightly', seq FROM runs",
    );
    for (label, flags) in [
        ("`list --label` among a million runs: one has it", "--label invoice=777"),
        ("the same, all have it", "--label schedule=nightly"),
        ("the same, with both labels", "--label schedule=nightly --label invoice=777"),
    ] {
        figure(label, usual_millis(&site, &format!("list {flags}")), " ms", "under 100 ms");
    }
}
