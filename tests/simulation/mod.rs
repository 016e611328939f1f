//! A seeded hunt for a history that breaks a promise.
//!
//! Each history has a random plan (`scenario`), two competing workers that crash, freeze and lose
//! commits (`process`), a `target` that misbehaves, and operators who type at random and race each
//! other (`operator`). One in four also has a `client` of the gateway. The engine and its
//! `database` are real, and time is virtual, so a seed gives the same history every time.
//! The observer sees only what the target receives (`traffic`) and
//! what commands report (`reports`), and judges by both who is woken (`on_call`). `bug` lists the promises.
//!
//! `SEEDS=7` or `SEEDS=0..100000` plays those in place of the usual ones.

mod bug;
mod client;
mod observer;
mod on_call;
mod operator;
mod process;
mod reports;
#[path = "../../host/src/build/rust.rs"]
mod rust;
mod scenario;
mod target;
mod traffic;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use stepwell_rules::base::Digest;
use stepwell_rules::base::Timestamp;
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::plan::Catalogue;
use stepwell_rules::run::RunId;
use stepwell_sandbox::clock::{self, in_virtual_time};
use stepwell_sandbox::helper::Helper;
use tokio::task::JoinSet;

use self::bug::{BUGS, Bug, Promise};
use self::observer::Observer;
use self::operator::Operator;
use self::scenario::Scenario;
use crate::control::Stepwell;
use crate::store::simulated;
use crate::store::tests::server::Cluster;
use crate::{Loader, Location, Settings};

const START: Timestamp = Timestamp(1_800_000_000_000);

/// What all parts of one history share.
struct History {
    stepwell: Stepwell,
    scenario: Scenario,
    bug: Option<Bug>,
    dice: Mutex<fastrand::Rng>,
    /// Once this is off, nothing goes wrong any more, and every run must reach its end.
    is_stormy: AtomicBool,
    observer: Mutex<Observer>,
    /// The lock of the one file that steps append to.
    file: Arc<tokio::sync::Mutex<()>>,
}

impl History {
    fn dice(&self) -> MutexGuard<'_, fastrand::Rng> {
        self.dice.lock()
    }

    fn observer(&self) -> MutexGuard<'_, Observer> {
        self.observer.lock()
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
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

/// A sandbox with the plugins loaded. Histories that shared one at a time would wait for each other.
struct Player {
    loader: Loader,
    plugins: BTreeMap<String, Arc<Catalogue>>,
}

impl Player {
    fn new() -> Self {
        static ACTOR: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let project = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("../../tests/plugins/actor")
                .canonicalize()
                .unwrap();
            let cache = std::env::var_os("STEPWELL_CACHE_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(dirs::cache_dir()?.join("stepwell")));
            rust::build(&project, cache.as_deref(), HostCaps::DEFAULT.component).unwrap().0.to_vec()
        });
        // A test's executable cannot be a helper.
        let cache = Some(std::env::current_exe().unwrap().with_file_name("simulation-cache"));
        let loader =
            Loader::new(Settings { concurrency: 4, cache, ..Settings::new(Helper::at("")) });
        let sandbox = loader.sandbox().unwrap();
        let load = async {
            let tools = client::tools().to_bytes();
            sandbox.load(Digest::of(&tools), async { Ok(tools) }).await.unwrap();
            let script =
                sandbox.load_trusted_script("actor.ts", include_str!("actor.ts")).await.unwrap();
            [("actor", sandbox.load_trusted(&ACTOR).await.unwrap()), ("script", script)]
        };
        let plugins = in_virtual_time(START, load).unwrap();
        let plugins = plugins.map(|(name, plugin)| (name.to_owned(), plugin.catalogue.clone()));
        Self { loader, plugins: plugins.into() }
    }

    /// Gives the observer, with its trace and its complaints.
    fn play(&self, seed: u64, bug: Option<Bug>, database: Option<Location>) -> Observer {
        let history = async {
            let mut dice = fastrand::Rng::with_seed(seed);
            let scenario = Scenario::roll(&mut dice, &self.plugins, bug);
            let store =
                simulated::open(database, self.loader.settings(), bug.map_or(&[], Bug::in_sql))
                    .unwrap();
            let mut stepwell = Stepwell::on(store, self.loader.clone()).acting_as("operator");
            let drawn = AtomicU64::new(0);
            stepwell.draw = Arc::new(move || {
                let random = Digest::of(format!("{seed} {}", drawn.fetch_add(1, Relaxed)));
                Ok((RunId::drawn(clock::now(), random), random))
            });
            scenario.set_up(&stepwell, bug).await.unwrap();
            let (observer, is_stormy, file) =
                (Observer::new(&scenario).into(), true.into(), Arc::default());
            let history = Arc::new(History {
                stepwell,
                scenario,
                bug,
                dice: dice.into(),
                is_stormy,
                observer,
                file,
            });

            let mut workers: JoinSet<_> = ["A", "B"]
                .map(|name| process::supervise(history.clone(), name))
                .into_iter()
                .collect();
            let client = async {
                if seed % 4 == 2 {
                    client::Client::new(history.clone()).work().await
                } else {
                    Ok(())
                }
            };
            if let Err(error) =
                futures_util::future::try_join(Operator(history.clone()).work(), client).await
            {
                history.observer().complain(Promise::Progress, format!("{error:#}"));
            }
            while let Some(ended) = workers.try_join_next() {
                history
                    .observer()
                    .complain(Promise::Progress, format!("a worker has ended: {ended:?}"));
            }
            std::mem::take(&mut *history.observer())
        };
        in_virtual_time(START, history).unwrap()
    }
}

