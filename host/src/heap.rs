//! Keeps the heap from holding on to the large buffers that guests hand over.

/// Left alone, glibc raises both thresholds to fit the largest block that was ever freed, and each
/// thread then keeps tens of megabytes.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn return_large_blocks() {
    const LARGE: i32 = 1 << 20;
    // SAFETY: `mallopt` takes plain integers, and sets them under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn return_large_blocks() {}
