//! Cache hints. Sampling and gathering run at the speed of the misses they keep in flight.

const CACHE_LINE: usize = 64;
/// Beyond these, the hardware's own prefetcher has picked up the stream.
const MAX_LINES: usize = 40;

/// Asks for the cache line of `items[at]`. There need not be such an item.
#[inline(always)]
pub fn prefetch<T>(items: &[T], at: usize) {
    request::<true>(items.as_ptr().wrapping_add(at).cast());
}

/// Asks for the cache lines of `items`.
#[inline(always)]
pub fn prefetch_all<T>(items: &[T]) {
    CacheLines::of(items).request();
}

/// The cache lines of a slice, to be asked for later. Only hints use it, so it borrows nothing.
#[derive(Clone, Copy, Debug)]
pub struct CacheLines {
    first: usize,
    count: usize,
}

impl CacheLines {
    /// Those of `items`, or of their beginning if they are many.
    #[inline(always)]
    pub fn of<T>(items: &[T]) -> Self {
        let (start, lead) = (items.as_ptr().addr(), items.as_ptr().addr() % CACHE_LINE);
        let count = (lead + size_of_val(items)).div_ceil(CACHE_LINE).min(MAX_LINES);
        Self { first: start - lead, count }
    }

    /// How many there are.
    #[inline(always)]
    pub fn count(self) -> usize {
        self.count
    }

    /// Asks for the first and the last, and so for the addresses of their pages.
    #[inline(always)]
    pub fn request_ends(self) {
        for line in [0, self.count.saturating_sub(1)] {
            request::<false>(std::ptr::without_provenance(self.first + line * CACHE_LINE));
        }
    }

    /// Asks for them. They go to the second level, which can await more at once.
    #[inline(always)]
    pub fn request(self) {
        for line in 0..self.count {
            request::<false>(std::ptr::without_provenance(self.first + line * CACHE_LINE));
        }
    }
}

#[inline(always)]
#[allow(unsafe_code)]
fn request<const FIRST_LEVEL: bool>(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch cannot fault or change anything observable.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if FIRST_LEVEL {
            _mm_prefetch::<_MM_HINT_T0>(address)
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address)
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM is part of AArch64, and a prefetch cannot fault or change anything observable.
    unsafe {
        use std::arch::asm;
        if FIRST_LEVEL {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        } else {
            asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
    let _ = address;
}
