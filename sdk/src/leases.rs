//! Notes on outside claims that expire, such as a lock or a reservation.
//!
//! Take the claim with an effect, then tell the host when it runs out. From then on the host
//! starts no round and sends no write for the run once it has. Names are shared by the whole run.

use std::time::SystemTime;

use crate::host;

/// Notes a claim whose expiry blocks the run.
pub fn hold(name: &str, expires: SystemTime) {
    host::hold(name, unix_ms(expires), false);
}

/// Notes a claim that this step can take again.
///
/// If it runs out between two rounds, the next finds its name in
/// [`Context::expired_leases`](crate::Context::expired_leases). If it runs out within a round, the
/// run is blocked.
pub fn hold_renewable(name: &str, expires: SystemTime) {
    host::hold(name, unix_ms(expires), true);
}

/// Notes that the run no longer relies on a claim.
pub fn release(name: &str) {
    host::release(name);
}

fn unix_ms(time: SystemTime) -> u64 {
    crate::next::millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
