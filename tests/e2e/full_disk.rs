//! A store on a small disk of its own, which is a tmpfs in a private mount namespace.

use serde_json::json;

use crate::support::{Job, Outcome, Reply, Server, Site};
use crate::{assert_stopped, post};

struct SmallDisk {
    site: Site,
    holder: Job,
}

impl SmallDisk {
    /// `None` where the system lets no user make a namespace.
    fn under(site: Site, mib: u32) -> Option<Self> {
        if site.follow("unshare --map-root-user --mount true").code != Some(0) {
            eprintln!("skipped, because `unshare --map-root-user --mount` is not allowed here");
            return None;
        }
        let holder = site.shell(&format!(
            "mkdir disk; exec unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size={mib}m disk disk && echo mounted >&2 && exec sleep 600'"
        ));
        holder.await_note("mounted");
        let site = site.on_sqlite();
        site.set_env("STEPWELL_STORE", site.path("disk/store"));
        Some(Self { site, holder })
    }

    #[track_caller]
    fn run(&self, command: &str) -> Outcome {
        let holder = self.holder.pid();
        self.site.follow(&format!(
            "nsenter -t {holder} --user --mount --preserve-credentials --wd {command}"
        ))
    }
}

#[test]
fn a_store_that_has_filled_its_disk_is_listed_stopped_and_pruned() {
    let site = Site::with_plan("steps = [{ id = 'a', uses = 'std.echo', with = '${input}' }]");
    site.write("inputs", format!("{}\n", json!("x".repeat(20_000))).repeat(40));
    let Some(disk) = SmallDisk::under(site, 24) else { return };
    disk.run("stepwell run plan.toml --name r --detach").exits(0);
    let mut batches = (0..100).map(|_| disk.run("stepwell run plan.toml --inputs inputs"));
    batches.find(|batch| batch.code != Some(0)).unwrap().exits(2).says("full");
    disk.run("cp /dev/zero disk/other").exits(1);

    disk.run("stepwell list --status done").exits(0).says("done");
    disk.run("stepwell pause r").exits(0);
    let pruned = disk.run("stepwell prune --older-than 0s --json").exits(0).json();
    assert!(pruned["freed_bytes"].as_u64().unwrap() > 8 << 20, "{pruned}");
    disk.run("stepwell resume --all").exits(0);
    disk.run("stepwell doctor").exits(0);
}

#[test]
fn an_answer_that_the_disk_has_no_room_for_blocks_its_run_by_name() {
    let server = Server::start(|request| {
        Reply::new(200, if request.method == "GET" { "x".repeat(6 << 20) } else { String::new() })
    });
    let site = Site::scripted(Some((&server, "")), "");
    let ops = json!([post("once"), { "http": ["GET", "http://api.grant/", ""] }]);
    site.write("input", json!({ "ops": ops }).to_string());
    let Some(disk) = SmallDisk::under(site, 80) else { return };
    disk.run("stepwell run plan.toml --name r --input @input --detach").exits(0);
    disk.run("sh -c 'cp /dev/zero disk/other; truncate --size -4M disk/other'").exits(0);

    disk.run("stepwell worker --until-idle").exits(2).says("full");
    let blocked = disk.run("stepwell show r --json").exits(0).says("full").json();
    assert_stopped(&blocked, "blocked", "shortage");
    disk.run("rm disk/other").exits(0);
    disk.run("stepwell resume r").exits(0);
    assert_eq!(server.bodies(), ["once", "", ""]);
}
