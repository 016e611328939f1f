//! `lane`.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::{Objection, PauseReport, Run, RunId, StopRequest, Verb};
use stepwell_sandbox::clock;

use super::bulk::each;
use super::{ListedEffect, Stepwell, Verdict};
use crate::store::{
    Commit, EffectFilter, Lane, LaneChange, LaneOrder, LanePause, Poller, RunFilter,
};

/// How far back a lane's writes count as recent.
const RECENT: Duration = Duration::from_secs(3600);

/// A lane, with its pauses, its limit and its traffic.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Lane")]
pub struct LaneReport {
    pub name: String,
    /// Whether it is paused for all runs.
    pub paused: bool,
    pub pauses: Vec<LanePause>,
    pub limit: Option<u32>,
    pub running: u32,
    pub waiting: u32,
    pub recent_writes: u32,
    pub last_write: Option<LastWrite>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct LastWrite {
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub summary: String,
}

/// A lane that has drained.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "DrainedLane")]
pub struct LaneStop {
    #[serde(flatten)]
    pub lane: LaneReport,
    pub pause: PauseReport,
    /// Those in doubt, which alone can still land.
    pub effects: Vec<ListedEffect>,
}

impl Stepwell {
    /// All lanes: those that are paused, limited or in use first, and otherwise by name.
    pub async fn lanes(&self) -> Result<Vec<LaneReport>> {
        let lanes = self.store.lanes(clock::now().earlier_by(RECENT)).await?;
        let mut lanes: Vec<_> =
            lanes.into_iter().map(|(name, lane)| LaneReport::new(name, lane)).collect();
        lanes.sort_by_key(|lane| {
            let is_idle =
                lane.limit.is_none() && lane.running + lane.waiting + lane.recent_writes == 0;
            (lane.pauses.is_empty(), is_idle)
        });
        Ok(lanes)
    }

    async fn lane(&self, name: &str) -> Result<LaneReport> {
        let known = self.lanes().await?.into_iter().find(|lane| lane.name == name);
        Ok(known.unwrap_or_else(|| LaneReport::new(name.to_owned(), Lane::default())))
    }

    /// Holds a lane, for one run or for all, and drains it within the request's budget.
    pub async fn pause_lane(
        &self,
        name: &str,
        run: Option<RunId>,
        request: StopRequest,
    ) -> Result<Verdict<LaneStop>> {
        let now = if request.is_urgent() { " --now" } else { "" };
        self.order(name, run, LaneChange::Pause(request), format!("pause {name}{now}")).await?;
        let (held_at, poller) = (clock::steady(), Poller::start());
        let request = request.renewed_if_late(held_at);
        let mut drained_at = None;
        loop {
            let mut runs =
                self.store.runs(RunFilter::RunningIn(name.to_owned()), usize::MAX).await?;
            runs.retain(|running| run.is_none_or(|id| id == running.id));
            let (mut attended, mut lost) = (Vec::new(), Vec::new());
            for run in runs {
                if self.store.has_live_owner(&run).await? { &mut attended } else { &mut lost }
                    .push(run);
            }
            let time_left = request.depose_at - clock::steady();
            if attended.is_empty() {
                let drained_at = *drained_at.get_or_insert_with(clock::steady);
                if lost.is_empty() {
                    let pause = PauseReport::new(&request, held_at, drained_at, clock::steady());
                    return self.lane_stop(name, run, pause).await.map(Ok);
                }
            } else if !time_left.is_zero() {
                attended.clear();
                tokio::time::sleep(poller.nap().min(time_left)).await;
            } else if !self.lane(name).await?.is_paused_for(run) {
                return Ok(Err(Objection::Forbidden(format!(
                    "the lane {name} was resumed before it had drained"
                ))));
            }
            self.clear_lane(attended, lost, request).await?;
        }
    }

    /// Deposes workers that have not answered, and records the rounds that dead ones have lost.
    async fn clear_lane(
        &self,
        unanswered: Vec<Run>,
        lost: Vec<Run>,
        request: StopRequest,
    ) -> Result<()> {
        each(unanswered, |run| async move { self.depose(&run, request).await }).await?;
        let record = |run: Run| async move {
            self.commit_by_deadline(
                Commit::decided_on(&run, self.release_in_place_of_worker(&run, None).await?),
                request,
            )
            .await
        };
        each(lost, record).await.map(drop)
    }

    async fn lane_stop(
        &self,
        name: &str,
        run: Option<RunId>,
        pause: PauseReport,
    ) -> Result<LaneStop> {
        let effects = self
            .doubts(EffectFilter { run, lane: Some(name.to_owned()), ..EffectFilter::default() })
            .await?;
        Ok(LaneStop { lane: self.lane(name).await?, pause, effects })
    }

    /// Lifts the pause of a lane that is for one run, or the one that is for all.
    pub async fn resume_lane(&self, name: &str, run: Option<RunId>) -> Result<LaneReport> {
        self.order(name, run, LaneChange::Resume, format!("resume {name}")).await?;
        self.lane(name).await
    }

    /// Limits a lane's rounds in flight, across all runs and workers.
    pub async fn limit_lane(&self, name: &str, limit: Option<u32>) -> Result<LaneReport> {
        let shown = limit.map_or("none".to_owned(), |limit| limit.to_string());
        self.order(name, None, LaneChange::Limit(limit), format!("limit {name} {shown}")).await?;
        self.lane(name).await
    }

    async fn order(
        &self,
        name: &str,
        run: Option<RunId>,
        change: LaneChange,
        details: String,
    ) -> Result<()> {
        self.store
            .order_lane(LaneOrder {
                lane: name.to_owned(),
                run,
                change,
                act: self.act(Verb::Lane, &details),
            })
            .await
    }
}

impl LaneReport {
    fn new(
        name: String,
        Lane { pauses, limit, running, waiting, recent_writes, last_write }: Lane,
    ) -> Self {
        let paused = pauses.iter().any(|pause| pause.run.is_none());
        let last_write = last_write.map(|(at, summary)| LastWrite { at, summary });
        Self { name, paused, pauses, limit, running, waiting, recent_writes, last_write }
    }

    /// Whether it is paused for all runs, or for this one.
    pub fn is_paused_for(&self, run: Option<RunId>) -> bool {
        self.paused || self.pauses.iter().any(|pause| pause.run.as_ref().map(|run| run.id) == run)
    }
}
