//! Lanes, `once`, meters and rates lock their own rows in PostgreSQL, and never the whole store.

use serde_json::json;

use crate::support::postgres::{Cluster, sql};
use crate::support::{Reply, Server, Site, eventually};

const RUNS: usize = 40;

#[test]
fn four_workers_keep_all_limits_and_never_ask_to_be_the_only_writer() {
    let server = Server::start(|_| Reply::new(200, r#"{"used":1}"#));
    let url = Cluster::shared().database();
    let site = Site::with_plan(&format!(
        "[grants.api]
         http = '{}'
         methods = ['POST']
         rate = '25/100ms'
         meter = {{ field = 'used', per-run = 100, per-day = 1000 }}
         [[steps]]
         id = 'post'
         each = '${{input}}'
         once = '${{item}}'
         once-for = '1h'
         uses = 'std.http'
         with = {{ url = 'http://api.grant/', json = '${{item}}' }}
         grants = ['api']",
        server.url
    ))
    .on(&url);
    site.stepwell("lane limit plan/post 500").exits(0);
    let input = |run: usize| format!("{}\n", json!([3 * run, 3 * run + 1, 3 * run + 2]));
    site.write("inputs", (0..RUNS).map(input).collect::<String>());
    site.stepwell("run plan.toml --inputs inputs --detach --name n").exits(0);
    // A sequence also counts the transactions that are rolled back.
    sql(
        &url,
        "CREATE SEQUENCE times_alone;
         ALTER FUNCTION enter RENAME TO really_enter;
         CREATE FUNCTION enter(bigint, bigint, bigint, boolean, bigint) RETURNS void LANGUAGE sql
         AS 'SELECT nextval(''times_alone'') WHERE $4; SELECT really_enter($1, $2, $3, $4, $5)'",
    );

    for worker in [(); 4].map(|()| site.spawn("worker --concurrency 8 --until-idle")) {
        worker.finish().exits(0);
    }
    let mut sent: Vec<usize> = server.bodies().iter().map(|body| body.parse().unwrap()).collect();
    sent.sort_unstable();
    assert_eq!(sent, Vec::from_iter(0..3 * RUNS));
    assert_eq!(sql(&url, "SELECT used FROM day_meters"), [(3 * RUNS).to_string()]);
    assert_eq!(sql(&url, "SELECT DISTINCT used FROM run_meters"), ["3"]);
    assert_eq!(sql(&url, "SELECT count(*) FROM reservations"), ["0"]);
    assert_eq!(sql(&url, "SELECT count(result) FROM taken_keys"), [(3 * RUNS).to_string()]);
    assert_eq!(sql(&url, "SELECT is_called FROM times_alone"), ["f"]);
}

#[test]
fn workers_that_race_for_the_same_values_and_one_seat_send_each_once() {
    let server = Server::agreeable();
    let site = Site::with_plan(&format!(
        "grants.api = {{ http = '{}', methods = ['POST'] }}
         [[steps]]
         id = 'post'
         each = '${{input}}'
         once = '${{item}}'
         uses = 'std.http'
         with = {{ url = 'http://api.grant/', json = '${{item}}' }}
         grants = ['api']",
        server.url
    ))
    .on(&Cluster::shared().database());
    site.stepwell("lane limit plan/post 1").exits(0);
    let input = |run: usize| format!("{}\n", json!([run / 2, run / 2 + 1, run / 2 + 2]));
    site.write("inputs", (0..RUNS).map(input).collect::<String>());
    site.stepwell("run plan.toml --inputs inputs --detach").exits(0);

    let _workers = [(); 4].map(|()| site.spawn("worker --concurrency 4"));
    let done =
        || site.stepwell("list --status done --limit 100 --json").json().as_array().unwrap().len();
    eventually("all runs are done", || done() == RUNS);
    let mut sent: Vec<usize> = server.bodies().iter().map(|body| body.parse().unwrap()).collect();
    sent.sort_unstable();
    assert_eq!(sent, Vec::from_iter(0..RUNS / 2 + 2));
}
