//! `stepwell once`.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use serde_json::json;
use stepwell_engine::operator::OnceFilter;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::{out, render};

#[derive(Subcommand)]
pub enum OnceCommand {
    /// List the values that are taken, the latest first
    #[command(after_help = "Example: stepwell once list --plan invoices --name remind")]
    List {
        #[command(flatten)]
        values: ValueArgs,
        /// How many values to list at most
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Free values, so that their steps or calls run again
    #[command(after_help = "Example: stepwell once forget --plan invoices --value INV-7")]
    #[command(group = ArgGroup::new("which").required(true).args(["key", "value", "all"]))]
    Forget {
        #[command(flatten)]
        values: ValueArgs,
        /// Free all values of the plan that --plan names
        #[arg(long, requires = "plan")]
        all: bool,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Args)]
pub struct ValueArgs {
    /// The start of a value's key, as `once list` prints it
    key: Option<String>,
    /// Select the values of the plan with this name
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Select the values of the step with this id, or of the tool with this name
    #[arg(long)]
    name: Option<String>,
    /// Select this value, as text or as JSON
    #[arg(long, requires = "plan", allow_negative_numbers = true)]
    value: Option<String>,
}

impl ValueArgs {
    fn filter(self) -> Result<OnceFilter> {
        Ok(OnceFilter::new(self.key.as_deref(), self.plan, self.name, self.value.as_deref())?)
    }
}

impl OnceCommand {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        match self {
            Self::List { values, limit } => {
                let stepwell = context.open_or_empty().await?;
                let found = stepwell.once_values(values.filter()?, limit.saturating_add(1)).await?;
                context.print_latest(&found, limit, render::once_values)
            }
            Self::Forget { values, all: _, why } => {
                let (filter, stepwell) = (values.filter()?, context.open_to_act(&why).await?);
                let freed = stepwell.forget_once(filter.clone()).await?;
                context.print(
                    format!("freed {}", render::count(freed, "value")),
                    &json!({ "freed": freed }),
                )?;
                let Some(left) = stepwell.once_values(filter, 1).await?.pop() else {
                    return Ok(Exit::Ok);
                };
                let show = context.shell().command("show", &left.run, "");
                out::warning(&format!(
                    "a value stays taken until its step has ended; see `{show}`"
                ));
                Ok(Exit::Refused)
            }
        }
    }
}
