//! What must follow when a paused run's leases expire. This is worked out from the stored steps,
//! apart from the engine's own rules.

use std::time::Duration;

use stepwell_rules::run::{Lease, Snapshot, Step};
use stepwell_sandbox::clock;

/// A lease that lasts longer is taken to last for ever.
const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn can_expire(lease: &Lease) -> bool {
    lease.hold.expires_at <= clock::now() + LONGEST_PAUSE
}

#[derive(Default)]
pub struct Expired {
    /// No round may begin until an operator has accepted the loss of these.
    blocking: Vec<String>,
    /// Each holder, and the lease that its next round must be told of.
    untold: Vec<(String, String)>,
}

impl Expired {
    pub fn among(Snapshot { leases, steps, .. }: &Snapshot) -> Self {
        let mut expired = Self::default();
        let now = clock::now();
        for (name, lease) in leases.iter().filter(|(_, lease)| lease.hold.expires_at <= now) {
            let holder = steps.iter().find(|step| step.path == lease.holder);
            match holder.filter(|step| lease.hold.renewable && !step.is_over()) {
                Some(step) if step.clock.is_none() => {
                    expired.untold.push((step.path.clone(), name.clone()))
                }
                // Its round knows of an expiry, and may be about to take the lease again.
                Some(step) if step.cue.expired_leases.contains(name) => {}
                _ => expired.blocking.push(name.clone()),
            }
        }
        expired
    }

    pub fn accept(&mut self) {
        self.blocking.clear();
    }

    /// A lease that a step would wrongly rely on in the round that it begins.
    pub fn relied_on_by(&mut self, step: &Step) -> Option<String> {
        let due: Vec<_> = self.untold.extract_if(.., |(holder, _)| *holder == step.path).collect();
        let mut names = due.into_iter().map(|(_, name)| name);
        let untold = names.find(|name| !step.cue.expired_leases.contains(name));
        untold.or_else(|| self.blocking.first().filter(|_| !step.role.is_check()).cloned())
    }
}
