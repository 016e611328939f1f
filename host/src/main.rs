//! Stepwell runs the steps of an agent's job as sandboxed WebAssembly components.
//!
//! Each module may use only those after it in this list: [`cli`], [`server`], [`mcp`], [`drill`],
//! [`control`], [`worker`], [`sandbox`], [`ledger`], [`store`], [`run`], [`plan`], [`base`].

mod base;
mod cli;
mod control;
mod drill;
mod ledger;
mod mcp;
mod plan;
mod run;
mod sandbox;
mod server;
#[cfg(test)]
#[path = "../../tests/simulation/mod.rs"]
mod simulation;
mod store;
mod worker;

fn main() -> std::process::ExitCode {
    if let Err(why) = base::caps::configure_host() {
        return cli::refuse(&why);
    }
    let argument = |index| std::env::args_os().nth(index).unwrap_or_default();
    if argument(1) == base::helper::FLAG {
        match argument(2).to_str() {
            Some(sandbox::compile::JOB) => sandbox::compile::serve(),
            Some(sandbox::referee::JOB) => sandbox::referee::serve(),
            Some(ledger::warden::JOB) => ledger::warden::serve(),
            _ => {}
        }
    }
    base::heap::return_large_blocks();
    base::open_files::raise_limit();
    cli::main()
}
