//! PostgreSQL behind a real PgBouncer.

use serde_json::json;

use crate::post;
use crate::postgres::{home, list};
use crate::support::postgres::{Cluster, sql};
use crate::support::{Server, Site};

/// A new database's URL, through a pooler of its own.
fn pooled(pooler: &str) -> String {
    let cluster = Cluster::shared();
    cluster.database().replace(&cluster.url, &cluster.order(&format!("pool {pooler}")))
}

#[test]
fn a_run_is_paused_and_resumed_through_a_pooler_in_session_mode() {
    let (server, url) = (Server::agreeable(), pooled("session"));
    let site = Site::scripted(Some((&server, "")), "").on(&url);
    let run = site.start(json!({ "rounds": 2, "signals": ["go"], "ops": [post("{round}")] }));
    site.await_status("waiting");
    site.stepwell("pause r").exits(0);
    run.finish().exits(3);
    site.stepwell("signal r go").exits(0);
    site.stepwell("resume r").exits(0);
    assert_eq!(server.bodies(), ["0", "1"]);
    list(&site, &format!("{url}?password=wrong")).exits(2).says("authentication failed");
}

#[test]
fn a_pooler_that_shares_sessions_is_refused_by_name_and_left_as_it_was() {
    for pooler in ["transaction", "transaction server_round_robin=1", "statement"] {
        let url = pooled(pooler);
        let crowd = || sql(&url, "SELECT pg_sleep(0.1)");
        std::thread::scope(|scope| drop([scope.spawn(crowd), scope.spawn(crowd)]));
        home()
            .stepwell(&format!("run plan.toml --store {url}"))
            .exits(2)
            .says("pool_mode = session");
        let traces = "SELECT name FROM pg_prepared_statements UNION SELECT tablename FROM pg_tables
                      WHERE schemaname = 'stepwell' UNION SELECT current_setting('enable_seqscan')";
        assert_eq!(sql(&url, traces), ["on"]);
    }
}
