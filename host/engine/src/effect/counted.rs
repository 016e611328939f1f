//! Counts an effect as under way for as long as its channel lives, so that Ctrl-Z waits for it.

use async_trait::async_trait;
use stepwell_rules::effect::Refusal;
use stepwell_rules::run::Effect;

use super::{Channel, Finding, Sent};
use crate::os::suspension::UnderWay;

pub struct Counted {
    pub channel: Box<dyn Channel>,
    /// Last, so that the channel has let go of its lock before.
    pub _under_way: Option<UnderWay>,
}

#[async_trait]
impl Channel for Counted {
    fn target(&self) -> Option<String> {
        self.channel.target()
    }

    async fn examine(&mut self, effect: &Effect) -> Finding {
        self.channel.examine(effect).await
    }

    async fn prepare(&mut self) -> Result<Option<String>, Refusal> {
        self.channel.prepare().await
    }

    fn wants_new_credentials(&self, renewals: u32) -> bool {
        self.channel.wants_new_credentials(renewals)
    }

    async fn send(&mut self) -> Sent {
        self.channel.send().await
    }
}
