//! Small values and helpers that every layer uses.

mod cap;
pub mod caps;
mod digest;
pub mod folders;
pub mod heap;
pub mod helper;
pub mod json;
pub mod machine;
pub mod names;
pub mod open_files;
pub mod shortage;
pub mod suspension;
pub mod text;
pub mod threads;
pub mod time;
pub mod units;

pub use digest::Digest;
pub use json::Json;
pub use time::Timestamp;
