//! Plays a recorded run through the real worker, ledger and store, once for each fault at each
//! boundary, and holds it to the promises.
//!
//! Each case is a `trial` in a scratch store and in virtual time. The `recording` stands in for the
//! world (`playback`), the `injector` causes the fault, and the `checker` tests the result.

mod boundary;
mod checker;
mod expiry;
mod injector;
pub mod live;
mod perform;
mod playback;
mod recording;
mod report;
mod trial;

pub use self::boundary::Fault;
pub use self::perform::Drill;
pub use self::report::{DrillReport, SlowRound, Tally};
