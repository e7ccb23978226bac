//! The process's memory.

/// glibc keeps what each of its arenas has ever needed, and threads that come and go spread over them all.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
