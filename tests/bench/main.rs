//! Speed and memory of the real binary, each beside its baseline or target: `cargo bench`.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../support/mod.rs"]
mod support;

mod agents;
mod durability;
mod evidence;
mod fleet;
mod gateway;
mod growth;
mod latency;
mod measure;
mod peers;
mod postgres;
mod recurring;
mod sandbox;
mod scripts;
mod serve;

/// Each rate is the median of this many samples, taken in turn with its baseline.
const SAMPLES: usize = 5;
const PAUSES: usize = 30;
const COUNTER: &str = "steps = [{ id = 'count', uses = 'probe.count', with = '${input}' }]";

const GROUPS: &[(&str, fn())] = &[
    ("rounds", durability::rounds),
    ("write", durability::http_write),
    ("peers", peers::chain_and_fleet),
    ("compute", sandbox::compute),
    ("resume", growth::resume),
    ("tenfold", growth::tenfold),
    ("each", recurring::each),
    ("labels", recurring::labels),
    ("soak", growth::soak),
    ("start", latency::warm_start),
    ("pause", latency::pause_under_load),
    ("crowd", latency::crowded_pause),
    ("pause-all", fleet::pause_all),
    ("idle", fleet::idle_runs),
    ("python", sandbox::python),
    ("script", scripts::against_rust),
    ("heap", scripts::heaps),
    ("sleepers", scripts::waiting),
    ("drill", evidence::drill),
    ("replay", evidence::replay),
    ("fan-out", agents::fan_out),
    ("agent", agents::long_agent),
    ("gateway", gateway::writes),
    ("postgres", postgres::throughput),
    ("limits", postgres::shared_limits),
    ("reach", postgres::pause_reach),
    ("takeover", postgres::takeover),
    ("page", serve::first_page),
    ("stream", serve::event_stream),
    ("signals", serve::signals),
];

/// Arguments select groups of figures by name, as in `cargo bench -- rounds pause`.
fn main() {
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
    for name in &chosen {
        assert!(names.contains(&name.as_str()), "there is no group `{name}` among {names:?}");
    }
    measure::heading();
    for (name, measure) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            measure();
        }
    }
}

/// A plan of steps that do nothing, each after the one before.
fn chain_of(steps: usize) -> String {
    let step = |number| format!("{{ id = 's{number}', uses = 'probe.count', with = 1 }},\n");
    format!("steps = [{}]", (0..steps).map(step).collect::<String>())
}
