//! Gives a helper that gets no more memory an exit code of its own. Rust would abort, as it does
//! for other causes too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

use super::exit::Exit;

static IS_HELPER: AtomicBool = AtomicBool::new(false);

pub(super) fn exit_when_out_of_memory() {
    IS_HELPER.store(true, Ordering::Relaxed);
}

/// The system's allocator. A program that serves as a helper can make this its global one, so that
/// a job which passes its cap on memory is reported as that, and not as a crash.
pub struct HelperAllocator;

// SAFETY: each call goes to the system's allocator as it came, and its result comes back unchanged.
#[allow(unsafe_code, unsafe_op_in_unsafe_fn)]
unsafe impl GlobalAlloc for HelperAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(System.alloc(layout))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(System.alloc_zeroed(layout))
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(System.realloc(block, layout, size))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout);
    }
}

#[allow(unsafe_code)]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() && IS_HELPER.load(Ordering::Relaxed) {
        // SAFETY: `_exit` takes an integer, and runs no code of this process.
        unsafe { libc::_exit(Exit::OutOfMemory as i32) }
    }
    block
}
