//! Clears what is freed, so that a checkpoint holds nothing that the script has dropped.

use std::alloc::{GlobalAlloc, Layout};

use dlmalloc::GlobalDlmalloc;

struct Clearing;

#[global_allocator]
static ALLOCATOR: Clearing = Clearing;

// SAFETY: it is `GlobalDlmalloc`, and writes only to a block that its caller is giving up.
unsafe impl GlobalAlloc for Clearing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that this needs.
        unsafe { GlobalDlmalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller owns this block, which has this layout.
        unsafe {
            block.write_bytes(0, layout.size());
            GlobalDlmalloc.dealloc(std::hint::black_box(block), layout);
        }
    }

    /// Left as it is, since an array or a text that grows in place is far cheaper.
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are those that this needs.
        unsafe { GlobalDlmalloc.realloc(block, layout, size) }
    }
}
