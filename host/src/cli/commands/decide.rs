//! `stepwell approve` and `stepwell deny`.

use anyhow::Result;
use clap::Args;
use stepwell_engine::operator::check_input_hash;
use stepwell_rules::base::Json;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::select::{PATH, RUN};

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
        let stepwell = context.open_to_act(&self.why).await?;
        let id = stepwell.find(&self.run).await?;
        let verdict =
            stepwell.decide(id, &self.path, &self.input_hash.unwrap_or_default(), approves).await?;
        if let Ok(step) = &verdict {
            let input = out::printable_json(step.input.as_ref().map_or("null", Json::as_str));
            out::note(format_args!(
                "{} {}, with the input {input}",
                if approves { "approved" } else { "denied" },
                step.path
            ));
        }
        context.print_verdict(&stepwell, id, verdict.map(drop)).await
    }
}
