//! `stepwell pause` and `stepwell cancel`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::base::{Timestamp, units};
use crate::cli::context::Why;
use crate::cli::select::Target;
use crate::cli::{Context, Exit};
use crate::run::{Goal, StopRequest};

#[derive(Args)]
pub struct StopArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    urgency: Urgency,
    #[command(flatten)]
    why: Why,
}

/// The flags of every command that drains.
#[derive(Args)]
pub struct Urgency {
    /// Cut rounds in flight at once, and not at two thirds of the budget
    #[arg(long)]
    now: bool,
    /// The longest that this may take; effects still in flight then are in doubt [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    budget: Option<Duration>,
}

impl Urgency {
    /// A request whose budget starts now.
    pub fn request(&self, goal: Goal) -> StopRequest {
        StopRequest::new(
            goal,
            Timestamp::steady(),
            self.budget.unwrap_or(StopRequest::DEFAULT_BUDGET),
            self.now,
        )
    }
}

impl StopArgs {
    pub async fn execute(self, context: &Context, goal: Goal) -> Result<Exit> {
        let request = self.urgency.request(goal);
        let control = context.open_to_act(&self.why).await?;
        let action = request.command();
        let Some(run) = &self.target.run else {
            let selection = self.target.selectors.selection(&control).await?;
            let stopped = control.stop_selected(selection, request, &action).await?;
            return context.print_selection(&control, stopped).await.map(|()| Exit::Ok);
        };
        let id = control.find(run).await?;
        let verdict = control.stop(id, request, &action).await?;
        context.print_verdict(&control, id, verdict).await
    }
}
