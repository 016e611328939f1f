//! The flags that select many runs.

use anyhow::Result;
use clap::{ArgGroup, Args};

use super::commands::RUN;
use super::out;
use crate::control::Control;
use crate::run::Status;
use crate::store::Selection;

#[derive(Args)]
#[group(id = "selectors", multiple = true)]
pub struct Selectors {
    /// Select runs whatever their plan or status
    #[arg(long)]
    all: bool,
    /// Select the runs of the plan with this name
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Select the runs with one of these statuses
    #[arg(long, value_delimiter = ',')]
    status: Option<Vec<Status>>,
    /// Select the runs that this USER or USER@HOST has paused
    #[arg(long, value_name = "WHO")]
    paused_by: Option<String>,
}

impl Selectors {
    /// A name that selects nothing is no error, since a script cannot know. It may be a slip, though.
    pub async fn selection(self, control: &Control) -> Result<Selection> {
        let Self { all: _, plan, status, paused_by } = self;
        let selection = Selection { plan, statuses: status, paused_by, ..Selection::default() };
        control.unknown_names(selection.clone()).await?.iter().for_each(|slip| out::warning(slip));
        Ok(selection)
    }
}

/// One run, or a selection.
#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["run", "all", "plan", "status", "paused_by"]))]
pub struct Target {
    #[arg(help = RUN, conflicts_with = "selectors")]
    pub run: Option<String>,
    #[command(flatten)]
    pub selectors: Selectors,
}
