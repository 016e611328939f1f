//! The `stepwell` command: the front ends of `stepwell-engine`, and the tools that make plugins.

mod build;
mod cli;
mod client_config;
mod declarations;
mod environment;
mod heap;
mod mcp;
mod scaffold;
mod server;

use stepwell_engine::{HelperAllocator, run_helper_if_asked};

#[global_allocator]
static ALLOCATOR: HelperAllocator = HelperAllocator;

fn main() -> std::process::ExitCode {
    let helper = run_helper_if_asked();
    heap::tune();
    match environment::settings(helper) {
        Ok(settings) => cli::main(settings),
        Err(error) => cli::refuse(&error),
    }
}
