//! How wasmtime is set up.

use std::num::NonZeroUsize;

use wasmtime::component::Component;
use wasmtime::{Config, Engine, PoolingAllocationConfig, Result};

use super::memory::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLES};

/// Deep enough to reach the step's own code from inside the panic machinery.
const BACKTRACE_FRAMES: NonZeroUsize = NonZeroUsize::new(40).unwrap();
/// One seat in the pool is one memory and this many tables, which suits a usual component.
const TABLES_PER_SEAT: u32 = 4;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// A used memory is reset by hand up to here, which is cheaper than faulting its pages in again.
const RESIDENT_BYTES: usize = 256 << 10;

/// A deterministic engine with room for `seats` instances at once.
pub fn new(seats: u32) -> Result<Engine> {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_backtrace_max_frames(Some(BACKTRACE_FRAMES));
    Engine::new(config.clone().allocation_strategy(pool(seats))).or_else(|_| {
        // The pool reserves a terabyte of address space. Where that is refused, guests take what
        // they use, and pay for it with bounds checks.
        let spare = 16 << 20;
        Engine::new(config.memory_reservation(spare).memory_reservation_for_growth(spare))
    })
}

/// Reusing mappings makes a fresh instance several times cheaper than mapping it anew.
fn pool(seats: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(seats)
        .total_core_instances(seats * MAX_INSTANCES)
        .total_stacks(seats)
        .total_memories(seats)
        .total_tables(seats * TABLES_PER_SEAT)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .linear_memory_keep_resident(RESIDENT_BYTES)
        .table_keep_resident(64 << 10)
        .pagemap_scan(wasmtime::Enabled::Auto);
    pool
}

/// How many seats one instance of a component takes.
pub fn seats_for(component: &Component) -> u32 {
    let most = MAX_MEMORIES.max(MAX_TABLES.div_ceil(TABLES_PER_SEAT));
    let needs = component.resources_required();
    needs.map_or(most, |needs| {
        needs.num_memories.max(needs.num_tables.div_ceil(TABLES_PER_SEAT)).clamp(1, most)
    })
}
