//! Reaching PostgreSQL, and losing it.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::postgres::{Cluster, program, sql};
use crate::support::{Job, Loss, Outcome, Relay, Server, Signal, Site, eventually};
use crate::{advised, call, column, post};

const ECHO: &str = "steps = [{ id = 'a', uses = 'std.echo' }]";
pub const PASSWORD: &str = "s3cret-w0rd";

pub fn list(site: &Site, url: &str) -> Outcome {
    site.spawn_with(&["list", "--store", url]).finish()
}

/// A site that is its own home folder, where libpq has its default files.
pub fn home() -> Site {
    let site = Site::with_plan(ECHO).on_sqlite();
    site.set_env("HOME", site.path(""));
    site
}

pub fn write_private(site: &Site, name: &str, content: impl AsRef<[u8]>) {
    site.write(name, content);
    set_mode(site, name, 0o600);
}

pub fn set_mode(site: &Site, name: &str, mode: u32) {
    std::fs::set_permissions(site.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

/// Asserts that libpq gets in with a URL, and that Stepwell does.
#[track_caller]
pub fn both_accept(site: &Site, url: &str) {
    psql(site, url).exits(0);
    site.spawn_with(&["worker", "--until-idle", "--store", url]).finish().exits(0);
}

/// Asserts that libpq does not get in with a URL, and that Stepwell says why it does not.
#[track_caller]
pub fn both_refuse(site: &Site, url: &str, why: &str) {
    psql(site, url).exits(2);
    list(site, url).exits(2).says(why);
}

fn psql(site: &Site, url: &str) -> Outcome {
    let arguments = ["--no-psqlrc", "--no-password", "--command", "SELECT", url];
    Job::spawn(site.program(&program("psql")).args(arguments)).finish()
}

/// Lets a client in, and claims to be PostgreSQL 9.6.
fn ancient_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url =
        format!("postgres://u:{PASSWORD}@{}/d?sslmode=disable", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        assert!(client.read(&mut [0; 512]).unwrap() > 0);
        client
            .write_all(b"R\0\0\0\x08\0\0\0\0S\0\0\0\x1aserver_version\09.6.24\0Z\0\0\0\x05I")
            .unwrap();
        client.read_to_end(&mut Vec::new())
    });
    url
}

#[test]
fn a_wrong_address_gets_its_cause_and_never_its_password() {
    let (site, url) = (Site::new(), Cluster::shared().database());
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server = &Cluster::shared().url;
    site.set_env("HOME", site.path(""));
    sql(&url, "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    for (url, cause) in [
        (url.replace(PASSWORD, &format!("not-{PASSWORD}")), "refuses the login"),
        (url.replace(&format!(":{PASSWORD}"), ""), "asks for a password"),
        (format!("{server}/missing"), "createdb"),
        (format!("postgres://u:{PASSWORD}@{closed}/d"), "that PostgreSQL is running"),
        (format!("postgres://{closed}/d?password={PASSWORD}"), "cannot be reached"),
        (ancient_server(), "`9.6.24`, and stepwell needs PostgreSQL 14"),
        (format!("{url}?sslmode=require"), "over TLS"),
        (format!("{url}?sslmode=sometimes"), "sslmode in the store's URL must be"),
        (format!("{url}?sslrootcert=missing.pem"), "cannot read sslrootcert"),
        (format!("{url}?password=a&{PASSWORD}"), "has a parameter that"),
        (format!("postgres://u:{PASSWORD}"), "is malformed"),
        (format!("postgres://u:a?{PASSWORD}@{closed}/d"), "%3F"),
        (format!("{url}?sslmod=require"), "did you mean `sslmode`?"),
        (format!("{url}?host=127.0.0.1,127.0.0.1&port=1,2,3"), "an item for each host"),
        (format!("postgres://u:a/{PASSWORD}@{closed}/d"), "%2F"),
        (format!("postgres://u:a@{PASSWORD}@{closed}/d"), "%40"),
        (format!("postgres:/u:{PASSWORD}@{closed}/d"), "lacks `//`"),
        (format!("postgres//u:{PASSWORD}@{closed}/d"), "does not start with"),
        (format!("mysql://u:{PASSWORD}@{closed}/d"), "no store of that kind"),
        (format!("host=127.0.0.1 password={PASSWORD}"), "named by keywords"),
    ] {
        let refused = list(&site, &url).exits(2).says(cause);
        assert!(!refused.all().contains(PASSWORD), "{}", refused.all());
    }
    site.stepwell(&format!("worker --store {server}/latin"))
        .exits(2)
        .says("its encoding is LATIN1");
    assert_eq!(std::fs::read_dir(site.path("")).unwrap().count(), 0);
}

#[test]
fn nothing_that_is_printed_has_the_password_and_pgpassword_supplies_it() {
    let site = Site::scripted(None, "approve = true");
    let url = Cluster::shared().database();
    site.stepwell(&format!("run plan.toml --name r --detach --input {{\"ops\":[]}} --store {url}"))
        .exits(0);
    let commands =
        ["worker --until-idle", "list", "doctor", "doctor --json", "show nothing", "show r"];
    let printed = commands.map(|command| site.stepwell(&format!("{command} --store {url}")));
    assert!(printed.iter().all(|outcome| !outcome.all().contains(PASSWORD)), "{printed:?}");

    site.set_env("PGPASSWORD", PASSWORD);
    site.follow(&advised(&printed[5])).exits(0);
    list(&site, &format!(" {}\r\n", url.replace("postgres:", "PostgreSQL:")))
        .exits(0)
        .says("queued");
}

