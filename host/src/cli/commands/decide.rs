//! `stepwell approve` and `stepwell deny`.

use anyhow::Result;
use clap::Args;
use stepwell_engine::operator::{Decided, check_input_hash};
use stepwell_rules::base::Json;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::select::RUN;
use crate::cli::{out, render};

#[derive(Args)]
pub struct DecideArgs {
    #[arg(help = RUN)]
    run: String,
    /// A step's id or its path, or the key of a held write, as `show` prints them
    path: String,
    /// Refuse unless the hash of the step's input, or of the write, starts with this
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
        let done = if approves { "approved" } else { "denied" };
        match &verdict {
            Ok(Decided::Step(step)) => {
                let input = out::printable_json(step.input.as_ref().map_or("null", Json::as_str));
                out::note(format_args!("{done} {}, with the input {input}", step.path));
            }
            Ok(Decided::Write(write)) => out::note(format_args!(
                "{done} write {}:\n{}",
                write.key.short(),
                render::request(&write.request)
            )),
            Err(_) => {}
        }
        context.print_verdict(&stepwell, id, verdict.map(drop)).await
    }
}
