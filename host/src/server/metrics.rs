//! Prometheus metrics. Counters and histograms are of this process's commits, and gauges are of
//! the whole store, read at each scrape.

use anyhow::Result;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{Committed, EffectFilter, LaneReport};
use stepwell_engine::os::clock;
use stepwell_rules::base::text;
use stepwell_rules::run::{PauseReport, Status};

/// How many lanes, and how many plans, have series of their own.
const NAMED: usize = 100;
const LAYERS: [&str; 4] = ["signal", "drain", "checkpoint", "total"];

/// Series that one label tells apart.
type By<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    rounds: Counter,
    fuel: Counter,
    effects: Counter,
    commit_seconds: Histogram,
    pause_seconds: By<Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let metrics = Self {
            rounds: Counter::default(),
            fuel: Counter::default(),
            effects: Counter::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            pause_seconds: By::new_with_constructor(|| {
                Histogram::new([0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0])
            }),
        };
        // A series that appears only with its first pause would hide that one from `increase`.
        for layer in LAYERS {
            metrics.pause_layer(layer);
        }
        metrics
    }

    fn pause_layer(&self, layer: &str) -> Histogram {
        self.pause_seconds.get_or_create_owned(&[("layer", layer.to_owned())])
    }

    pub fn observe(&self, &Committed { took, spent, pause }: &Committed) {
        self.commit_seconds.observe(took.as_secs_f64());
        self.rounds.inc_by(spent.rounds);
        self.fuel.inc_by(spent.fuel);
        self.effects.inc_by(spent.effects);
        pause.into_iter().for_each(|pause| self.observe_pause(pause));
    }

    fn observe_pause(&self, pause: PauseReport) {
        let millis = [pause.signal_ms, pause.drain_ms, pause.checkpoint_ms, pause.total_ms];
        for (layer, millis) in LAYERS.into_iter().zip(millis) {
            self.pause_layer(layer).observe(millis as f64 / 1000.0);
        }
    }

    pub async fn render(&self, stepwell: &Stepwell) -> Result<String> {
        let mut registry = Registry::with_prefix("stepwell");
        registry.register("rounds", "Rounds that have ended", self.rounds.clone());
        registry.register("fuel", "Fuel that steps have burnt", self.fuel.clone());
        registry.register("effects", "Effects that were recorded", self.effects.clone());
        registry.register("commit_seconds", "Time to commit", self.commit_seconds.clone());
        registry.register("pause_seconds", "Time to pause or cancel", self.pause_seconds.clone());
        add_runs(&mut registry, stepwell).await?;
        add_lanes(&mut registry, &stepwell.lanes().await?);
        add_drills(&mut registry, stepwell).await?;
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

async fn add_runs(registry: &mut Registry, stepwell: &Stepwell) -> Result<()> {
    let statuses = Status::UNFINISHED.into_iter().chain([Status::Done, Status::Cancelled]);
    let counts = statuses.map(|status| (status, 0)).chain(stepwell.census().await?);
    let runs = gauges("status", counts.map(|(status, count)| (status.as_str(), count)));
    registry.register("runs", "Runs in the store", runs);
    let doubts = stepwell.doubts(EffectFilter::default()).await?.len();
    registry.register(
        "effects_in_doubt",
        "Effects that may or may not have happened",
        ConstGauge::new(doubts),
    );
    Ok(())
}

/// Lanes come with those in use first. All past the cap are added up under the empty name.
fn add_lanes(registry: &mut Registry, lanes: &[LaneReport]) {
    let by_lane = |value: fn(&LaneReport) -> u32| {
        let names = lanes.iter().take(NAMED).map(|lane| &*lane.name).chain(std::iter::repeat(""));
        gauges("lane", names.zip(lanes.iter().map(|lane| value(lane).into())))
    };
    registry.register("lane_running", "Rounds in flight", by_lane(|lane| lane.running));
    registry.register("lane_waiting", "Steps that a lane holds", by_lane(|lane| lane.waiting));
    registry.register(
        "lane_paused",
        "1 if paused for all runs",
        by_lane(|lane| lane.paused.into()),
    );
}

/// If there are too many plans, those whose drills are oldest matter most.
async fn add_drills(registry: &mut Registry, stepwell: &Stepwell) -> Result<()> {
    let (plans, now) = (stepwell.drills().await?, clock::now());
    let mut drills: Vec<_> = plans
        .iter()
        .filter_map(|(plan, drill)| Some((drill.as_ref()?.at, plan.as_str())))
        .collect();
    drills.sort();
    let ages = drills.iter().take(NAMED).map(|&(at, plan)| (plan, (now - at).as_secs()));
    registry.register("drill_age_seconds", "Time since the last drill", gauges("plan", ages));
    let undrilled = ConstGauge::new(plans.len() - drills.len());
    registry.register("plans_never_drilled", "Plans that have runs but no drill", undrilled);
    Ok(())
}

/// A gauge for each name, with the sum of its values.
fn gauges<'a>(label: &'static str, values: impl Iterator<Item = (&'a str, u64)>) -> By<Gauge> {
    let family = By::<Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, text::escape(name).into_owned())]).inc_by(value as i64);
    }
    family
}
