//! The time that a server was away, which is held against no worker.

use std::time::Duration;

use stepwell_rules::base::Timestamp;

/// The heartbeat of this process. Its times are the database's.
#[derive(Default)]
pub struct Pulse {
    /// How many workers the process has.
    pub workers: usize,
    /// When its silence becomes a gap.
    due: Option<Timestamp>,
    /// When its latest gap ended.
    returned: Option<Timestamp>,
}

impl Pulse {
    /// An outage that costs another worker its timeout lasts for that, less the time between beats.
    pub fn note_beat(&mut self, now: Timestamp, timeout: Duration) {
        self.returned = self.end_of_gap(now);
        self.due = Some(now + timeout * 3 / 4);
    }

    pub fn note_leave(&mut self) {
        self.workers -= 1;
        if self.workers == 0 {
            *self = Self::default();
        }
    }

    pub fn end_of_gap(&self, now: Timestamp) -> Option<Timestamp> {
        if self.due.is_some_and(|due| now > due) { Some(now) } else { self.returned }
    }
}

/// Renews the heartbeats from before a promotion. The server does not tell when that was, so the
/// first connection after it stands in for it. One that cannot write leaves this to the next.
pub fn renewal(time_to_return: Duration) -> String {
    let millis = time_to_return.as_millis();
    format!(
        "DO $$ BEGIN
             IF pg_last_xact_replay_timestamp() IS NOT NULL THEN
                 SET LOCAL synchronous_commit = off;
                 UPDATE workers SET seen_at = now() + interval '{millis} ms'
                 WHERE seen_at <= pg_last_xact_replay_timestamp();
             END IF;
         EXCEPTION WHEN undefined_table OR undefined_column OR insufficient_privilege
             OR read_only_sql_transaction OR feature_not_supported THEN NULL;
         END $$"
    )
}
