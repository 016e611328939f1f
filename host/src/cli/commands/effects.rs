//! `stepwell effects`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::base::{Timestamp, units};
use crate::cli::{Context, Exit, out, render};
use crate::store::{EffectFilter, Selection};

#[derive(Args)]
pub struct EffectsArgs {
    /// Only those of this run
    #[arg(long)]
    run: Option<String>,
    /// Only those of the plan with this name
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Only those of this lane, like PLAN/STEP
    #[arg(long, value_name = "NAME")]
    lane: Option<String>,
    /// Only those sent or answered within this time, like 2h
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    since: Option<Duration>,
    /// Only writes
    #[arg(long)]
    writes: bool,
    /// How many to list at most
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

impl EffectsArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let Self { run, plan, lane, since, writes, limit } = self;
        let control = context.open_or_empty().await?;
        let run = control.find_optional(run.as_deref()).await?;
        if let Some(lane) = &lane {
            control.find_lane(lane, None, false).await?;
        }
        let slips =
            control.unknown_names(Selection { plan: plan.clone(), ..Selection::default() }).await?;
        slips.iter().for_each(|slip| out::warning(slip));
        let since = since.map(|age| Timestamp::now().earlier_by(age));
        let filter =
            EffectFilter { run, plan, lane, since, writes_only: writes, ..EffectFilter::default() };
        let effects = control.effects(filter, limit.saturating_add(1)).await?;
        context.print_latest(&effects, limit, render::effects)
    }
}
