//! Large arrays that are used at random.

use std::alloc::{Layout, handle_alloc_error};
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

/// An array of zeros that takes memory as it is touched, in huge pages where the system has them:
/// with small ones, nearly every access would miss the TLB.
pub(super) struct Zeroed<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Zeroed<T> {
    pub fn try_new(length: usize) -> io::Result<Self> {
        let memory = MmapMut::map_anon(length.saturating_mul(size_of::<T>()))?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self(memory, PhantomData))
    }

    /// Aborts without memory, as a vector does.
    pub fn new(length: usize) -> Self {
        let layout = Layout::array::<T>(length).unwrap_or(Layout::new::<T>());
        Self::try_new(length).unwrap_or_else(|_| handle_alloc_error(layout))
    }
}

impl<T: Pod> Deref for Zeroed<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Zeroed<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
