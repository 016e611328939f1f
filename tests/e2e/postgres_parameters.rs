//! libpq's URLs, variables and files. Where Stepwell is to do as libpq does, `psql` is tried too.

use crate::postgres::{PASSWORD, both_accept, both_refuse, home, list, set_mode, write_private};
use crate::support::postgres::{Cluster, host_of, sql};

/// A new database's URL, port and name.
fn database() -> (String, String, String) {
    let url = Cluster::shared().database();
    let port = host_of(&url).split(':').nth(1).unwrap().to_owned();
    let name = url.rsplit('/').next().unwrap().to_owned();
    (url, port, name)
}

#[test]
fn the_forms_of_a_url_in_libpqs_manual_work() {
    let (site, (url, port, name)) = (home(), database());
    let folder = sql(&url, "SHOW unix_socket_directories").remove(0);
    let login = format!("tester:{PASSWORD}");
    for rest in [
        format!("/{name}?host=127.0.0.1&port={port}&user=tester&password={PASSWORD}"),
        format!("{login}@:{port}/{name}?host={folder}&sslmode=verify-full"),
        format!("{login}@{}:{port}/{name}", folder.replace('/', "%2F")),
        format!("{login}@:{port}?hostaddr=127.0.0.1&dbname={name}&application_name=me@here"),
        format!("{login}@127.0.0.1:{port}/{name}?options=-c%20synchronous_commit%3Doff"),
        format!("{login}@127.0.0.1:{port}/{name}?target_session_attrs=primary&connect_timeout=0"),
        format!(
            "{login}@127.0.0.1:{port}/{name}?keepalives=1&keepalives_idle=30&keepalives_count=3\
             &tcp_user_timeout=9000&client_encoding=utf8&gssencmode=disable&sslcompression=0"
        ),
    ] {
        both_accept(&site, &format!("postgresql://{rest}"));
    }
    both_refuse(&site, &format!("{url}?ssl=true"), "offers no TLS");
}

#[test]
fn the_url_goes_before_the_service_file_and_that_before_the_environment() {
    let (site, (url, port, name)) = (home(), database());
    for (variable, value) in [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "tester"),
        ("PGPASSWORD", PASSWORD),
        ("PGDATABASE", &name),
        ("PGAPPNAME", "mine"),
        ("PGOPTIONS", "-c work_mem=77kB"),
        ("PGTZ", "UTC+7"),
    ] {
        site.set_env(variable, value);
    }
    both_accept(&site, "postgresql://");
    let settings = "current_setting('application_name') || ' ' || current_setting('work_mem')
                    || ' ' || current_setting('timezone')";
    sql(&url, &format!("ALTER TABLE runs ADD settings text DEFAULT {settings}"));
    site.stepwell("run plan.toml --store postgresql://").exits(0);
    assert_eq!(sql(&url, "SELECT settings FROM runs"), ["mine 77kB UTC+7"]);

    site.set_env("PGDATABASE", "missing");
    both_refuse(&site, "postgresql://", "has no database");
    site.write(
        ".pg_service.conf",
        format!("[a]\ndbname=other\n\n[b]\n# ours\ndbname={name}\n[c]\nport\n"),
    );
    both_accept(&site, "postgresql://?service=b");
    both_refuse(&site, "postgresql://?service=c", "line 8");
    both_refuse(&site, "postgresql://?service=d", "no service `d`");
    site.set_env("PGSERVICE", "a");
    both_refuse(&site, "postgresql://", "\"other\"");
    both_accept(&site, &format!("postgresql:///{name}"));
}

#[test]
fn a_variable_that_asks_for_more_than_there_is_keeps_stepwell_out() {
    let (url, ..) = database();
    for (variable, value, why) in [
        ("PGSSLMODE", "verify-full", "offers no TLS"),
        ("PGSSLMODE", "verify", "PGSSLMODE must be"),
        ("PGREQUIRESSL", "1", "offers no TLS"),
        ("PGSSLROOTCERT", "missing.pem", "cannot read PGSSLROOTCERT"),
        ("PGSSLCERT", "missing.pem", "cannot read PGSSLCERT"),
        ("PGSSLCRL", "plan.toml", "PGSSLCRL needs"),
        ("PGCHANNELBINDING", "require", "channel binding"),
        ("PGCONNECT_TIMEOUT", "soon", "PGCONNECT_TIMEOUT must be"),
        ("PGGSSENCMODE", "require", "PGGSSENCMODE must be disable or prefer"),
        ("PGTARGETSESSIONATTRS", "standby", "PGTARGETSESSIONATTRS must be"),
        ("PGREQUIREPEER", "postgres", "does not support PGREQUIREPEER"),
        ("PGREQUIREAUTH", "scram-sha-256", "does not support PGREQUIREAUTH"),
        ("PGSSLCRLDIR", "lists", "does not support PGSSLCRLDIR"),
    ] {
        let site = home();
        site.set_env(variable, value);
        list(&site, &url).exits(2).says(why);
    }
}

#[test]
fn the_password_file_is_read_if_it_is_private() {
    let (site, (url, port, name)) = (home(), database());
    let url = url.replace(&format!(":{PASSWORD}"), "");
    both_refuse(&site, &url, "asks for a password");
    let lines = format!(
        "*:*:other:*:wrong\n127.0.0.1:{port}:{name}:tester:{PASSWORD}\n*:*:*:tester:wrong\n"
    );
    write_private(&site, ".pgpass", &lines);
    both_accept(&site, &url);
    both_refuse(&site, &format!("{url}?user=other"), "has no line for 127.0.0.1");
    both_refuse(&site, &format!("{url}?password=wrong"), "refuses the login");
    set_mode(&site, ".pgpass", 0o644);
    both_refuse(&site, &url, "chmod 600");

    site.set_env("PGPASSFILE", "passwords");
    both_refuse(&site, &url, "cannot read the password file passwords");
    write_private(&site, "passwords", &lines);
    both_accept(&site, &url);
}
