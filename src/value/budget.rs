//! Limits on what one input may grow to, so that time and memory stay in proportion to its size.

use std::cell::Cell;

use super::ParseError;

/// Keeping a byte costs about as much as comparing this many.
const COPY_COST: usize = 16;

pub struct Budget {
    /// How many more values may be built.
    values: Cell<usize>,
    /// JSON writes a key or an address once, but work on each value below it reads it again. This is
    /// how many more bytes may be read in that way.
    repeats: Cell<usize>,
}

impl Budget {
    pub fn for_input(bytes: usize) -> Self {
        Self { values: Cell::new(1_000_000 + bytes / 8), repeats: Cell::new((2 << 30) + 256 * bytes) }
    }

    pub fn spend(&self, values: usize) -> Result<(), ParseError> {
        self.values.set(self.values.get().checked_sub(values).ok_or(ParseError::TooMany)?);
        Ok(())
    }

    pub fn values_left(&self) -> usize {
        self.values.get()
    }

    /// For text that is read again.
    pub fn reread(&self, bytes: usize) -> Result<(), ParseError> {
        self.repeats.set(self.repeats.get().checked_sub(bytes).ok_or(ParseError::TooRepetitive)?);
        Ok(())
    }

    /// For text of which a plan or a report keeps another copy.
    pub fn copy(&self, bytes: usize) -> Result<(), ParseError> {
        self.reread(bytes.saturating_mul(COPY_COST))
    }
}
