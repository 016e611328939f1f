//! What a step imports: the host in a component, and the test harness anywhere else.

#[cfg(target_arch = "wasm32")]
pub use crate::bindings::stepwell::plugin::{
    commands::run,
    files::{append, entries, read, remove, write},
    host::{log, now_unix_ms, random, tools},
    http::send,
    leases::{hold, release},
};
#[cfg(not(target_arch = "wasm32"))]
pub use crate::testing::imports::*;
