//! Small values that every layer uses.

mod cap;
pub mod caps;
mod digest;
pub mod json;
pub mod names;
pub mod shortage;
pub mod text;
mod time;
pub mod units;
mod words;

pub use self::digest::Digest;
pub use self::json::Json;
pub use self::time::Timestamp;
