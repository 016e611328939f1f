//! One instance of the script engine, and the few functions that it imports.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use stepwell_rules::base::caps::{self, Caps, HostCaps};
use stepwell_rules::base::json::without_lone_surrogates;
use stepwell_rules::base::text;
use stepwell_rules::run::{Level, Trouble};
use wasmtime::{
    Caller, Error, InstancePre, Linker, Memory, Module, Result, Store, TypedFunc, format_err,
};

use super::protocol::{Message, Parts, Reply};
use crate::host_calls::YIELD_FUEL;
use crate::memory::MemoryCap;
use crate::trap::{self, RecentErrors};

/// The engine's stack comes first in its memory, and holds nothing between two turns.
const STACK_BYTES: usize = 512 << 10;
const WASM_PAGE: usize = 64 << 10;

pub type OpenFile = Box<dyn FnMut(&str) -> Result<Option<String>> + Send>;

/// The host's side of an instance.
pub struct Exchange {
    given: Vec<Bytes>,
    added: Vec<Bytes>,
    /// What the guest has handed over in this turn: as parts, and as log lines.
    added_bytes: usize,
    logged_bytes: usize,
    pub lines: Vec<(Level, String)>,
    /// Set only while a script's files are surveyed.
    pub open_file: Option<OpenFile>,
    caps: Caps,
    memory: MemoryCap,
}

pub struct Instance {
    pub store: Store<Exchange>,
    memory: Memory,
    turn: TypedFunc<(), ()>,
}

pub fn link(engine: &Module) -> Result<InstancePre<Exchange>> {
    type Call<'a> = Caller<'a, Exchange>;
    let mut linker = Linker::new(engine.engine());
    linker.func_wrap("stepwell", "part_size", |call: Call<'_>, part: u32| {
        Ok(call.data().part(part)?.len() as u32)
    })?;
    linker.func_wrap("stepwell", "read_part", |mut call: Call<'_>, part: u32, to: u32| {
        let part = call.data().part(part)?;
        Ok(memory_of(&mut call)?.write(call, to as usize, &part)?)
    })?;
    linker.func_wrap("stepwell", "add_part", |mut call: Call<'_>, from: u32, size: u32| {
        let (bytes, exchange) = borrow(&mut call, from, size)?;
        exchange.added_bytes += bytes.len() + size_of::<Bytes>();
        exchange
            .caps
            .host_call_bytes
            .check("what the script has handed over at once", exchange.added_bytes)?;
        exchange.added.push(Bytes::copy_from_slice(bytes));
        Ok(exchange.added.len() as u32 - 1)
    })?;
    linker.func_wrap("stepwell", "open_file", |mut call: Call<'_>, name: u32, size: u32| {
        let (name, Exchange { open_file, given, .. }) = borrow(&mut call, name, size)?;
        let Some(open) = open_file else { return Ok(-1) };
        let Some(text) = open(&String::from_utf8_lossy(name))? else { return Ok(-1) };
        given.push(text.into());
        Ok(given.len() as i32 - 1)
    })?;
    linker.func_wrap(
        "stepwell",
        "log_line",
        |mut call: Call<'_>, level: u32, from: u32, size: u32| {
            let (line, exchange) = borrow(&mut call, from, size)?;
            exchange.log(level, line);
            Ok(())
        },
    )?;
    linker.instantiate_pre(engine)
}

fn memory_of(call: &mut Caller<'_, Exchange>) -> Result<Memory> {
    call.get_export("memory")
        .and_then(|it| it.into_memory())
        .ok_or_else(|| format_err!("the engine has no memory"))
}

fn borrow<'a>(
    call: &'a mut Caller<'_, Exchange>,
    from: u32,
    size: u32,
) -> Result<(&'a [u8], &'a mut Exchange)> {
    let (memory, exchange) = memory_of(call)?.data_and_store_mut(call);
    let bytes = memory.get(from as usize..from as usize + size as usize);
    Ok((bytes.ok_or_else(|| format_err!("the engine has left its memory"))?, exchange))
}

