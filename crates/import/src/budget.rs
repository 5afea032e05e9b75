//! The memory that an import may take.

use graphmill_base::Size;

use crate::{Error, Result};

/// The program, and the buffers that files are read and written through.
const BASE_MEMORY: u64 = 192 << 20;
const MIN_SORT_MEMORY: u64 = 16 << 20;
/// The least budget has this much for ids and labels, so that it is enough for a small graph.
const MIN_HELD_MEMORY: u64 = 16 << 20;

/// The most bytes that the process may hold.
#[derive(Clone, Copy)]
pub(crate) struct Budget(pub u64);

impl Budget {
    /// What is left beside `held` bytes; an error if that is too little to go on.
    pub fn spare(self, held: u64, purpose: &str) -> Result<u64> {
        let least = held.max(MIN_HELD_MEMORY).saturating_add(BASE_MEMORY + MIN_SORT_MEMORY);
        if self.0 < least {
            // The two sizes may print alike, so the difference is said too.
            let missing = Size(least - self.0);
            let (least, budget) = (Size(least), Size(self.0));
            return Err(Error::Memory(format!(
                "{purpose} needs {least} of memory, and --memory or the machine allows {budget}; \
                 allow at least {missing} more"
            )));
        }
        Ok(self.0 - BASE_MEMORY - held)
    }
}
