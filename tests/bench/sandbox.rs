//! Plugins that are large, and plugins that compute.

use std::fs;
use std::time::Instant;

use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

use crate::SAMPLES;
use crate::measure::{comparison, millis, ratios, timed, usual_millis};
use crate::support::{Server, Site, plugin, repo};

/// The example's one step, which sends a request.
pub fn python() {
    let (site, server) = (Site::new(), Server::agreeable());
    fs::copy(plugin("plugins/python"), site.path("python.wasm")).unwrap();
    fs::copy(repo("plugins/python/event.toml"), site.path("plan.toml")).unwrap();
    site.set_env("STEPWELL_CACHE_DIR", site.path("cache"));
    let run = format!(r#"run plan.toml --var api={} --input {{"text":""}}"#, server.url);
    let first = millis(timed(&site, &run));
    comparison(
        "a warm Python run, against its first",
        usual_millis(&site, &run),
        first,
        " ms",
        "0.05 or less",
    );
}

/// SHA-256 in a loop. The baseline calls the same component in a wasmtime with default settings.
pub fn compute() {
    const HASHES: u32 = 4_000_000;
    let site = Site::with_plan(&format!(
        "steps = [{{ id = 'hash', uses = 'hasher.hash', with.times = {HASHES}, fuel = 1_000_000_000_000 }}]"
    ));
    let digest = site.stepwell("run plan.toml").exits(0).json();
    let engine = Engine::default();
    let component = Component::from_file(&engine, site.path("hasher.wasm")).unwrap();
    let sample = |_| {
        let ours = timed(&site, "run plan.toml");
        let (since, mut store) = (Instant::now(), Store::new(&engine, ()));
        let instance = Linker::new(&engine).instantiate(&mut store, &component).unwrap();
        let hash = instance.get_typed_func::<(u32,), (u8,)>(&mut store, "hash").unwrap();
        assert_eq!(digest, hash.call(&mut store, (HASHES,)).unwrap().0);
        (millis(ours), millis(since.elapsed()))
    };
    let samples = (0..SAMPLES).map(sample).collect();
    ratios("a step that computes, against no fuel", samples, " ms", "1.25 or less");
}
