//! Tool calls, and long conversations.

use std::fs;

use serde_json::json;

use crate::SAMPLES;
use crate::measure::{comparison, median, millis, timed};
use crate::support::model::{agent_site, completion, take_notes};
use crate::support::{Reply, Server, Site};

pub fn fan_out() {
    let site = Site::with_plan(
        "tools.echo.uses = 'std.echo'
         steps = [{ id = 'main', uses = 'probe.call', with = '${input}', tools = ['echo'] }]",
    );
    let [many, few] = [1000, 100].map(|calls| {
        let calls: Vec<_> =
            (0..calls).map(|number| json!(["echo", { "number": number }])).collect();
        site.write("input", json!({ "rounds": [calls] }).to_string());
        median((0..SAMPLES).map(|_| millis(timed(&site, "run plan.toml --input @input"))).collect())
    });
    comparison("a fan-out of 1,000 calls against 100", many, few, " ms", "12 or less");
}

/// A store starts out with the plugin in it, which could hide a growth that is more than linear.
pub fn long_agent() {
    let [long, short, none] = [1000, 100, 1].map(store_mib);
    comparison("the store after 1,000 turns against 100", long, short, " MiB", "12 or less");
    comparison("the same, less its size after one", long - none, short - none, " MiB", "");
}

fn store_mib(turns: usize) -> f64 {
    let model = Server::start(move |request| match request.index + 1 < turns {
        true => take_notes(request.index, usize::MAX),
        false => completion("Done.", &[]),
    });
    let api = Server::start(|_| Reply::new(200, "word ".repeat(200)));
    let site = agent_site(&model, &api).on_sqlite();
    timed(&site, &format!("run plan.toml --var turns={turns}"));
    site.database().pragma_update(None, "wal_checkpoint", "TRUNCATE").unwrap();
    fs::metadata(site.path("store/stepwell.db")).unwrap().len() as f64 / f64::from(1 << 20)
}
