//! A power loss keeps what was synced, and may drop the rest. The order of the system calls shows
//! what would survive one at any moment, and a store that has been through many shows that it is enough.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use serde_json::json;

use crate::support::{Server, Site, repo};
use crate::{post, text};

const TRACED: &str =
    "write,writev,pwrite64,sendto,sendmsg,fsync,fdatasync,renameat,renameat2,unlinkat,execve";

#[test]
fn an_intent_is_synced_before_its_effect_and_a_file_before_its_outcome() {
    let server = Server::agreeable();
    let command = "[[steps]]\nid = 'sh'\nuses = 'std.command'\nwith.grant = 'sh'\ngrants = ['sh']\n[grants.sh]\ncommand = ['/bin/true']";
    let site = Site::scripted(Some((&server, "")), command).on_sqlite();
    let ops = json!([post("a"), { "append": ["log", "a"] }, { "write": ["deep/f", "a"] }, post("b"), { "remove": "log" }]);
    site.write("input.json", json!({ "ops": ops }).to_string());
    // With `-z`, each call is on one line, in the order in which they return.
    site.follow(&format!("strace -f -z -yy -s 4200 -e trace={TRACED} -o trace stepwell run plan.toml --input @input.json")).exits(0);

    let (mut unsynced, mut has_intent, mut effects) = (BTreeSet::new(), false, Vec::new());
    let trace = site.read("trace");
    for line in trace.lines() {
        let Some((call, arguments)) = line.split_once('(') else { continue };
        let call = call.rsplit(' ').next().unwrap();
        let file = arguments
            .split_once('<')
            .and_then(|(_, rest)| rest.split_once('>'))
            .map_or("", |(file, _)| file);
        let (is_log, is_granted) = (file.ends_with(".db-wal"), file.contains("/files"));
        let is_effect = match call {
            "fsync" | "fdatasync" => {
                unsynced.remove(file);
                continue;
            }
            "execve" => arguments.starts_with("\"/bin/true"),
            _ => file.starts_with("TCP") || (is_granted && !file.contains("/.stepwell-")),
        };
        let is_report = arguments.starts_with("1<") && arguments.contains("stdout");
        if is_effect || is_report {
            assert_eq!(unsynced, BTreeSet::new(), "at {line}");
            assert!(std::mem::take(&mut has_intent) || is_report, "no intent precedes {line}");
            effects.push(if is_report { "report" } else { call.trim_end_matches(['v', '2']) });
        }
        if is_log {
            assert!(unsynced.iter().all(|other| *other == file), "{unsynced:?} at {line}");
            has_intent |= arguments.contains("started");
        }
        unsynced.extend((is_log || is_granted).then_some(file));
    }
    assert_eq!(effects, ["write", "write", "renameat", "write", "unlinkat", "execve", "report"]);
}

const FILES: [&str; 2] = ["stepwell.db", "stepwell.db-wal"];
const ROUNDS: u32 = 600;

/// A site whose commands lose power.
struct Machine {
    site: Site,
    dice: Rng,
    /// Whether its disk has what it says it has synced.
    is_honest: bool,
    cuts: u32,
}

impl Machine {
    fn new(server: &Server, is_honest: bool) -> Self {
        let site = Site::scripted(Some((server, "")), "").on_sqlite();
        let built = Command::new("rustc")
            .args(["--edition=2024", "--crate-type=cdylib", "--crate-name=power_cut", "-O", "-o"])
            .args([site.path("power-cut.so"), repo("tests/power-cut/lib.rs")])
            .status();
        assert!(built.unwrap().success());
        site.write("input", json!({ "rounds": ROUNDS, "ops": [post("{round}")] }).to_string());
        site.stepwell("run plan.toml --name r --detach --input @input").exits(0);
        Self { site, dice: Rng::with_seed(11), is_honest, cuts: 0 }
    }

    /// The power goes at one of the command's syncs, or else just after its end.
    fn lose_power_in(&mut self, command: &str) {
        let read = |path: String| fs::read(self.site.path(&path)).unwrap_or_default();
        for name in FILES {
            self.site.write(&format!("disk/{name}"), read(format!("store/{name}")));
        }
        // The database itself is synced only when the WAL is folded into it.
        let cut = match self.dice.u8(..12) {
            0 => "stepwell.db 1".to_owned(),
            _ => format!("stepwell.db-wal {}", self.dice.u32(1..40)),
        };
        let disk = if self.is_honest { "disk" } else { "." };
        let power = format!("LD_PRELOAD=./power-cut.so POWER_DISK={disk} POWER_CUT='{cut}'");
        let outcome = self.site.shell(&format!("{power} exec stepwell {command}")).finish();
        assert!(matches!(outcome.code, None | Some(0 | 5)), "{}", outcome.all());
        self.cuts += u32::from(outcome.code.is_none());

        // Of what was not synced, either nothing has reached the disk, or some of its blocks have.
        let is_torn = self.is_honest && self.dice.bool();
        for name in FILES {
            let (mut left, written) = (read(format!("disk/{name}")), read(format!("store/{name}")));
            let blocks = written.chunks(4096).zip((0..).step_by(4096));
            for (block, at) in blocks.filter(|_| is_torn && self.dice.bool()) {
                left.resize(left.len().max(at + block.len()), 0);
                left[at..][..block.len()].copy_from_slice(block);
            }
            self.site.write(&format!("store/{name}"), left);
        }
        fs::remove_file(self.site.path("store/stepwell.db-shm")).ok();
    }
}

#[test]
fn a_run_that_loses_power_again_and_again_sends_each_write_once() {
    let server = Server::agreeable();
    let mut machine = Machine::new(&server, true);
    while let run = machine.site.show()
        && run["status"] != "done"
    {
        let doubt = run["effects"].as_array().unwrap().iter().find(|it| it["status"] == "in-doubt");
        machine.lose_power_in(&match doubt.map(|doubt| text(&doubt["key"])) {
            Some(key) if server.keys().iter().any(|sent| sent == key) => {
                format!("resolve r {key} --done")
            }
            Some(key) => format!("resolve r {key} --resend"),
            None => "resume r".to_owned(),
        });
    }
    println!("{} cuts", machine.cuts);
    assert!(machine.cuts >= 10);
    assert_eq!(server.bodies(), Vec::from_iter((0..ROUNDS).map(|round| round.to_string())));
    machine.site.stepwell("doctor").exits(0);
    machine.site.stepwell("replay r").exits(0);
}

#[test]
fn a_disk_that_ignores_syncs_would_have_writes_sent_twice() {
    let server = Server::agreeable();
    let mut machine = Machine::new(&server, false);
    while server.bodies().iter().filter(|body| *body == "0").count() < 2 {
        assert!(machine.cuts < 10);
        machine.lose_power_in("resume r");
    }
}
