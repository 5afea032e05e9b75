//! Cache hints. Sampling and gathering run at the speed of the misses they keep in flight.

const CACHE_LINE: usize = 64;

/// Asks for the cache line of `items[at]`; does nothing if there is no such item.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(items: &[T], at: usize) {
    let Some(item) = items.get(at) else { return };
    let address = std::ptr::from_ref(item).cast::<i8>();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch neither reads nor writes anything observable.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM is part of AArch64, and a prefetch neither reads nor writes anything observable.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for the cache lines of `items`, up to the point where the hardware's own prefetcher has
/// picked up the stream.
#[inline(always)]
pub fn prefetch_all<T>(items: &[T]) {
    let length = items.len().min(16 * CACHE_LINE / size_of::<T>());
    for at in (0..length).step_by(CACHE_LINE / size_of::<T>()) {
        prefetch(items, at);
    }
    prefetch(items, length.wrapping_sub(1));
}
