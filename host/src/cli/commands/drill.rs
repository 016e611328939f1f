//! `stepwell drill`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args, value_parser};
use stepwell_engine::Stepwell;
use stepwell_engine::drill::Drill;
use stepwell_rules::base::{Json, text, units};
use stepwell_rules::run::{RunId, Status, StopRequest};

use super::check::GivenArgs;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::foreground::Foreground;
use crate::cli::progress::Progress;
use crate::cli::{inputs, out, render, signals};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true).args(["plan", "from"]))]
pub struct DrillArgs {
    /// The plan's TOML file, for --live
    plan: Option<PathBuf>,
    /// Drill the recording of this run; nothing outside is touched
    #[arg(long, value_name = "RUN", conflicts_with_all = ["live", "input", "vars", "name"])]
    from: Option<String>,
    /// First perform the plan once FOR REAL, pausing and resuming between all rounds
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    given: GivenArgs,
    /// A unique name for the live run
    #[arg(long, value_parser = inputs::parse_name)]
    name: Option<String>,
    /// Sample if there are more cases than this [default: by the run's size, up to 4000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_cases: Option<u32>,
    /// Chooses the sample [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Play this one case, as a failure names it
    #[arg(long, value_name = "CASE", conflicts_with = "plan")]
    case: Option<String>,
    /// The pause budget to measure rounds against [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    why: Why,
}

impl DrillArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let (stepwell, id) = match &self.plan {
            Some(plan) => self.perform(plan, context).await?,
            None => {
                let stepwell = context.open().await?;
                let id = stepwell.find(self.from.as_deref().unwrap_or_default()).await?;
                (stepwell, id)
            }
        };
        let run = stepwell.summary(id).await?;
        if self.live && run.status != Status::Done {
            context.print_standing(&stepwell.report(id, false).await?)?;
            let drill = context.shell().command("drill --from", &run.handle, "");
            out::note(format_args!("To drill it once it is done:\n  {}", text::escape(&drill)));
            return Ok(run.status.into());
        }

        let drill = Drill {
            seed: self.seed.map_or_else(|| getrandom::u32().map(u64::from), Ok)?,
            max_cases: self.max_cases.map(|most| most as usize),
            only: self.case,
            budget: self.budget.unwrap_or(StopRequest::DEFAULT_BUDGET),
        };
        let progress = Arc::new(Progress::new(0, "cases"));
        let (shown, is_interrupted) = (progress.clone(), signals::watch()?);
        let tell = move |done, all| {
            shown.reach(done, all, "cases");
            ensure!(!is_interrupted(), "the drill was interrupted, and has no verdict");
            Ok(())
        };
        let verdict = drill.perform(&stepwell, id, tell).await;
        progress.finish();
        let mut report = match verdict? {
            Ok(report) => report,
            Err(forbidden) => return context.print_verdict(&stepwell, id, Err(forbidden)).await,
        };
        for failure in &mut report.failures {
            failure.command = context.shell().command(
                "drill --from",
                &run.handle,
                &format!("--case {}", failure.case),
            );
        }
        context.print(render::drill(&report, &run), &report)?;
        Ok(if report.failures.is_empty() { Exit::Ok } else { Exit::Refused })
    }

    /// Runs the plan for real.
    async fn perform(&self, plan: &Path, context: &Context) -> Result<(Stepwell, RunId)> {
        if !self.live {
            bail!(
                "a drill of a plan performs it once for real; add --live for that, or drill a past run with --from RUN"
            );
        }
        let (plan, input) = self.given.load(plan, context).await?;
        let admitted = plan.admit(input.unwrap_or_else(Json::empty_object), self.name.clone())?;
        let stepwell = context.open_or_create(Some(&self.why)).await?;
        let foreground = Foreground::start_drill(&stepwell).await?;
        let run = stepwell.start_all(&plan, &[admitted], Some(foreground.id())).await?.remove(0);
        foreground.stay(context, run).await?;
        Ok((stepwell, run.id))
    }
}
