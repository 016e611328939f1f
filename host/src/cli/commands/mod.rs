//! One file for each command. The doc comments here and on the arguments are the help text.

mod build;
mod check;
mod list;
mod logs;
mod resolve;
mod resume;
mod run;
mod show;
mod stop;
mod wait;
mod worker;

use anyhow::Result;
use clap::Subcommand;

use super::{Context, Exit};
use crate::run::Goal;

/// The help for every RUN argument.
const RUN: &str = "A run's name, its id, or the unique start or end of its id";
/// How many runs execute at once unless `--concurrency` says otherwise.
const CONCURRENCY: u16 = 32;

#[derive(Subcommand)]
pub enum Command {
    /// Start a run of a plan, and execute it here
    Run(run::RunArgs),
    /// Stop a run within a budget, so that it can be resumed
    Pause(stop::StopArgs),
    /// Continue a paused, blocked, failed or orphaned run, here
    Resume(resume::ResumeArgs),
    /// Stop a run for good, and list what it did; nothing is undone
    Cancel(stop::StopArgs),
    /// Say what became of an effect in doubt
    Resolve(resolve::ResolveArgs),
    /// List runs, newest first
    List(list::ListArgs),
    /// Show a run with its steps, effects and history
    Show(show::ShowArgs),
    /// Print what a run's steps logged
    Logs(logs::LogsArgs),
    /// Wait until a run stops, and exit as `run` would
    Wait(wait::WaitArgs),
    /// Execute queued and orphaned runs
    Worker(worker::WorkerArgs),
    /// Check a plan and its plugins, and run nothing
    Check(check::CheckArgs),
    /// Build a Rust crate into a plugin
    Build(build::BuildArgs),
}

impl Command {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Run(args) => args.execute(context).await,
            Self::Pause(args) => args.execute(context, Goal::Pause).await,
            Self::Resume(args) => args.execute(context).await,
            Self::Cancel(args) => args.execute(context, Goal::Cancel).await,
            Self::Resolve(args) => args.execute(context).await,
            Self::List(args) => args.execute(context).await,
            Self::Show(args) => args.execute(context).await,
            Self::Logs(args) => args.execute(context).await,
            Self::Wait(args) => args.execute(context).await,
            Self::Worker(args) => args.execute(context).await,
            Self::Check(args) => args.execute(context).await,
            Self::Build(args) => args.execute(context).await,
        }
    }
}
