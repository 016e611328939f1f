//! `stepwell effects`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use stepwell_engine::operator::{EffectFilter, Selection};
use stepwell_engine::os::clock;
use stepwell_rules::base::units;
use stepwell_rules::run::EffectStatus;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{out, render};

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
    /// Only those with this status, like in-doubt or held
    #[arg(long)]
    status: Option<EffectStatus>,
    /// With the headers and the body of each request
    #[arg(long)]
    bodies: bool,
    /// How many to list at most
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

impl EffectsArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let Self { run, plan, lane, since, writes, status, bodies, limit } = self;
        let stepwell = context.open_or_empty().await?;
        let run = stepwell.find_optional(run.as_deref()).await?;
        if let Some(lane) = &lane {
            stepwell.find_lane(lane, None, false).await?;
        }
        let slips = stepwell
            .unknown_names(Selection { plan: plan.clone(), ..Selection::default() })
            .await?;
        slips.iter().for_each(|slip| out::warning(slip));
        let since = since.map(|age| clock::now().earlier_by(age));
        let filter =
            EffectFilter { run, plan, lane, since, writes_only: writes, ..EffectFilter::default() };
        let mut effects = stepwell.effects_with(status, filter, limit.saturating_add(1)).await?;
        if bodies {
            stepwell.add_requests(&mut effects).await?;
        }
        context.print_latest(
            &effects,
            limit,
            if bodies { render::requests } else { render::effects },
        )
    }
}
