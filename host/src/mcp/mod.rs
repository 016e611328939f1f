//! The gateway: a plan's tools over the Model Context Protocol. Each call is a run.

mod answer;
mod calls;
mod exchange;
mod handler;
mod http;
mod input_schema;
mod offer;
mod output_schema;
mod stdio;

pub use self::calls::{Calls, Execution};
pub use self::exchange::Caller;
pub use self::http::HttpFront;
pub use self::offer::Offers;
pub use self::stdio::{AfterWrite, serve_stdio};

/// What a message may hold besides a call's input.
const ENVELOPE_BYTES: usize = 1 << 20;
