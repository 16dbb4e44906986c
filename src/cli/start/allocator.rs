//! Makes glibc return large freed blocks to the system. By default it raises its thresholds to the largest block ever
//! freed, so a backlog of large mail can hold several times the memory that is in use.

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