impl Exchange {
    fn part(&self, number: u32) -> Result<Bytes> {
        self.given.get(number as usize).cloned().ok_or_else(|| format_err!("there is no such part"))
    }

    /// The first line past the cap is kept, so that the gate says that the rest is cut.
    fn log(&mut self, level: u32, line: &[u8]) {
        if self.logged_bytes <= self.caps.log.amount {
            let level = [Level::Debug, Level::Info, Level::Warn].get(level as usize).copied();
            let line = text::clip(&String::from_utf8_lossy(line), caps::MESSAGE_BYTES).into_owned();
            self.logged_bytes += line.len() + caps::LOG_LINE_OVERHEAD;
            self.lines.push((level.unwrap_or(Level::Error), line));
        }
    }
}

impl Instance {
    pub async fn new(
        engine: &InstancePre<Exchange>,
        memory: u64,
        caps: Caps,
        host: &Arc<HostCaps>,
    ) -> Result<Self> {
        let exchange = Exchange {
            given: Vec::new(),
            added: Vec::new(),
            added_bytes: 0,
            logged_bytes: 0,
            lines: Vec::new(),
            open_file: None,
            caps,
            memory: MemoryCap::new(memory, host.clone()),
        };
        let mut store = Store::new(engine.module().engine(), exchange);
        store.limiter(|exchange| &mut exchange.memory);
        store.fuel_async_yield_interval(Some(YIELD_FUEL))?;
        store.set_fuel(host.start_fuel.amount as u64)?;
        let instance = engine.instantiate_async(&mut store).await?;
        let memory = instance.get_memory(&mut store, "memory");
        let memory = memory.ok_or_else(|| format_err!("the engine has no memory"))?;
        let turn = instance.get_typed_func(&mut store, "turn")?;
        Ok(Self { store, memory, turn })
    }

    /// All of its state.
    pub fn heap(&self) -> &[u8] {
        self.memory.data(&self.store).get(STACK_BYTES..).unwrap_or_default()
    }

    /// The same, grown to `size` bytes.
    pub fn heap_mut(&mut self, size: usize) -> Result<&mut [u8]> {
        let lacking = (STACK_BYTES + size).saturating_sub(self.memory.data_size(&self.store));
        self.memory.grow(&mut self.store, lacking.div_ceil(WASM_PAGE) as u64)?;
        Ok(&mut self.memory.data_mut(&mut self.store)[STACK_BYTES..][..size])
    }

    /// Gives a fresh instance its runtime.
    pub async fn boot(&mut self, runtime: &'static str) -> Result<()> {
        self.exchange(vec![runtime.into()]).await.map(drop)
    }

    pub async fn send(&mut self, message: Message<'_>, Parts(mut parts): Parts) -> Result<Reply> {
        parts.insert(0, serde_json::to_vec(&message)?.into());
        let mut parts = self.exchange(parts).await?;
        let reply = parts.pop().unwrap_or_default();
        let reply =
            serde_json::from_str(&without_lone_surrogates(&String::from_utf8_lossy(&reply)))
                .map_err(|why| {
                    format_err!("the script has changed a built-in that its runtime needs: {why}")
                })?;
        Ok(Reply { parts: Parts(parts), ..reply })
    }

    async fn exchange(&mut self, given: Vec<Bytes>) -> Result<Vec<Bytes>> {
        let exchange = self.store.data_mut();
        (exchange.given, exchange.added_bytes, exchange.logged_bytes) = (given, 0, 0);
        self.turn.call_async(&mut self.store, ()).await?;
        self.store.data_mut().given.clear();
        Ok(mem::take(&mut self.store.data_mut().added))
    }
}

/// As [`trap::explain`], without the engine's frames, which say nothing about a script.
pub fn explain(error: &Error, fuel: Option<u64>, caps: &Caps, host: &HostCaps) -> Trouble {
    let mut trouble = trap::explain(error, fuel, caps, host, RecentErrors::default());
    trouble.message.truncate(trouble.message.find("\n  at function ").unwrap_or(usize::MAX));
    trouble
}
