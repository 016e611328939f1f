//! `stepwell resolve`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use stepwell_rules::run::Resolution;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::select::RUN;

#[derive(Args)]
#[command(group = ArgGroup::new("fate").required(true).args(["done", "resend", "fail"]))]
pub struct ResolveArgs {
    #[arg(help = RUN)]
    run: String,
    /// The effect's key, or the unique start of it
    key: String,
    /// It happened: the step gets an answer, and nothing is sent
    #[arg(long)]
    done: bool,
    /// It did not happen: send it again, under the same key
    #[arg(long)]
    resend: bool,
    /// It did not happen: the step gets the error `failed`
    #[arg(long)]
    fail: bool,
    /// With --done, the HTTP status or the exit status [default: 200, or 0]
    #[arg(long, value_name = "N", conflicts_with_all = ["resend", "fail"])]
    status: Option<u16>,
    /// With --done, the body of the answer, or the command's stdout [default: empty]
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["resend", "fail"])]
    body: Option<String>,
    #[command(flatten)]
    why: Why,
}

impl ResolveArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let resolution = match (self.resend, self.fail) {
            (true, _) => Resolution::Resend,
            (_, true) => Resolution::Fail,
            _ => {
                Resolution::Done { status: self.status, body: self.body.unwrap_or_default().into() }
            }
        };
        let stepwell = context.open_to_act(&self.why).await?;
        let id = stepwell.find(&self.run).await?;
        let verdict = stepwell.resolve(id, &self.key, resolution).await?;
        context.print_verdict(&stepwell, id, verdict).await
    }
}
