//! `stepwell approve` and `stepwell deny`.

use anyhow::Result;
use clap::Args;

use super::{PATH, RUN};
use crate::base::Json;
use crate::cli::context::Why;
use crate::cli::{Context, Exit, out};
use crate::control::check_input_hash;

#[derive(Args)]
pub struct DecideArgs {
    #[arg(help = RUN)]
    run: String,
    #[arg(help = PATH)]
    path: String,
    /// Refuse unless the SHA-256 of the step's input starts with this
    #[arg(long, value_name = "HEX", value_parser = parse_hash)]
    input_hash: Option<String>,
    #[command(flatten)]
    why: Why,
}

fn parse_hash(text: &str) -> Result<String, String> {
    check_input_hash(text).map(|()| text.to_owned())
}

impl DecideArgs {
    pub async fn execute(self, context: &Context, approves: bool) -> Result<Exit> {
        let control = context.open_to_act(&self.why).await?;
        let id = control.find(&self.run).await?;
        let verdict =
            control.decide(id, &self.path, &self.input_hash.unwrap_or_default(), approves).await?;
        if let Ok(step) = &verdict {
            let input = out::printable_json(step.input.as_ref().map_or("null", Json::as_str));
            out::note(format_args!(
                "{} {}, with the input {input}",
                if approves { "approved" } else { "denied" },
                step.path
            ));
        }
        context.print_verdict(&control, id, verdict.map(drop)).await
    }
}
