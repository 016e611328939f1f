//! What other processes want of a run, as far as its owner has heard.

use std::sync::Arc;

use parking_lot::Mutex;
use stepwell_rules::base::Timestamp;
use stepwell_rules::run::StopRequest;
use stepwell_sandbox::clock;

use super::{StopSignal, Watched};
use crate::store::Mark;

/// When a worker began its latest finished look for requests, on the steady clock.
pub type LastLook = Arc<Mutex<Timestamp>>;

#[derive(Clone)]
pub struct Notices {
    /// With its deadlines on this process's steady clock.
    pub stop: StopSignal,
    /// The request as the store had it when it was last seen. A hand-back is never stored.
    stored: Arc<Mutex<Option<StopRequest>>>,
    /// The number of the run's latest message.
    mail: Watched<u64>,
    last_look: LastLook,
}

impl Notices {
    pub fn new(last_look: LastLook) -> Self {
        Self {
            stop: StopSignal::default(),
            stored: Arc::default(),
            mail: Default::default(),
            last_look,
        }
    }

    pub fn pass_on(&self, Mark { request, mail, .. }: Mark) {
        if let Some(request) = request {
            let mut stored = self.stored.lock();
            if stored.replace(request) != Some(request) {
                self.stop.raise(self.receive(request));
            }
        }
        self.mail.update(|known| known.max(mail));
    }

    /// Puts a stored request on this process's clock. Whatever the wall clocks say, it cannot have
    /// been in the store since before the last look.
    pub fn receive(&self, stored: StopRequest) -> StopRequest {
        let steady = clock::steady();
        stored.received(clock::now(), steady, steady - *self.last_look.lock())
    }

    /// The stored request, which [`stop`](Self::stop) includes.
    pub fn stored(&self) -> Option<StopRequest> {
        *self.stored.lock()
    }

    pub fn has_mail_after(&self, number: u64) -> bool {
        self.mail.get() > number
    }

    pub async fn mail_after(&self, number: u64) {
        self.mail.wait_for(|latest| latest > number).await;
    }
}
