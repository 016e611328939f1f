//! Serves a round's first allocations from memory that its instance starts with.
//!
//! The standard allocator begins by growing the memory. That, and shrinking it for the next round,
//! are system calls which cost the host more than a small round does.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const BYTES: usize = 64 << 10;

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ARENA: Arena = Arena::new();

/// Hands each of its bytes out once, and leaves whatever does not fit to [`System`].
struct Arena {
    bytes: UnsafeCell<[u8; BYTES]>,
    used: AtomicUsize,
}

// SAFETY: `used` gives each caller a range of `bytes` that no other gets.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self { bytes: UnsafeCell::new([0; BYTES]), used: AtomicUsize::new(0) }
    }

    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let base = self.bytes.get().cast::<u8>();
        let start =
            |used: usize| (base.addr() + used).next_multiple_of(layout.align()) - base.addr();
        let end = |used| start(used).checked_add(layout.size()).filter(|&end| end <= BYTES);
        let used = self.used.fetch_update(Relaxed, Relaxed, end).ok()?;
        Some(base.wrapping_add(start(used)))
    }

    fn has(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < BYTES
    }
}

// SAFETY: a block of the arena is aligned, still zero, and never handed out again. Any other
// block comes from `System`, and goes back to it.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.has(block) {
            // SAFETY: the block is `System`'s.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the block is live, and that `size` suits its alignment.
        unsafe {
            if !self.has(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes_inside_the_arena_and_beyond_it() {
        let arena = Arena::new();
        let make = |number: u8| {
            let small =
                Layout::from_size_align(1 + usize::from(number), 1 << (number % 8)).unwrap();
            let large = Layout::from_size_align(3 * small.size(), small.align()).unwrap();
            // SAFETY: each block is used within its layout, which is not empty.
            unsafe {
                let block = arena.alloc_zeroed(small);
                assert!(std::slice::from_raw_parts(block, small.size()).iter().all(|&b| b == 0));
                block.write_bytes(number, small.size());
                (number, arena.realloc(block, small, large.size()), large)
            }
        };
        let blocks: Vec<_> = (0..=255).map(make).collect();
        assert!(arena.has(blocks[0].1) && !arena.has(blocks[255].1));
        for (number, block, layout) in blocks {
            assert_eq!(block.addr() % layout.align(), 0);
            // SAFETY: the first third of the block was written above.
            unsafe {
                let kept = std::slice::from_raw_parts(block, layout.size() / 3);
                assert!(kept.iter().all(|&byte| byte == number));
                arena.dealloc(block, layout);
            }
        }
    }
}
