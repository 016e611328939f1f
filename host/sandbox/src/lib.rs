//! Runs Stepwell's plugins in wasmtime, on fuel. A guest's only way out is the [`Gate`].
//!
//! This crate is a part of `stepwell-engine`, and its own interface may change with any release.

#![allow(missing_docs)]

mod bindings;
pub mod blocking;
mod cache;
pub mod clock;
mod compile;
mod contract;
mod engine;
mod flaw;
pub mod folders;
mod foreign;
mod gate;
mod guest;
mod guest_call;
pub mod helper;
mod host_calls;
mod imports;
mod instance;
mod load_error;
mod memory;
mod outline;
mod plugin;
mod round;
mod sandbox;
mod schema_check;
mod script;
mod server_tool;
mod share;
mod std_imports;
mod time_slice;
mod trap;
mod wasi;

pub use self::compile::{JOB as COMPILE_JOB, serve as serve_compile_job};
pub use self::gate::{Gate, Halt};
pub use self::load_error::LoadError;
pub use self::outline::Import;
pub use self::plugin::{Plugin, PluginKind};
pub use self::sandbox::Sandbox;
pub use self::schema_check::{JOB as SCHEMA_JOB, SchemaChecker, serve as serve_schema_job};
pub use self::script::SourceFiles;
pub use self::share::Share;
pub use self::trap::short_of;
