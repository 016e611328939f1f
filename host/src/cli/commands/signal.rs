//! `stepwell signal`.

use anyhow::Result;
use clap::Args;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::base::{Json, names, text};
use stepwell_rules::run::Signal;

use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::select::RUN;
use crate::cli::{inputs, out};

#[derive(Args)]
pub struct SignalArgs {
    #[arg(help = RUN)]
    run: String,
    /// The signal's name
    #[arg(value_parser = inputs::parse_name)]
    name: String,
    /// Its payload, as JSON or @FILE [default: null]
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    payload: Option<String>,
    /// Queue it only if no signal to this run had this id, so that the command can be repeated
    #[arg(long, value_parser = inputs::parse_name)]
    id: Option<String>,
    #[command(flatten)]
    why: Why,
}

impl SignalArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let payload = self
            .payload
            .map(|text| {
                inputs::read_json(
                    "the payload",
                    &text,
                    context.caps().payload,
                    Caps::DEFAULT.json_depth,
                )
            })
            .transpose()?;
        let signal =
            Signal { name: self.name.clone(), payload: payload.unwrap_or_else(Json::null) };
        let stepwell = context.open_to_act(&self.why).await?;
        let id = stepwell.find(&self.run).await?;
        // Looked at first, since the right signal ends the wait.
        let before = stepwell.report(id, false).await?;
        let awaited: Vec<&str> =
            before.steps.iter().flat_map(|step| &step.signals).map(String::as_str).collect();

        let verdict = stepwell.signal(id, signal, self.id).await?;
        let name = &self.name;
        match verdict {
            Ok(false) => {
                out::note("a signal with this id was queued before, so this one is dropped")
            }
            Ok(true) if awaited.is_empty() || awaited.contains(&name.as_str()) => {
                out::note(format_args!("queued the signal {name}"))
            }
            Ok(true) => {
                let help = names::suggest(name, awaited);
                out::note(text::escape(&format!(
                    "queued the signal {name}, but no step waits for it now; {help}"
                )));
            }
            Err(_) => {}
        }
        context.print_verdict(&stepwell, id, verdict.map(drop)).await
    }
}
