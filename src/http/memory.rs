//! Counts the memory that request bodies take.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A share up to this size may use the memory that larger ones must leave free.
const SMALL_SHARE: usize = 256 << 10;

/// Memory that bodies may take. A request that finds too little is refused, not queued.
pub struct Budget {
    size: usize,
    taken: AtomicUsize,
}

/// A request's share of a [`Budget`], returned when dropped.
pub struct Share<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(size: usize) -> Self {
        Self { size, taken: 0.into() }
    }

    pub fn share(&self) -> Share<'_> {
        Share { budget: self, bytes: 0 }
    }
}

impl Share<'_> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False if the budget has too little.
    pub fn grow(&mut self, bytes: usize) -> bool {
        let Budget { size, taken } = self.budget;
        let most = if self.bytes + bytes > SMALL_SHARE { size - size / 16 } else { *size };
        let granted =
            taken.fetch_update(Relaxed, Relaxed, |taken| Some(taken + bytes).filter(|it| *it <= most)).is_ok();
        if granted {
            self.bytes += bytes;
        }
        granted
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.taken.fetch_sub(self.bytes, Relaxed);
    }
}
