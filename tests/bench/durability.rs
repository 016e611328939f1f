//! What a round and a write cost, beside the commits that they cannot do without.

use std::time::Instant;

use rusqlite::Connection;
use serde_json::json;

use crate::measure::{ratios, timed};
use crate::support::{Server, Site};
use crate::{COUNTER, SAMPLES};

const WRITES: u32 = 2000;

pub fn rounds() {
    for (label, rounds, flags, target) in [
        ("one run of 5,000 rounds", 5000, "--input 5000", "0.7 or more"),
        (
            "2,000 runs of 10 rounds, 64 at once",
            20_000,
            "--inputs fleet --concurrency 64",
            "5 or more",
        ),
    ] {
        let sample = |_| {
            let site = Site::with_plan(COUNTER);
            site.write("fleet", "10\n".repeat(2000));
            timed(&site, "run plan.toml --input 1");
            let took = timed(&site, &format!("run plan.toml {flags}"));
            let database = Bare::open(&site);
            (f64::from(rounds) / took.as_secs_f64(), 1.0 / seconds_each(5000, || database.commit()))
        };
        ratios(label, (0..SAMPLES).map(sample).collect(), "/s", target);
    }
}

/// The baseline has the same client library, and the same server.
pub fn http_write() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let sample = |_| {
        let server = Server::agreeable();
        let site = Site::scripted(Some((&server, "")), "");
        let post = json!({ "http-ok": ["POST", "http://api.grant/", "a small body"] });
        timed(&site, r#"run plan.toml --input {"ops":[]}"#);
        site.write("input", json!({ "ops": [{ "repeat": [WRITES, post] }] }).to_string());
        let ours = timed(&site, "run plan.toml --input @input").as_secs_f64() / f64::from(WRITES);
        assert_eq!(server.count(), WRITES as usize);

        let database = Bare::open(&site);
        let send =
            async || client.post(&server.url).body("a small body").send().await?.bytes().await;
        let bare = seconds_each(WRITES, || {
            database.commit();
            runtime.block_on(send()).unwrap();
            database.commit();
        });
        (ours * 1e6, bare * 1e6)
    };
    let samples = (0..SAMPLES).map(sample).collect();
    ratios("an HTTP write, against it bare and two commits", samples, " µs", "1.3 or less");
}

fn seconds_each(times: u32, work: impl Fn()) -> f64 {
    let since = Instant::now();
    (0..times).for_each(|_| work());
    since.elapsed().as_secs_f64() / f64::from(times)
}

/// SQLite in WAL mode with `synchronous=FULL`, on the site's disk.
struct Bare(Connection);

impl Bare {
    fn open(site: &Site) -> Self {
        let database = Connection::open(site.path("bare.db")).unwrap();
        let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                     CREATE TABLE rows (id INTEGER PRIMARY KEY, value TEXT)";
        database.execute_batch(setup).unwrap();
        Self(database)
    }

    fn commit(&self) {
        let insert = self.0.prepare_cached("INSERT INTO rows (value) VALUES ('a small state')");
        insert.unwrap().execute([]).unwrap();
    }
}
