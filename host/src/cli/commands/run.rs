//! `stepwell run`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, value_parser};

use super::CONCURRENCY;
use super::check::PlanArgs;
use crate::base::Json;
use crate::cli::context::Why;
use crate::cli::foreground::{Foreground, print_line};
use crate::cli::{Context, Exit, inputs, out, render};
use crate::control::{Control, LoadedPlan, Order, Started};
use crate::run::WorkerId;
use crate::sandbox::Sandbox;

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    plan: PlanArgs,
    /// Start one run for each line of JSON in this file
    #[arg(long, value_name = "FILE.jsonl", conflicts_with = "input")]
    inputs: Option<PathBuf>,
    /// How many runs of --inputs execute at once
    #[arg(long, value_name = "N", default_value_t = CONCURRENCY, value_parser = value_parser!(u16).range(1..))]
    concurrency: u16,
    /// A unique name; the same command again attaches to that run. With --inputs, NAME-LINE
    #[arg(long, value_parser = inputs::parse_name)]
    name: Option<String>,
    /// Leave the run for a worker, and print its id
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    why: Why,
}

impl RunArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let sandbox = Arc::new(Sandbox::new(self.concurrency)?);
        let (plan, input) = self.plan.load(&sandbox).await?;
        let orders = match &self.inputs {
            Some(path) => inputs::read_batch(path, self.name.as_deref(), &plan.checked)?,
            None => {
                let input = input.unwrap_or_else(Json::empty_object);
                plan.checked.admit(&input)?;
                vec![Order { name: self.name, input }]
            }
        };

        let control = context.open_or_create(Some(&self.why)).await?;
        if !self.detach {
            let foreground = Foreground::start(&control, sandbox, self.concurrency.into()).await?;
            let runs = start(&control, &plan, &orders, Some(foreground.id())).await?;
            drop((plan, orders));
            return match (&self.inputs, &runs[..]) {
                (None, &[run]) => foreground.one(context, run).await,
                _ => foreground.many(context, runs, |run| print_line(context, run)).await,
            };
        }
        for run in start(&control, &plan, &orders, None).await? {
            if self.inputs.is_some() {
                print_line(context, &control.summary(run.id).await?)?;
                continue;
            }
            let report = control.report(run.id, false).await?;
            out::note(render::standing(&report, &context.shell()));
            if context.json { out::json(&report) } else { out::result(run.id) }?;
        }
        Ok(Exit::Ok)
    }
}

async fn start(
    control: &Control,
    plan: &LoadedPlan,
    orders: &[Order],
    owner: Option<&WorkerId>,
) -> Result<Vec<Started>> {
    let runs = control.start(plan, orders, owner).await?;
    if let found @ 1.. = runs.iter().filter(|run| !run.is_new).count() {
        let found = render::count(found as u64, "existing run");
        out::note(format_args!(
            "attaching to {found} by name; a run keeps the plan, plugins and vars that it began with"
        ));
    }
    Ok(runs)
}
