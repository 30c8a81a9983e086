//! Counts the memory that request bodies take, and keeps the process close to that count.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_remap_threshold};

/// A share up to this size may use the memory that larger ones must leave free.
const SMALL_SHARE: usize = 256 << 10;
/// Huge pages speed a large plan up, but they double the memory for one of a few megabytes.
const WORTH_HUGE_PAGES: usize = 24 << 20;

/// The allocator's defaults suit `diff`, which is over in a moment, and not a service that has a limit.
fn tune_allocator() {
    // From these sizes on, in KiB, a buffer grows without a copy, and goes back to the system when it is freed.
    mimalloc::option_set(mi_option_remap_threshold, 1 << 10);
    mimalloc::option_set(mi_option_arena_purge_immediate_size, 8 << 10);
    allow_huge_pages(false);
}

fn allow_huge_pages(_allowed: bool) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(!_allowed);
}

/// Memory that bodies may take. A request that finds too little is refused, not queued.
pub struct Pool {
    size: usize,
    taken: AtomicUsize,
    pub for_plans: bool,
}

/// A request's share of a [`Pool`], returned when dropped.
pub struct Share<'a> {
    pool: &'a Pool,
    bytes: usize,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { size, taken: 0.into(), for_plans: false }
    }

    /// The one pool that is large enough to decide how the process gets its memory.
    pub fn for_plans(size: usize) -> Self {
        tune_allocator();
        Self { for_plans: true, ..Self::new(size) }
    }

    pub fn share(&self) -> Share<'_> {
        Share { pool: self, bytes: 0 }
    }

    fn changed(&self, from: usize, to: usize) {
        if self.for_plans && (from < WORTH_HUGE_PAGES) != (to < WORTH_HUGE_PAGES) {
            allow_huge_pages(self.taken.load(Relaxed) >= WORTH_HUGE_PAGES);
        }
    }
}

impl Share<'_> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False if the pool has too little.
    pub fn grow(&mut self, bytes: usize) -> bool {
        let Pool { size, taken, .. } = self.pool;
        let most = if self.bytes + bytes > SMALL_SHARE { size - size / 16 } else { *size };
        let Ok(before) = taken.fetch_update(Relaxed, Relaxed, |taken| Some(taken + bytes).filter(|it| *it <= most))
        else {
            return false;
        };
        self.pool.changed(before, before + bytes);
        self.bytes += bytes;
        true
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let before = self.pool.taken.fetch_sub(self.bytes, Relaxed);
        self.pool.changed(before, before - self.bytes);
    }
}
