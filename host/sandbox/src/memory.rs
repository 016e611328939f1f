//! One cap on all of an instance's memories and tables together.

use std::sync::Arc;

use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::base::shortage::Shortage;
use stepwell_rules::base::units::Size;
use wasmtime::{Error, ResourceLimiter, Result};

pub struct MemoryCap {
    cap: u64,
    used: u64,
    host: Arc<HostCaps>,
}

/// Ends the attempt. If the guest saw its allocation fail, the cause would be lost in its abort.
#[derive(Debug, thiserror::Error)]
#[error("the step asked for {} of memory, and its `memory` is {}", Size(*asked), Size(*cap))]
pub struct OutOfMemory {
    pub asked: u64,
    cap: u64,
}

impl MemoryCap {
    pub fn new(cap: u64, host: Arc<HostCaps>) -> Self {
        Self { cap, used: 0, host }
    }

    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: u64,
    ) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let more = (desired.saturating_sub(current) as u64).saturating_mul(unit);
        let asked = self.used.saturating_add(more);
        if asked > self.cap {
            // In whole MiB, because tables make the sum an odd number.
            let asked = asked.checked_next_multiple_of(1 << 20).unwrap_or(asked);
            return Err(OutOfMemory { asked, cap: self.cap }.into());
        }
        self.used = asked;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryCap {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    /// A guest must not see how much memory the machine has left, and then fail for it.
    fn memory_grow_failed(&mut self, error: Error) -> Result<()> {
        if shortage_behind(&error).is_some() { Err(error) } else { Ok(()) }
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, 8)
    }

    fn instances(&self) -> usize {
        self.host.instances.amount
    }

    fn memories(&self) -> usize {
        self.host.memories.amount
    }

    fn tables(&self) -> usize {
        self.host.tables.amount
    }
}

/// What the machine lacked, if that has caused an error of the engine.
pub fn shortage_behind(error: &Error) -> Option<Shortage> {
    let is_allocation = error.is::<wasmtime::OutOfMemory>();
    is_allocation.then_some(Shortage::Memory).or_else(|| error.chain().find_map(Shortage::behind))
}
