//! `stepwell pause` and `stepwell cancel`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use stepwell_engine::operator::stop_request;
use stepwell_rules::base::units;
use stepwell_rules::run::{Goal, StopRequest};

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::select::Target;

#[derive(Args)]
pub struct StopArgs {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    urgency: Urgency,
    #[command(flatten)]
    why: Why,
}

// The flags of every command that drains.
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
        stop_request(goal, self.budget, self.now)
    }
}

impl StopArgs {
    pub async fn execute(self, context: &Context, goal: Goal) -> Result<Exit> {
        let request = self.urgency.request(goal);
        let stepwell = context.open_to_act(&self.why).await?;

        let Some(run) = &self.target.run else {
            let selection = self.target.selectors.selection(&stepwell).await?;
            let stopped = stepwell.stop_selected(selection, request).await?;
            return context.print_selection(&stepwell, stopped).await.map(|()| Exit::Ok);
        };
        let id = stepwell.find(run).await?;
        let verdict = stepwell.stop(id, request).await?;
        context.print_verdict(&stepwell, id, verdict).await
    }
}