fn seeds_or(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return usual };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is N or FROM..TO");
    text.split_once("..")
        .map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

#[track_caller]
fn assert_sound(seed: u64, observer: &Observer) {
    if let Some((promise, complaint)) = observer.complaints.first() {
        panic!(
            "{}\n\nSEEDS={seed} breaks the promise {promise:?}: {complaint}",
            observer.trace.join("\n")
        );
    }
}

#[test]
fn no_history_breaks_a_promise() {
    let (seeds, tally) = (seeds_or(0..100), Mutex::new(BTreeMap::<&str, u64>::new()));
    let next = AtomicU64::new(seeds.start);
    let hunt = || {
        let player = Player::new();
        while let seed = next.fetch_add(1, Relaxed)
            && seeds.contains(&seed)
        {
            let observer = player.play(seed, None, None);
            if !observer.complaints.is_empty() {
                next.store(seeds.end, Relaxed);
            }
            assert_sound(seed, &observer);
            observer
                .tally
                .iter()
                .for_each(|(what, times)| *tally.lock().entry(what).or_default() += times);
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(hunt)));
    println!("{:#?}", tally.into_inner());
}

/// Long hunts have found these, each by a race that is rare.
#[test]
fn the_histories_that_once_broke_a_promise_keep_it() {
    let player = Player::new();
    for seed in [
        7565, 11_973, 16_510, 19_400, 20_650, 22_291, 28_051, 33_807, 100_824, 120_299, 138_802,
        407_984, 624_823, 640_611, 667_290, 814_113,
    ] {
        assert_sound(seed, &player.play(seed, None, None));
    }
}

#[test]
fn a_seed_gives_the_same_history_every_time_and_on_both_databases() {
    let player = Player::new();
    for seed in seeds_or(0..8) {
        let postgres = (seed % 2 == 0)
            .then(|| Location::parse(Cluster::shared().database().as_ref(), &|_| None).unwrap());
        let (first, second) = (player.play(seed, None, None), player.play(seed, None, postgres));
        assert_sound(seed, &second);
        let same = first.trace.iter().zip(&second.trace).take_while(|(a, b)| a == b).count();
        assert_eq!(
            first.trace.get(same),
            second.trace.get(same),
            "SEEDS={seed}, after:\n{}",
            first.trace[..same].join("\n")
        );
    }
}

#[test]
fn each_promise_catches_the_bug_that_breaks_it() {
    let player = Player::new();
    for &(bug, promise, from) in BUGS {
        let is_caught = |&seed: &u64| {
            player
                .play(seed, Some(bug), None)
                .complaints
                .iter()
                .any(|(broken, _)| *broken == promise)
        };
        let seed = (from..from + 300).find(is_caught);
        println!("{bug:?} from {seed:?}");
        assert!(seed.is_some(), "{bug:?} is never caught breaking {promise:?}");
    }
}
