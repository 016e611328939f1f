//! `stepwell resume`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use stepwell_engine::operator::{Resumed, Selection};
use stepwell_engine::{ResumeOptions, Started, Stepwell};
use stepwell_rules::base::units::{self, positive};
use stepwell_rules::plan::Budget;
use stepwell_rules::run::{NewLimits, Objection, RunId};

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::foreground::Foreground;
use crate::cli::select::Target;
use crate::cli::{inputs, out, render};

const UNCHANGED: &str = "Nothing was changed.";

#[derive(Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    target: Target,
    /// Leave the run for a worker
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    why: Why,
    #[command(flatten)]
    options: ResumeOptionArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Ways out")]
struct ResumeOptionArgs {
    /// The fuel of each round of the steps that have begun, and the least for later ones
    #[arg(long, value_name = "N", value_parser = |text: &str| units::count(text).and_then(positive))]
    fuel: Option<u64>,
    /// The same for memory, like 1GiB
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| units::size(text).and_then(positive))]
    memory: Option<u64>,
    /// The same for the timeout, like 10m
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| units::duration(text).and_then(positive))]
    timeout: Option<Duration>,
    /// A new total for the run's rounds, effects or fuel, like rounds=5000
    #[arg(long, value_name = "KEY=N", value_parser = Budget::parse_bound)]
    run_budget: Vec<Budget>,
    /// Go on without the checks that are due now, and despite leases that have expired
    #[arg(long)]
    force: bool,
    /// Swap a plugin's code
    #[arg(long = "plugin", value_name = "NAME=FILE", value_parser = inputs::parse_plugin)]
    plugins: Vec<(String, PathBuf)>,
    /// Swap the plan, for what has not started
    #[arg(long, value_name = "PLAN")]
    amend: Option<PathBuf>,
    /// Give a var of the amended plan another value than the run has
    #[arg(long = "var", value_name = "NAME=VALUE", requires = "amend", value_parser = inputs::parse_var)]
    vars: Vec<(String, String)>,
    /// Begin a step's stopped round again, or run a finished step again; its writes may repeat
    #[arg(long, value_name = "STEP")]
    restart: Vec<String>,
    /// List the writes that may repeat, or what would be refused, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl From<ResumeOptionArgs> for ResumeOptions {
    fn from(args: ResumeOptionArgs) -> Self {
        let ResumeOptionArgs {
            fuel,
            memory,
            timeout,
            run_budget,
            force,
            plugins,
            amend,
            vars,
            restart,
            dry_run,
        } = args;
        let budget = run_budget.iter().fold(Budget::default(), |earlier, later| later.or(earlier));
        Self {
            limits: NewLimits { fuel, memory, timeout, budget },
            force,
            restart,
            amend,
            vars,
            plugins,
            is_dry_run: dry_run,
        }
    }
}

/// What resuming one run has in common with resuming many.
pub(super) struct Resumer<'a> {
    context: &'a Context,
    stepwell: Stepwell,
    options: ResumeOptions,

    foreground: Option<Foreground>,
}

impl ResumeArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open_to_act(&self.why).await?;
        let one = stepwell.find_optional(self.target.run.as_deref()).await?;

        let resumer = Resumer::new(context, stepwell, self.options.into(), self.detach).await?;
        match one {
            Some(id) => resumer.one(id).await,
            None => {
                let selection = self.target.selectors.selection(&resumer.stepwell).await?;
                resumer.many(selection).await
            }
        }
    }
}

impl<'a> Resumer<'a> {
    pub(super) async fn new(
        context: &'a Context,
        stepwell: Stepwell,
        options: ResumeOptions,
        detach: bool,
    ) -> Result<Self> {
        let foreground = match detach || options.is_dry_run {
            true => None,
            false => Some(Foreground::start(&stepwell).await?),
        };
        Ok(Self { context, stepwell, options, foreground })
    }

    pub(super) async fn one(self, id: RunId) -> Result<Exit> {
        let owner = self.foreground.as_ref().map(Foreground::id);
        let resumed = self.stepwell.resume_with(id, &self.options, owner).await?;
        if let (Ok(resumed), true) = (&resumed, self.options.is_dry_run) {
            return self.preview(resumed).await;
        }
        let resumed = resumed.map(|resumed| self.tell(resumed));
        let Self { context, stepwell, foreground, .. } = self;
        let verdict = match (resumed, foreground) {
            (Ok(run), Some(foreground)) => return foreground.one(context, run).await,
            (Ok(_), None) => stepwell.confirm_resumed(id).await?,
            (Err(objection), _) => Err(objection),
        };
        context.print_verdict(&stepwell, id, verdict).await
    }

    /// A run that is refused does not keep the others from going on.
    pub(super) async fn many(self, selection: Selection) -> Result<Exit> {
        let (mut runs, mut exit) = (Vec::new(), Exit::Ok);
        let owner = self.foreground.as_ref().map(Foreground::id);
        for (id, resumed) in self.stepwell.resume_selected(selection, &self.options, owner).await? {
            match resumed {
                Ok(resumed) => runs.push(self.tell(resumed)),
                Err(Objection::Forbidden(why)) => out::warning(&why),
                Err(why) => {
                    out::error(&anyhow!(
                        "run {} is unchanged: {why}",
                        self.stepwell.summary(id).await?.handle
                    ));
                    exit = Exit::Error;
                }
            }
        }
        if self.options.is_dry_run {
            out::note(UNCHANGED);
        }
        let ids = runs.iter().map(|run| run.id).collect();
        if let Some(foreground) = self.foreground {
            exit = exit.max(foreground.many(self.context, runs, |_| Ok(())).await?);
        }
        self.context.print_selection(&self.stepwell, ids).await.map(|()| exit)
    }

    async fn preview(&self, Resumed { started, may_repeat, warnings }: &Resumed) -> Result<Exit> {
        warnings.iter().for_each(|warning| out::warning(warning));
        let writes = match may_repeat.len() {
            0 => "No write would be set aside.".to_owned(),
            _ => format!(
                "These writes would be set aside, and may repeat under new keys:\n{}",
                render::writes(may_repeat)
            ),
        };
        let report = self.stepwell.report_resume(started.id, may_repeat.clone()).await?;
        self.context.print(format!("{writes}\n{UNCHANGED}"), &report).map(|()| Exit::Ok)
    }

    fn tell(&self, Resumed { started, may_repeat, warnings }: Resumed) -> Started {
        warnings.iter().for_each(|warning| out::warning(warning));
        if !may_repeat.is_empty() {
            let are = if self.options.is_dry_run { "would be" } else { "are" };
            out::note(format_args!(
                "These writes {are} set aside, and may repeat under new keys:\n{}",
                render::writes(&may_repeat)
            ));
        }
        started
    }
}
