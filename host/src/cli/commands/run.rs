//! `stepwell run`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, value_parser};
use stepwell_engine::operator::Admitted;
use stepwell_engine::{LoadedPlan, Settings, Started, Stepwell};
use stepwell_rules::base::Json;
use stepwell_rules::run::WorkerId;

use super::check::PlanArgs;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::foreground::{Foreground, print_line};
use crate::cli::{batch, inputs, out, render};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    plan: PlanArgs,
    /// Start one run for each line of JSON, item of a JSON array, or row of a CSV file with a header
    #[arg(long, value_name = "FILE", conflicts_with = "input")]
    inputs: Option<PathBuf>,
    /// How many runs of --inputs execute at once
    #[arg(long, value_name = "N", default_value_t = Settings::CONCURRENCY, value_parser = value_parser!(u16).range(1..))]
    pub concurrency: u16,
    /// A unique name; the same command again attaches to that run. With --inputs, NAME-N
    #[arg(long, value_parser = inputs::parse_name)]
    name: Option<String>,
    /// Leave the run for a worker, and print its id
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    why: Why,
}

#[derive(Args)]
pub struct LabelArgs {
    /// Give the run a label to find it by, besides those of the plan
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = inputs::parse_label)]
    labels: Vec<(String, String)>,
}

impl LabelArgs {
    pub fn add_to(&self, run: Admitted) -> Result<Admitted> {
        Ok(run.labelled(&self.labels)?)
    }
}

impl RunArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let (plan, input) = self.plan.load(context).await?;
        let admitted = match &self.inputs {
            Some(path) => batch::read(path, self.name.as_deref(), &plan, context.caps())?,
            None => vec![plan.admit(input.unwrap_or_else(Json::empty_object), self.name)?],
        };

        let admitted: Vec<_> =
            admitted.into_iter().map(|run| self.labels.add_to(run)).collect::<Result<_>>()?;
        let stepwell = context.open_or_create(Some(&self.why)).await?;
        if !self.detach {
            let foreground = Foreground::start(&stepwell).await?;
            let runs = start(&stepwell, &plan, &admitted, Some(foreground.id())).await?;
            drop((plan, admitted));
            return match (&self.inputs, &runs[..]) {
                (None, &[run]) => foreground.one(context, run).await,
                _ => foreground.many(context, runs, |run| print_line(context, run)).await,
            };
        }
        for run in start(&stepwell, &plan, &admitted, None).await? {
            match self.inputs {
                Some(_) => print_line(context, &stepwell.summary(run.id).await?)?,
                None => context.print_detached(&stepwell, run.id).await?,
            }
        }
        Ok(Exit::Ok)
    }
}

async fn start(
    stepwell: &Stepwell,
    plan: &LoadedPlan,
    admitted: &[Admitted],
    owner: Option<&WorkerId>,
) -> Result<Vec<Started>> {
    let runs = stepwell.start_all(plan, admitted, owner).await?;
    if let found @ 1.. = runs.iter().filter(|run| !run.is_new).count() {
        let found = render::count(found as u64, "existing run");
        out::note(format_args!(
            "attaching to {found} by name; a run keeps the plan, plugins and vars that it began with"
        ));
    }
    Ok(runs)
}
