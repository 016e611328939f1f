//! Tunes glibc's heap.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn tune() {
    const LARGE: i32 = 1 << 20;
    // SAFETY: `mallopt` takes plain integers, and sets them under the allocator's own lock.
    unsafe {
        // Left alone, glibc raises both thresholds to fit the largest block that was ever freed,
        // and each thread then holds on to tens of megabytes of what guests have handed over.
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE);
        // Each round allocates blocks large enough to have the bins of small ones merged again.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

/// Gives the system what is free in the midst of the heap, as much is after a burst of work.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn trim() {
    // SAFETY: it takes a plain integer, and works under the allocator's own locks.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn trim() {}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
