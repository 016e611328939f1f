//! How wasmtime is set up.

use std::num::NonZeroUsize;

use stepwell_rules::base::caps::{HostCaps, OverCap};
use wasmtime::component::Component;
use wasmtime::{Config, Engine, PoolingAllocationConfig, Result};

/// Deep enough to reach the step's own code from inside the panic machinery.
const BACKTRACE_FRAMES: NonZeroUsize = NonZeroUsize::new(40).unwrap();
/// One unit in the pool is one memory and this many tables, which suits a usual component.
const TABLES_PER_UNIT: u32 = 4;
/// Of memories or of tables, as WebAssembly's validator allows.
const MOST_PER_MODULE: u32 = 100;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// The start of a used memory is reset by hand, which is cheaper than faulting its pages in again.
/// The runs that execute at once share this much of that, each within the bounds.
const RESIDENT_BYTES_IN_ALL: usize = 16 << 20;
const FEWEST_RESIDENT_BYTES: usize = 256 << 10;
/// Enough for all of a small script.
const MOST_RESIDENT_BYTES: usize = 2 << 20;

/// What the host's own frames may take, on top of the guest's.
const HOST_STACK_BYTES: usize = 1 << 20;

/// How guests' memories are laid out, which compiled code depends on.
#[derive(Clone, Copy)]
pub enum Layout {
    /// Each has 4 GiB of address space, and needs no bounds checks.
    Sparse,
    /// Each takes about what it uses.
    Dense,
}

impl Layout {
    /// The settings of a deterministic engine.
    pub fn config(self, caps: &HostCaps) -> Config {
        let (mut config, stack) = (Config::new(), caps.stack.amount);
        config
            .consume_fuel(true)
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .max_wasm_stack(stack)
            .async_stack_size((stack + HOST_STACK_BYTES).next_multiple_of(1 << 16))
            .wasm_backtrace_max_frames(Some(BACKTRACE_FRAMES));
        if let Self::Dense = self {
            config.memory_reservation(16 << 20).memory_reservation_for_growth(16 << 20);
        }
        config
    }
}

/// An engine with room for `units` instances at once. Their pool reserves terabytes of address
/// space, which some machines refuse.
pub fn new(units: u32, concurrency: u16, caps: &HostCaps) -> Result<(Engine, Layout)> {
    let pool = pool(units, concurrency, caps);
    match Engine::new(Layout::Sparse.config(caps).allocation_strategy(pool)) {
        Ok(engine) => Ok((engine, Layout::Sparse)),
        Err(_) => Ok((Engine::new(&Layout::Dense.config(caps))?, Layout::Dense)),
    }
}

/// Reusing mappings makes a fresh instance several times cheaper than mapping it anew.
fn pool(units: u32, concurrency: u16, caps: &HostCaps) -> PoolingAllocationConfig {
    let resident = RESIDENT_BYTES_IN_ALL / usize::from(concurrency).next_power_of_two();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(units)
        .total_core_instances(units * caps.instances.amount as u32)
        .total_stacks(units)
        .total_memories(units)
        .total_tables(units * TABLES_PER_UNIT)
        // `units_for` applies the caps on these, with a better error.
        .max_memories_per_module(MOST_PER_MODULE)
        .max_tables_per_module(MOST_PER_MODULE)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .linear_memory_keep_resident(resident.clamp(FEWEST_RESIDENT_BYTES, MOST_RESIDENT_BYTES))
        .table_keep_resident(64 << 10)
        .pagemap_scan(wasmtime::Enabled::Auto);
    pool
}

/// How many units one instance of a component takes.
pub fn units_for(component: &Component, caps: &HostCaps) -> Result<u32, OverCap> {
    let needs = component.resources_required();
    let (memories, tables) = needs.map_or((1, 0), |needs| (needs.num_memories, needs.num_tables));
    caps.memories.check("the number of its memories", memories as usize)?;
    caps.tables.check("the number of its tables", tables as usize)?;
    Ok(memories.max(tables.div_ceil(TABLES_PER_UNIT)).max(1))
}
