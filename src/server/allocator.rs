//! The allocator's defaults suit `diff`, which is over in a moment, and not a service with a limit on memory.

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_remap_threshold};

pub fn keep_memory_low() {
    // From these sizes on, in KiB, a buffer grows without a copy, and goes back to the system when it is freed.
    mimalloc::option_set(mi_option_remap_threshold, 1 << 10);
    mimalloc::option_set(mi_option_arena_purge_immediate_size, 8 << 10);
    // Huge pages would double the memory for a plan of a few megabytes.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
}
