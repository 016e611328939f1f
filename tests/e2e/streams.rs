//! Readers of stdout and stderr who stall or leave.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;

use serde_json::json;

use crate::draining::{calling_over_mcp, two_writes};
use crate::support::{Server, Signal, Site, eventually};

/// Makes the site's file `pipe` a pipe that is full of line ends, and gives its reading end.
fn full_pipe(site: &Site) -> File {
    site.follow("mkfifo pipe").exits(0);
    let reader = File::options().read(true).write(true).open(site.path("pipe")).unwrap();
    let mut options = File::options();
    let mut writer =
        options.write(true).custom_flags(libc::O_NONBLOCK).open(site.path("pipe")).unwrap();
    while writer.write(&[b'\n'; 4096]).is_ok() {}
    reader
}

fn lines_of(pipe: File) -> impl Iterator<Item = String> {
    BufReader::new(pipe).lines().map(Result::unwrap).filter(|line| !line.is_empty())
}

fn await_runs(site: &Site, status: &str, count: usize) {
    eventually(&format!("{count} runs are {status}"), || {
        let listed = site.stepwell(&format!("list --status {status} --limit 1000 --json"));
        listed.code == Some(0) && listed.json().as_array().unwrap().len() == count
    });
}

#[test]
fn a_worker_whose_log_nobody_reads_works_and_ends_on_sigterm() {
    for command in ["worker", "serve --listen 127.0.0.1:0"] {
        let server = Server::agreeable();
        let site = two_writes(&server);
        let _pipe = full_pipe(&site);
        site.stepwell("run plan.toml --detach").exits(0);
        let worker = site.shell(&format!("exec stepwell {command} >pipe 2>pipe"));
        await_runs(&site, "done", 1);
        worker.signal(Signal::TERM);
        worker.finish().exits(0);
    }
}

#[test]
fn a_log_that_is_read_again_says_how_many_lines_it_has_lost() {
    const RUNS: usize = 150;
    let site = Site::scripted(None, "");
    let input = json!({ "ops": [{ "fail": "\u{202E}".repeat(1500) }] });
    site.write("inputs", format!("{input}\n").repeat(RUNS));
    site.stepwell("run plan.toml --inputs inputs --detach").exits(0);
    let pipe = full_pipe(&site);
    let _worker = site.shell("exec stepwell worker --json 2>pipe");
    await_runs(&site, "failed", RUNS);

    let mut log = lines_of(pipe).map(|line| line.parse::<serde_json::Value>().unwrap());
    let notice = log.find(|line| line["level"] == "WARN" && line["run"].is_null()).unwrap();
    let (count, rest) = crate::text(&notice["message"]).split_once(' ').unwrap();
    assert!((1..2 * RUNS).contains(&count.parse().unwrap()), "{notice}");
    assert!(rest.starts_with("lines were dropped"), "{notice}");
}

#[test]
fn a_run_ends_whatever_becomes_of_its_stderr_and_of_a_reader_who_leaves() {
    let server = Server::agreeable();
    let site = two_writes(&server);
    let _pipe = full_pipe(&site);
    for stderr in ["pipe", "/dev/full"].into_iter().filter(|file| site.path(file).exists()) {
        let run = site.follow(&format!("stepwell run plan.toml 2>{stderr}"));
        assert_eq!(run.exits(0).json()["status"], 200);
    }
    site.write("inputs", "1\n2\n3\n");
    site.follow("{ stepwell run plan.toml --inputs inputs 2>&1; echo $? >code; } | true");
    assert_eq!(site.read("code"), "0\n");
}

#[test]
fn a_batch_keeps_its_results_for_a_slow_reader_until_it_is_told_to_end() {
    for is_told in [false, true] {
        let server = Server::agreeable();
        let site = two_writes(&server);
        let pipe = full_pipe(&site);
        site.write("inputs", "1\n2\n3\n");
        let batch = site.shell("exec stepwell run plan.toml --inputs inputs --name b >pipe");
        await_runs(&site, "done", 3);
        if is_told {
            batch.signal(Signal::TERM);
            batch.finish().exits(2).says("nobody is reading it");
        } else {
            let results = lines_of(pipe).take(3).zip(["b-1", "b-2", "b-3"]);
            results.for_each(|(line, name)| assert!(line.contains(name), "{line}"));
            batch.finish().exits(0);
        }
    }
}

#[test]
fn an_mcp_server_whose_client_reads_nothing_works_and_ends_on_sigterm() {
    let server = Server::agreeable();
    let site = two_writes(&server);
    let _pipe = full_pipe(&site);
    let mcp = calling_over_mcp(&site, ">pipe 2>pipe");
    await_runs(&site, "done", 1);
    mcp.signal(Signal::TERM);
    mcp.finish().exits(2);
}

#[test]
fn an_mcp_server_drains_once_its_client_has_closed_stdout() {
    let (server, latch) = Server::holding(0);
    let site = two_writes(&server);
    let pipe = full_pipe(&site);
    let mcp = calling_over_mcp(&site, ">pipe");
    server.await_requests(1);
    drop(pipe);
    mcp.await_note("draining");
    latch.open();
    mcp.finish().exits(0);
    assert_eq!(site.stepwell("effects --json").json()[0]["status"], "done");
}
