//! Fixed caps on what a plan, an input or a plugin may hand to the host.
//!
//! Each bounds the host's memory or time, and sits well above real use. `docs/caps.md` lists
//! them for users.

use super::units::Size;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A plan file.
pub const PLAN: Cap = Cap(16 * MIB);
/// A file for `--inputs`, which is checked whole before any run starts.
pub const INPUTS: Cap = Cap(256 * MIB);
/// A plugin. Stock Python components are about 20 MB.
pub const COMPONENT: Cap = Cap(64 * MIB);
/// An input, a state or an output. Each is copied into the guest and into the store.
pub const DOCUMENT: Cap = Cap(16 * MIB);
/// The body of a request or of an answer, a file's content included.
pub const BODY: Cap = Cap(16 * MIB);
/// A request without its body: the URL and the headers, or a file's path.
pub const REQUEST_HEAD: Cap = Cap(64 * KIB);
/// All answers of one round, which are loaded together when it is attempted again.
pub const ROUND_ANSWERS: Cap = Cap(256 * MIB);
/// One call for random bytes, which costs the guest no fuel.
pub const RANDOM: Cap = Cap(MIB);
/// A signal's payload.
pub const PAYLOAD: Cap = Cap(MIB);
/// All signals that are queued for one run, which are loaded with it.
pub const QUEUED_SIGNALS: Cap = Cap(64 * MIB);
/// The name of a lease.
pub const LEASE_NAME: Cap = Cap(KIB);
/// One schema of a step.
pub const SCHEMA: Cap = Cap(MIB);

/// Bytes of one write's body that the ledger keeps as evidence.
pub const KEPT_BODY_BYTES: usize = 64 * KIB;
/// Bytes of a log line or a failure's message. The rest is cut.
pub const MESSAGE_BYTES: usize = 8 * KIB;
/// Bytes that one attempt may log. The rest is dropped with a notice.
pub const LOG_BYTES: usize = MIB;
/// What a log line costs besides its text, so that empty lines count too.
pub const LOG_LINE_OVERHEAD: usize = 64;
/// Runs that one `--inputs` file may start. They are created in one transaction.
pub const BATCH_RUNS: usize = 100_000;
/// Effects that one round may ask for, refused ones included.
pub const ROUND_EFFECTS: u32 = 10_000;
/// Leases of one run. They are stored whole with each change.
pub const LEASES: usize = 1000;
/// Signals that are queued for one run.
pub const SIGNALS: usize = 10_000;
/// Names of signals that one round may wait for.
pub const SIGNAL_NAMES: usize = 1000;
/// Rounds of one run that execute at once, since each holds an instance.
pub const PARALLEL_ROUNDS: usize = 64;
/// Nesting of a value written in a plan. The stored plan must stay within its parser's limit.
pub const PLAN_DEPTH: usize = 32;
/// Nesting of JSON, which is checked against schemas recursively.
pub const JSON_DEPTH: usize = 256;

/// A cap on a size in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Cap(pub usize);

impl Cap {
    /// Fails if `what`, of `bytes` bytes, is too large.
    pub fn check(self, what: &'static str, bytes: usize) -> Result<(), OverCap> {
        if bytes > self.0 { Err(OverCap { what, bytes, cap: self.0 }) } else { Ok(()) }
    }
}

/// Something is larger than its cap.
#[derive(Debug, thiserror::Error)]
#[error("{what} reached {bytes} bytes, and the cap is {}", Size(*cap as u64))]
pub struct OverCap {
    what: &'static str,
    bytes: usize,
    cap: usize,
}
