//! `stepwell resume`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::CONCURRENCY;
use crate::base::units;
use crate::cli::context::Why;
use crate::cli::foreground::Foreground;
use crate::cli::select::Target;
use crate::cli::{Context, Exit};
use crate::control::{Control, Forbidden};
use crate::plan::Budget;
use crate::run::{Overrides, Status};
use crate::sandbox::Sandbox;
use crate::store::Selection;

#[derive(Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    target: Target,
    /// Leave the run for a worker
    #[arg(long)]
    detach: bool,
    /// The fuel of every round from now on
    #[arg(long, value_name = "N", value_parser = |text: &str| units::count(text).and_then(positive))]
    fuel: Option<u64>,
    /// The memory of every round from now on, like 1GiB
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| units::size(text).and_then(positive))]
    memory: Option<u64>,
    /// The timeout of every round from now on, like 10m
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| units::duration(text).and_then(positive))]
    timeout: Option<Duration>,
    /// A new total for the run's rounds, effects or fuel, like rounds=5000
    #[arg(long, value_name = "KEY=N", value_parser = Budget::parse_bound)]
    run_budget: Vec<Budget>,
    #[command(flatten)]
    why: Why,
}

fn positive<T: Default + PartialEq>(amount: T) -> Result<T, String> {
    if amount == T::default() { Err("it must be more than zero".to_owned()) } else { Ok(amount) }
}

impl ResumeArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let Self { fuel, memory, timeout, .. } = self;
        let budget =
            self.run_budget.iter().fold(Budget::default(), |earlier, later| later.or(earlier));
        let overrides = Overrides { fuel, memory, timeout, budget };
        let control = context.open_to_act(&self.why).await?;
        let Some(run) = &self.target.run else {
            return resume_selected(
                context,
                &control,
                self.target.selectors.into(),
                overrides,
                self.detach,
            )
            .await;
        };
        let id = control.find(run).await?;

        if self.detach {
            let verdict = control.resume(id, overrides, None).await?;
            let verdict = match control.summary(id).await? {
                run if run.status == Status::Cancelled => {
                    Err(Forbidden(format!("run {} is cancelled, which is final", run.handle)))
                }
                _ => verdict.map(drop),
            };
            return context.print_verdict(&control, id, verdict).await;
        }
        let foreground = Foreground::start(&control, Arc::new(Sandbox::new(1)?), 1).await?;
        match control.resume(id, overrides, Some(foreground.id())).await? {
            Ok(run) => foreground.one(context, run).await,
            Err(forbidden) => context.print_verdict(&control, id, Err(forbidden)).await,
        }
    }
}

async fn resume_selected(
    context: &Context,
    control: &Control,
    selection: Selection,
    overrides: Overrides,
    detach: bool,
) -> Result<Exit> {
    let foreground = match detach {
        true => None,
        false => Some(
            Foreground::start(control, Arc::new(Sandbox::new(CONCURRENCY)?), CONCURRENCY.into())
                .await?,
        ),
    };
    let runs = control
        .resume_selected(selection, overrides, foreground.as_ref().map(Foreground::id))
        .await?;
    let ids = runs.iter().map(|run| run.id).collect();
    let exit = match foreground {
        Some(foreground) => foreground.many(context, runs, |_| Ok(())).await?,
        None => Exit::Ok,
    };
    context.print_selection(control, ids).await.map(|()| exit)
}
