//! A seeded hunt for a history that breaks a promise.
//!
//! Each history has a random plan (`scenario`), two competing workers that crash, freeze and lose
//! commits (`process`), a target that misbehaves (`target`) and an `operator` who types at random.
//! The engine and its store are real, and time is virtual. The `observer` sees only what the target
//! receives and what commands report.
//!
//! It runs for a minute, from seed 0. `SEEDS=7` or `SEEDS=0..100000` runs those instead.

mod observer;
mod operator;
mod process;
#[path = "../../host/src/build/rust.rs"]
mod rust;
mod scenario;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use stepwell_rules::base::Timestamp;
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::plan::Catalogue;
use stepwell_sandbox::clock::in_virtual_time;
use stepwell_sandbox::helper::Helper;
use tokio::task::JoinSet;

use self::observer::Observer;
use self::operator::Operator;
use self::scenario::Scenario;
use crate::control::Stepwell;
use crate::{Loader, Settings};

const START: Timestamp = Timestamp(1_800_000_000_000);
/// A history takes a fraction of a second.
const PATIENCE: Duration = Duration::from_secs(120);

/// What all parts of one history share.
struct History {
    stepwell: Stepwell,

    scenario: Scenario,
    dice: Mutex<fastrand::Rng>,
    /// Once this is off, nothing goes wrong any more, and every run must reach its end.
    is_stormy: AtomicBool,
    observer: Mutex<Observer>,
}

impl History {
    fn dice(&self) -> MutexGuard<'_, fastrand::Rng> {
        self.dice.lock()
    }

    fn observer(&self) -> MutexGuard<'_, Observer> {
        self.observer.lock()
    }

    /// Whether a mishap happens that has this chance in a thousand.
    fn strikes(&self, chance: u32) -> bool {
        self.is_stormy.load(Relaxed) && self.dice().u32(..1000) < chance
    }

    /// Up to `most_ms`, and more often little than much.
    fn some_time(&self, most_ms: u64) -> Duration {
        let halvings = self.dice().u32(..8);
        Duration::from_millis(self.dice().u64(..=most_ms) >> halvings)
    }
}

/// Gives the observer, with its trace and its complaints.
fn play(seed: u64, loader: &Loader, catalogue: &Arc<Catalogue>) -> Observer {
    let history = async {
        let mut dice = fastrand::Rng::with_seed(seed);
        let scenario = Scenario::roll(&mut dice, catalogue);
        let stepwell = Stepwell::scratch(loader.clone()).unwrap().acting_as("operator");
        scenario.create_runs(&stepwell).await;
        let observer = Observer::new(&scenario).into();
        let history = Arc::new(History {
            stepwell,

            scenario,
            dice: dice.into(),
            is_stormy: true.into(),
            observer,
        });

        let mut workers: JoinSet<_> =
            ["A", "B"].map(|name| process::supervise(history.clone(), name)).into_iter().collect();
        if let Err(error) = Operator(history.clone()).work().await {
            history.observer().complain(format!("{error:#}"));
        }
        while let Some(ended) = workers.try_join_next() {
            history.observer().complain(format!("a worker has ended: {ended:?}"));
        }
        std::mem::take(&mut *history.observer())
    };
    in_virtual_time(START, history).unwrap()
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is N or FROM..TO");
    Some(
        text.split_once("..").map_or_else(
            || number(&text)..number(&text) + 1,
            |(from, to)| number(from)..number(to),
        ),
    )
}

#[test]
fn no_history_breaks_a_promise() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/plugins/actor")
        .canonicalize()
        .unwrap();
    let cache = std::env::var_os("STEPWELL_CACHE_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("stepwell")));
    let (actor, _) = rust::build(&project, cache.as_deref(), HostCaps::DEFAULT.component).unwrap();
    // A test's executable cannot be a helper.
    let loader = Loader::new(Settings { concurrency: 1, ..Settings::new(Helper::at("")) });
    let sandbox = loader.sandbox().unwrap();
    let catalogue =
        in_virtual_time(START, sandbox.load_trusted(&actor)).unwrap().unwrap().catalogue.clone();

    let (seeds, since) = (chosen_seeds(), Instant::now());
    let is_wanted = |seed| {
        seeds
            .as_ref()
            .map_or(since.elapsed() < Duration::from_secs(60), |seeds| seeds.contains(&seed))
    };
    let mut unplayed =
        (seeds.as_ref().map_or(0, |seeds| seeds.start)..).take_while(|&seed| is_wanted(seed));
    let (done, played) = mpsc::channel();
    let (mut playing, mut tally) = (BTreeSet::new(), BTreeMap::<&str, u64>::new());
    loop {
        let idle_cores = std::thread::available_parallelism().unwrap().get() - playing.len();
        for seed in unplayed.by_ref().take(idle_cores) {
            let (done, loader, catalogue) = (done.clone(), loader.clone(), catalogue.clone());
            let thread = std::thread::Builder::new().name(format!("SEEDS={seed}"));
            thread.spawn(move || done.send((seed, play(seed, &loader, &catalogue))).ok()).unwrap();
            playing.insert(seed);
        }
        let Some(oldest) = playing.first() else { break };
        let (seed, mut observer) = played
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|_| panic!("SEEDS={oldest} panics or never ends"));
        playing.remove(&seed);
        if let Some(complaint) = observer.complaints.first() {
            panic!("{}\n\nSEEDS={seed} breaks a promise: {complaint}", observer.trace.join("\n"));
        }
        observer.count("histories");
        observer.tally.iter().for_each(|(what, times)| *tally.entry(what).or_default() += times);
    }
    println!("{tally:#?}");
}
