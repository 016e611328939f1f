//! Stepwell runs the steps of an agent's job as sandboxed WebAssembly components.
//!
//! Each module may use only those after it in this list: [`cli`], [`control`], [`worker`],
//! [`sandbox`], [`ledger`], [`store`], [`run`], [`plan`], [`base`].

mod base;
mod cli;
mod control;
mod ledger;
mod plan;
mod run;
mod sandbox;
mod store;
mod worker;

fn main() -> std::process::ExitCode {
    cli::main()
}
