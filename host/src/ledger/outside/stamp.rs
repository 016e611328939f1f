//! A file proves something only on the machine where the effect was made. So on a fleet a witness
//! names its machine, and any other machine leaves the effect in doubt.

use async_trait::async_trait;

use super::{Channel, Finding, Sent};
use crate::base::machine;
use crate::ledger::call::Refusal;
use crate::run::Effect;

/// Starts a stamp, and no witness.
const MARK: &str = "//";

pub struct Stamped {
    pub channel: Box<dyn Channel>,
    pub is_fleet: bool,
}

/// What this machine's witnesses start with.
pub fn stamp(is_fleet: bool) -> String {
    if is_fleet { format!("{MARK}{}/", machine::id()) } else { String::new() }
}

/// A witness without its stamp, if it is of this machine.
pub fn from_here(witness: &str, is_fleet: bool) -> Option<&str> {
    witness.strip_prefix(&stamp(is_fleet)).filter(|own| !own.starts_with(MARK))
}

#[async_trait]
impl Channel for Stamped {
    /// By the machine's name alone, so that its users see each other's unsettled appends.
    fn target(&self) -> Option<String> {
        let path = self.channel.target()?;
        Some(if self.is_fleet { format!("{}:{path}", machine::name()) } else { path })
    }

    async fn examine(&mut self, effect: &Effect) -> Finding {
        let Some(witness) = &effect.witness else { return self.channel.examine(effect).await };
        match from_here(witness, self.is_fleet) {
            Some(own) => {
                self.channel
                    .examine(&Effect { witness: Some(own.to_owned()), ..effect.clone() })
                    .await
            }
            None => Finding::Unknown(
                "it was cut off on another machine, whose files this one cannot examine".to_owned(),
            ),
        }
    }

    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        Ok(self.channel.prepare().await?.map(|witness| stamp(self.is_fleet) + &witness))
    }

    async fn send(&mut self) -> Sent {
        self.channel.send().await
    }
}
