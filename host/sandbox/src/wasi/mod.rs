//! WASI 0.2 as a guest sees it: no environment, files or sockets, the round's own time and
//! randomness, output that goes to the step's log, and HTTP through the ledger.
//!
//! wasmtime's implementation is linked whole. Then each function is replaced whose answer would
//! depend on real time or on the scheduler.

mod clock;
mod heads;
mod http;
mod poll;
mod random;
mod requests;
mod state;
mod streams;
mod timer;

use rand::RngExt;
use stepwell_rules::run::Level;
use wasmtime::Result;
use wasmtime::component::Linker;
use wasmtime_wasi::p2::bindings::random::insecure::Host as Insecure;
use wasmtime_wasi::p2::bindings::random::random::Host as Secure;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub use self::clock::Clock;
pub use self::state::Wasi;
use self::streams::Lines;
pub use self::streams::{Outlet, Spool};
use super::guest::{Guest, random_stream};
use crate::guest_call::GuestCall;

/// The release that wasmtime defines. A guest may import any of the series.
const VERSION: &str = "0.2.12";

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    linker.allow_shadowing(true);
    let name = |interface: &str| format!("wasi:{interface}@{VERSION}");
    timer::replace(&mut linker.instance(&name("clocks/monotonic-clock"))?)?;
    poll::replace(&mut linker.instance(&name("io/poll"))?)?;
    random::replace(
        &mut linker.instance(&name("random/random"))?,
        "get-random-bytes",
        Secure::get_random_bytes,
    )?;
    random::replace(
        &mut linker.instance(&name("random/insecure"))?,
        "get-insecure-random-bytes",
        Insecure::get_insecure_random_bytes,
    )?;
    heads::replace(&mut linker.instance(&name("http/types"))?)?;
    http::replace_types(&mut linker.instance(&name("http/types"))?)?;
    http::replace_handler(&mut linker.instance(&name("http/outgoing-handler"))?)?;
    linker.allow_shadowing(false);
    Ok(())
}

impl Guest {
    fn wasi_context(&self) -> WasiCtx {
        let log = |wrap| Outlet::new(Lines::new(self.messages.clone(), wrap, self.caps.log));
        let mut context = WasiCtx::builder();
        match &self.wasi.pipes {
            Some((stdin, stdout)) => context
                .arg("program")
                .stdin(MemoryInputPipe::new(stdin.clone()))
                .stdout(stdout.clone()),
            None => context.stdout(log(|line| GuestCall::Log(Level::Info, line))),
        }
        .stderr(log(GuestCall::Stderr))
        .wall_clock(self.clock.clone())
        .monotonic_clock(self.clock.clone())
        .secure_random(random_stream(self.seed, "wasi"))
        .insecure_random(random_stream(self.seed, "wasi-insecure"))
        .insecure_random_seed(random_stream(self.seed, "wasi-seed").random())
        .max_random_size(self.caps.random.amount as u64)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .build()
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let context = self.wasi.context.take().unwrap_or_else(|| self.wasi_context());
        WasiCtxView { ctx: self.wasi.context.insert(context), table: &mut self.handles }
    }
}
