//! The database's lock, which expires so that a dead holder cannot keep it.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use stepwell_sdk::{Result, context, http, leases, log, now};

const LEASE: &str = "table-lock";

/// Part of a step's state.
#[derive(Default, Serialize, Deserialize)]
pub struct Lock {
    renew_at: Option<SystemTime>,
}

impl Lock {
    /// Takes or renews the lock for a `term` if need be. Gives `false` if another run has it.
    pub fn keep(&mut self, term: Duration) -> Result<bool> {
        if context().expired_leases.iter().any(|name| name == LEASE) {
            log::warn("the lock has expired; taking it again");
        } else if self.renew_at.is_some_and(|time| now() < time) {
            return Ok(true);
        }
        // Counted from before the request, so that the lease never outlasts the lock.
        let asked_at = now();
        let claim = json!({ "by": context().run, "ms": term.as_millis() });
        let answer = http::post("http://db.grant/lock").json(&claim).send()?;
        if answer.status == 423 {
            leases::release(LEASE);
            self.renew_at = None;
            return Ok(false);
        }
        answer.ok()?;
        leases::hold_renewable(LEASE, asked_at + term);
        self.renew_at = Some(asked_at + term / 2);
        Ok(true)
    }

    pub fn give_up(&self) -> Result<()> {
        leases::release(LEASE);
        http::delete(format!("http://db.grant/lock?by={}", context().run)).send()?.ok().map(drop)
    }
}
