//! A file proves something only on the machine where the effect was made. So on a fleet a witness
//! names its machine, and any other machine leaves the effect in doubt.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use stepwell_rules::effect::Refusal;
use stepwell_rules::run::Effect;

use crate::effect::channel::{Channel, Finding, Sent};
use crate::os::machine;
use crate::os::threads::blocking_here;

/// Starts a stamp, and no witness.
const MARK: &str = "//";

pub struct Stamp {
    /// Whether other machines work on the same runs.
    is_fleet: bool,
    cache: Option<PathBuf>,
    /// What this machine's witnesses start with. Making it writes to the cache, so that waits for a
    /// use.
    text: OnceLock<String>,
}

impl Stamp {
    pub fn new(is_fleet: bool, cache: Option<PathBuf>) -> Self {
        Self { is_fleet, cache, text: OnceLock::new() }
    }

    fn text(&self) -> &str {
        let of_machine = || format!("{MARK}{}/", machine::id(self.cache.as_deref()));
        if self.is_fleet { self.text.get_or_init(|| blocking_here(of_machine)) } else { "" }
    }

    pub fn put_on(&self, witness: &str) -> String {
        format!("{}{witness}", self.text())
    }

    /// A witness without its stamp, if it is of this machine.
    pub fn take_off<'a>(&self, witness: &'a str) -> Option<&'a str> {
        witness.strip_prefix(self.text()).filter(|own| !own.starts_with(MARK))
    }
}

pub struct Stamped {
    pub channel: Box<dyn Channel>,
    pub stamp: Arc<Stamp>,
}

#[async_trait]
impl Channel for Stamped {
    /// By the machine's name alone, so that its users see each other's unsettled appends.
    fn target(&self) -> Option<String> {
        let path = self.channel.target()?;
        Some(if self.stamp.is_fleet { format!("{}:{path}", machine::name()) } else { path })
    }

    async fn examine(&mut self, effect: &Effect) -> Finding {
        let Some(witness) = &effect.witness else { return self.channel.examine(effect).await };
        match self.stamp.take_off(witness) {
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
        Ok(self.channel.prepare().await?.map(|witness| self.stamp.put_on(&witness)))
    }

    async fn send(&mut self) -> Sent {
        self.channel.send().await
    }
}
