//! Makes glibc return freed memory to the system.

/// By default glibc raises its thresholds to the largest block ever freed, so a backlog of large mail can hold several
/// times the memory that is in use. Call this before any thread starts.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (threshold, bytes) in [(nix::libc::M_MMAP_THRESHOLD, 512 << 10), (nix::libc::M_TRIM_THRESHOLD, 2 << 20)] {
        // SAFETY: `mallopt` takes two integers, and no other thread is running yet.
        #[expect(unsafe_code)]
        unsafe {
            nix::libc::mallopt(threshold, bytes)
        };
    }
}

/// Returns the free pages of every thread's heap. After bulk work they can be most of the daemon's memory.
pub fn return_free_pages() {
    // SAFETY: `malloc_trim` takes an integer, and locks each heap that it trims.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
