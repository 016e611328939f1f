//! A power loss keeps what was synced, and may drop the rest. So the order of the system calls
//! shows what would survive one at any moment.

use std::collections::BTreeSet;

use serde_json::json;

use crate::post;
use crate::support::{Server, Site};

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
