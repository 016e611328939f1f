//! Small values and helpers that every layer uses.

pub mod caps;
mod digest;
pub mod folders;
pub mod json;
pub mod names;
pub mod text;
mod time;
pub mod units;

pub use digest::Digest;
pub use json::Json;
pub use time::Timestamp;
