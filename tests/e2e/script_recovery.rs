//! Scripts under kills, pauses, drills and a new engine.

use serde_json::json;

use crate::scripts::TOOLS;
use crate::support::{Reply, Server, Site, eventually};

#[test]
fn a_script_that_is_killed_again_and_again_does_each_write_once() {
    let server = Server::agreeable();
    let source = "export async function main(_, { files, tools, sleep }) {
        const ids = [];
        for (let n = 0; n < 40; n++) {
          const id = crypto.randomUUID(), post = (part) => fetch('http://api.grant/', { method: 'POST', body: id + part });
          await Promise.all([post('a'), post('b'), tools.echo({ n }), sleep(20), files.append('dir', 'ids', id + '\\n')]);
          ids.push(id + '\\n');
        }
        return ids.join('');
    }";
    let site = Site::with_script(source, Some((&server, "repeat = 'keyed'")), TOOLS);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    let mut dice = fastrand::Rng::with_seed(1);
    while server.count() < 70 {
        let (worker, goal) = (site.spawn("worker"), server.count() + dice.usize(3..9));
        eventually("it gets on", || server.count() >= goal);
        worker.kill();
    }
    let _worker = site.spawn("worker");
    site.await_status("done");
    assert_eq!(site.show()["output"], site.read("files/ids"));
    assert_eq!(site.read("files/ids").lines().count(), 40);
    let mut sends: Vec<_> = server.bodies().into_iter().zip(server.keys()).collect();
    sends.sort();
    sends.dedup();
    assert_eq!(sends.len(), 80, "each body has gone under one key");
    site.stepwell("replay r").exits(0);
}

#[test]
fn a_spinning_script_is_paused_and_goes_on_from_its_checkpoint() {
    let source = "export async function main(_, { files, sleep }) {
        await files.append('dir', 'log', 'a'); await sleep(0); await files.append('dir', 'log', 'b'); for (;;);
    }";
    let site = Site::with_script(source, None, "fuel = 1_000_000_000_000_000");
    let job = site.start(json!({}));
    eventually("it spins", || site.read("files/log") == "ab");
    site.stepwell("pause r --now").exits(0);
    job.finish();
    site.stepwell("resume r --fuel 50000000").says("out-of-fuel");
    assert_eq!(site.read("files/log"), "ab");
}

#[test]
fn a_script_passes_its_drill() {
    let server = Server::start(|request| Reply::new(200, request.index));
    let source = "export async function main(_, { tools, sleep, signal }) {
        const post = (body) => fetch('http://api.grant/', { method: 'POST', body }).then((it) => it.text());
        const first = await Promise.race([post('a'), post(String(Math.random()))]);
        const go = await Promise.race([signal('go'), sleep(1e9)]);
        await Promise.all([tools.echo({ go }), sleep(1)]);
        return [first, await post(String(Date.now()))];
    }";
    let site = Site::with_script(source, Some((&server, "repeat = 'keyed'")), TOOLS);
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("signal r go 1").exits(0);
    site.stepwell("resume r").exits(0);
    site.stepwell("drill --from r").exits(0);
    assert_eq!(server.count(), 3);
}

#[test]
fn a_retry_sends_an_open_write_again_under_its_key() {
    let server =
        Server::start(|request| Reply::new(if request.index == 0 { 503 } else { 200 }, ""));
    let source = "export async function main(_, { sleep }) {
        await sleep(0);
        const { ok } = await fetch('http://api.grant/', { method: 'POST' });
        if (!ok) throw Object.assign(new Error('busy'), { retry: true });
    }";
    Site::with_script(source, Some((&server, "repeat = 'keyed'")), "").run(json!({})).exits(0);
    assert_eq!(server.keys(), vec![server.keys()[0].clone(); 2]);
}

#[test]
fn a_waiting_script_needs_only_its_store_and_has_a_small_checkpoint() {
    let source = "export async function main(_, { signal }) { const kept = { n: 1 }; return kept.n + await signal('go'); }";
    let site = Site::with_script(source, None, "").on_sqlite();
    site.stepwell("run plan.toml --name r --detach").exits(0);
    site.stepwell("worker --until-idle").exits(0);
    let stored = || -> u32 {
        site.database()
            .query_row("SELECT coalesce(sum(length(bytes)), 0) FROM deltas", [], |row| row.get(0))
            .unwrap()
    };
    assert!((1..64 << 10).contains(&stored()), "{}", stored());

    // With no cache, the engine too comes from the store.
    std::fs::remove_file(site.path("s.ts")).unwrap();
    site.set_env("STEPWELL_CACHE_DIR", site.path("new cache"));
    site.stepwell("signal r go 2").exits(0);
    assert_eq!(site.stepwell("resume r --json").exits(0).json()["output"], 3);
    assert_eq!(stored(), 0);
}
