//! Executes runs: `claim` takes them, `driver` drives their rounds and drains them when asked, and
//! `attempt` makes one attempt at a round.

mod attempt;
mod claim;
mod driver;
mod executor;
mod listener;
mod notifications;
mod recover;
mod running;
mod serve;
mod ticks;

pub use self::claim::Worker;
pub use self::executor::WorkerOptions;
pub use self::notifications::Notifier;
pub use self::ticks::run_of;
