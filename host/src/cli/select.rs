//! The flags that select many runs.

use anyhow::Result;
use clap::{ArgGroup, Args};
use stepwell_engine::Stepwell;
use stepwell_engine::operator::Selection;
use stepwell_rules::run::Status;

use super::{inputs, out};

/// The help for every RUN argument.
pub const RUN: &str = "A run's name, its id, or the unique start or end of its id";
/// The help for every KEY argument.
pub const KEY: &str = "An effect's key, or the unique start of it";

/// The help for every PATH argument.
pub const PATH: &str = "A step's id, or its path as `show` prints it";

#[derive(Args)]
pub struct Selectors {
    /// Select the runs with one of these statuses
    #[arg(long, value_delimiter = ',')]
    status: Option<Vec<Status>>,
    #[command(flatten)]
    filters: Filters,
}

impl Selectors {
    pub async fn selection(self, stepwell: &Stepwell) -> Result<Selection> {
        self.filters.selection(self.status, stepwell).await
    }
}

// All selectors but `--status`, which has a second meaning in `resolve`.
#[derive(Args)]
pub struct Filters {
    /// Select runs whatever their plan or status
    #[arg(long)]
    all: bool,
    /// Select the runs of the plan with this name
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Select the runs that this USER or USER@HOST has paused
    #[arg(long, value_name = "WHO")]
    paused_by: Option<String>,
    /// Select the runs that have this label, or a step with it; all must hold
    #[arg(long, value_name = "KEY=VALUE", value_parser = inputs::parse_label)]
    label: Vec<(String, String)>,
}

impl Filters {
    pub const FLAGS: [&str; 4] = ["all", "plan", "paused_by", "label"];

    pub fn is_given(&self) -> bool {
        self.all || self.plan.is_some() || self.paused_by.is_some() || !self.label.is_empty()
    }

    /// A name that selects nothing is no error, since a script cannot know. It may be a slip,
    /// though.
    pub async fn selection(
        self,
        statuses: Option<Vec<Status>>,
        stepwell: &Stepwell,
    ) -> Result<Selection> {
        let Self { all: _, plan, paused_by, label: labels } = self;
        let selection = Selection { plan, statuses, paused_by, labels, ..Selection::default() };
        stepwell.unknown_names(selection.clone()).await?.iter().for_each(|slip| out::warning(slip));
        Ok(selection)
    }
}

// One run, or a selection.
#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["run", "status"]).args(Filters::FLAGS))]
pub struct Target {
    #[arg(help = RUN, conflicts_with = "status", conflicts_with_all = Filters::FLAGS)]
    pub run: Option<String>,
    #[command(flatten)]
    pub selectors: Selectors,
}