#[test]
fn a_database_that_is_newer_or_another_programs_is_left_alone() {
    let url = Cluster::shared().database();
    let site = Site::with_plan(ECHO).on(&url);
    sql(&url, "CREATE SCHEMA stepwell; CREATE TABLE wells (depth int)");
    site.stepwell("list").exits(2).says("belongs to another program");
    sql(&url, "DROP TABLE wells");

    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("pause r").exits(0);
    let worker = site.spawn("worker");
    worker.await_note("ready");
    sql(&url, "UPDATE format SET number = 99; UPDATE runs SET status = 'queued', due_at = 0");
    site.stepwell("list").exits(2).says("format 99, from a newer stepwell");
    worker.await_note("a newer stepwell has changed its format");
    assert_eq!(sql(&url, "SELECT status FROM runs"), ["queued"]);
}

#[test]
fn workers_that_start_together_make_the_schema_once() {
    let site = Site::new().on(&Cluster::shared().database());
    for worker in [(); 8].map(|()| site.spawn("worker --until-idle")) {
        worker.finish().exits(0);
    }
}

#[test]
fn both_databases_have_the_same_columns_and_indexes() {
    let (site, url) = (Site::new().on_sqlite(), Cluster::shared().database());
    site.create_store();
    site.stepwell(&format!("worker --until-idle --store {url}")).exits(0);
    let in_folder = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                     WHERE t.type = 'table' AND t.name != 'sqlite_sequence'
                     UNION SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL ORDER BY 1";
    let database = site.database();
    let mut in_folder = database.prepare(in_folder).unwrap();
    let in_folder = in_folder.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let on_server = "SELECT table_name || '.' || column_name FROM information_schema.columns
                     WHERE table_schema = 'stepwell' AND table_name NOT IN ('format', 'workers', 'writers')
                     UNION SELECT indexname FROM pg_indexes WHERE schemaname = 'stepwell' AND indexname !~ 'key$'
                     ORDER BY 1";
    assert_eq!(in_folder.flatten().collect::<Vec<_>>(), sql(&url, on_server));
}

#[test]
fn a_commit_that_was_cut_is_looked_up_and_so_happens_once() {
    let (server, relay) = (Server::agreeable(), Relay::to(&Cluster::shared().database()));
    let site = Site::scripted(Some((&server, "")), "").on(&relay.url);
    site.create_store();
    // Each commit is lost once, and then its answer is.
    relay.cut_commits(&[Loss::Commit, Loss::Answer].repeat(11));
    site.run(json!({ "rounds": 3, "ops": [{ "log": "a line" }, post("{round}")] })).exits(0);
    assert_eq!(relay.cuts_left(), 0);

    let run = site.show();
    assert_eq!((&run["totals"]["rounds"], &run["totals"]["effects"]), (&json!(3), &json!(3)));
    assert_eq!(column(&run["history"], "action"), json!(["run"]));
    assert_eq!(site.stepwell("logs r").stdout.matches("a line").count(), 3);
    assert_eq!(server.bodies(), ["0", "1", "2"]);

    // A transaction that was given up may be held up in the network, and arrive after all.
    let late = "DO $$ BEGIN
        PERFORM enter(format.number, id, given_up, FALSE, 1000) FROM format, writers WHERE given_up > 0;
        ASSERT FALSE;
    EXCEPTION WHEN raise_exception THEN ASSERT SQLERRM LIKE '%given this transaction up';
    END $$";
    sql(&relay.url, late);
}

#[test]
fn a_worker_that_is_cut_off_starts_no_effect_and_goes_on_when_it_is_back() {
    for next in [post("second"), call("GET", "http://api.grant/", "")] {
        let ((server, latch), relay) =
            (Server::holding(0), Relay::to(&Cluster::shared().database()));
        let site = Site::scripted(Some((&server, "")), "").on(&relay.url);
        let run = site.start(json!({ "ops": [post("first"), next] }));
        server.await_requests(1);
        relay.set_severed(true);
        latch.open();
        run.await_note("; trying again");
        assert_eq!(server.count(), 1);
        relay.set_severed(false);
        run.finish().exits(0);
        assert_eq!(server.count(), 2);
    }
}

#[test]
fn a_worker_that_is_frozen_in_a_transaction_holds_nobody_up_for_long() {
    let url = Cluster::shared().database();
    let site = Site::with_plan("steps = [{ id = 'count', uses = 'probe.count', with = 999_999 }]")
        .on(&url);
    site.set_env("STEPWELL_HEARTBEAT_TIMEOUT", "1h");
    // Without a rule, each of its transactions would reach the server whole.
    site.stepwell("lane limit plan/count 2").exits(0);
    let run = site.start(json!({}));
    site.await_status("running");
    let holds_run = || {
        let waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
                       AND state = 'idle in transaction' AND backend_xid IS NOT NULL ";
        !sql(&url, waiting).is_empty()
    };
    let freeze_in_commit = || {
        eventually("it is frozen in a commit", || {
            run.signal(Signal::CONT);
            site.stepwell("show r").exits(0);
            run.freeze();
            holds_run()
        });
    };
    freeze_in_commit();
    eventually("the server has ended the transaction", || !holds_run());

    freeze_in_commit();
    let paused = site.stepwell("pause r --budget 1s --json").exits(0).json();
    run.signal(Signal::CONT);
    run.finish().exits(3);
    assert_eq!((&paused["status"], &site.show()["totals"]), (&json!("paused"), &paused["totals"]));
}
