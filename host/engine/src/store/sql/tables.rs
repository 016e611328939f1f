//! The tables that both databases have, by what is done to them as a whole.

/// Holds for a row of `runs` unless its batch is open.
pub const VISIBLE: &str = "(batch IS NULL OR batch NOT IN (SELECT id FROM open_batches))";

/// Each table that has rows of runs, with its key.
pub const OF_RUNS: [(&str, &str); 16] = [
    ("deltas", "run, step, position"),
    ("labels", "key, value, run"),
    ("rounds", "run, step, round"),
    ("effects", "seq"),
    ("logs", "seq"),
    ("steps", "run, number"),
    ("step_inputs", "run, step"),
    ("past_inputs", "run, step, until"),
    ("acts", "seq"),
    ("mail", "run, number"),
    ("mail_ids", "run, id"),
    ("leases", "run"),
    ("run_meters", "run, grant_name"),
    ("lane_rules", "lane, run"),
    ("past_plans", "run, plan"),
    ("run_data", "run"),
];

/// Without `claimers`, which is about live processes alone.
const OTHERS: [&str; 17] = [
    "open_batches",
    "runs",
    "pruned",
    "plans",
    "plugins",
    "plan_plugins",
    "plan_lanes",
    "drills",
    "taken_keys",
    "rates",
    "rate_sends",
    "holds",
    "schedules",
    "once_waiters",
    "day_meters",
    "reservations",
    "tokens",
];

pub fn all() -> impl Iterator<Item = &'static str> {
    OTHERS.into_iter().chain(OF_RUNS.map(|(table, _)| table))
}
