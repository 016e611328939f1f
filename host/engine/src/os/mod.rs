//! What the engine and the programs around it need of the operating system.

pub mod files;
pub mod machine;
pub mod suspension;
pub mod threads;

pub use stepwell_sandbox::{clock, folders};
