//! Has glibc give large blocks back. Left alone, it keeps the largest that each thread has ever freed, and a backlog
//! of large mail then holds several times the memory that is in use.

pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (threshold, bytes) in [(nix::libc::M_MMAP_THRESHOLD, 512 << 10), (nix::libc::M_TRIM_THRESHOLD, 2 << 20)] {
        // SAFETY: it takes two integers, and no other thread is running yet.
        #[expect(unsafe_code)]
        unsafe {
            nix::libc::mallopt(threshold, bytes)
        };
    }
}
