//! `stepwell signal`.

use anyhow::Result;
use clap::Args;

use super::RUN;
use crate::base::caps::{self, Caps};
use crate::base::{Json, names, text};
use crate::cli::context::Why;
use crate::cli::{Context, Exit, inputs, out};
use crate::run::Signal;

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
                    caps::host().payload,
                    Caps::DEFAULT.json_depth,
                )
            })
            .transpose()?;
        let signal =
            Signal { name: self.name.clone(), payload: payload.unwrap_or_else(Json::null) };
        let control = context.open_to_act(&self.why).await?;
        let id = control.find(&self.run).await?;
        // Looked at first, since the right signal ends the wait.
        let before = control.report(id, false).await?;
        let awaited: Vec<&str> =
            before.steps.iter().flat_map(|step| &step.signals).map(String::as_str).collect();

        let verdict = control.signal(id, signal, self.id).await?;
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
        context.print_verdict(&control, id, verdict.map(drop)).await
    }
}
