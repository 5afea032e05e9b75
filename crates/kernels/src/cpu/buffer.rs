//! Matrices in anonymous mappings: page-aligned, on huge pages, and reused from batch to batch.
//! Small ones lie on the heap.

use std::ops::{Deref, DerefMut, Range};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
const CACHE_LINE: usize = 64;
/// A mapping takes whole pages, and a model of many relations has thousands of small parameters.
const MIN_MAPPED_BYTES: usize = 16 << 10;

/// Bytes that begin at a cache line.
#[derive(Debug)]
enum Memory {
    Mapped(MmapMut),
    Heap { bytes: Box<[u8]>, start: usize },
}

impl Memory {
    fn zeroed(capacity: usize) -> Option<Self> {
        if capacity < MIN_MAPPED_BYTES {
            let bytes = vec![0_u8; capacity + CACHE_LINE - 1].into_boxed_slice();
            let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
            return Some(Self::Heap { bytes, start });
        }
        let memory = MmapMut::map_anon(capacity).ok()?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage); // Only a hint.
        Some(Self::Mapped(memory))
    }
}

impl Deref for Memory {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(memory) => memory,
            Self::Heap { bytes, start } => &bytes[*start..],
        }
    }
}

impl DerefMut for Memory {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Mapped(memory) => memory,
            Self::Heap { bytes, start } => &mut bytes[*start..],
        }
    }
}

/// A row-major matrix of `f32` in host memory.
#[derive(Debug, Default)]
pub struct Buffer {
    memory: Option<Memory>,
    rows: usize,
    width: usize,
}

impl Buffer {
    /// It has no margin to grow into, which a limit on the process's memory would count.
    pub(super) fn zeros(rows: usize, width: usize) -> Result<Self> {
        let mut buffer = Self::default();
        buffer.reshape_with_margin(rows, width, |_| 0)?;
        Ok(buffer)
    }

    /// Sets the shape and lends the values, which are left over from earlier use.
    pub(super) fn reshape(&mut self, rows: usize, width: usize) -> Result<&mut [f32]> {
        // Batches vary in size. Pages of the margin cost nothing until they are touched.
        self.reshape_with_margin(rows, width, |bytes| bytes / 8)
    }

    fn reshape_with_margin(
        &mut self,
        rows: usize,
        width: usize,
        margin: impl FnOnce(usize) -> usize,
    ) -> Result<&mut [f32]> {
        let out_of_memory = || Error::OutOfMemory { rows, width };
        let bytes = rows.checked_mul(width * size_of::<f32>()).ok_or_else(out_of_memory)?;
        if bytes > self.capacity() {
            *self = Self::default();
            let mut capacity = bytes.saturating_add(margin(bytes));
            if capacity >= 4 * HUGE_PAGE {
                capacity =
                    capacity.checked_next_multiple_of(HUGE_PAGE).ok_or_else(out_of_memory)?;
            }
            self.memory = Some(Memory::zeroed(capacity).ok_or_else(out_of_memory)?);
        }
        (self.rows, self.width) = (rows, width);
        Ok(self.values_mut())
    }

    fn capacity(&self) -> usize {
        self.memory.as_ref().map_or(0, |memory| memory.len())
    }

    #[inline]
    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// All its values, row after row.
    #[inline]
    pub fn values(&self) -> &[f32] {
        let bytes = self.rows * self.width * size_of::<f32>();
        self.memory.as_ref().map_or(&[], |memory| bytemuck::cast_slice(&memory[..bytes]))
    }

    #[inline]
    pub(super) fn values_mut(&mut self) -> &mut [f32] {
        let bytes = self.rows * self.width * size_of::<f32>();
        self.memory
            .as_mut()
            .map_or(&mut [], |memory| bytemuck::cast_slice_mut(&mut memory[..bytes]))
    }

    #[inline]
    pub(super) fn row(&self, row: usize) -> &[f32] {
        self.span(row..row + 1)
    }

    #[inline]
    pub(super) fn span(&self, rows: Range<usize>) -> &[f32] {
        &self.values()[rows.start * self.width..rows.end * self.width]
    }
}

/// Buffers that operations borrow for their temporaries.
#[derive(Debug, Default)]
pub(super) struct Pool(Mutex<Vec<Buffer>>);

/// A buffer that goes back to its [`Pool`].
pub(super) struct Lent<'a> {
    buffer: Buffer,
    pool: &'a Pool,
}

impl Pool {
    fn free(&self) -> MutexGuard<'_, Vec<Buffer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The smallest buffer that is large enough, and of those the last to be used; or else the
    /// largest, grown. Its values are left over from that use.
    pub fn lend(&self, rows: usize, width: usize) -> Result<Lent<'_>> {
        let (bytes, mut free) = (rows * width * size_of::<f32>(), self.free());
        let misfit =
            |&at: &usize| (free[at].capacity() < bytes, free[at].capacity().abs_diff(bytes));
        let best = (0..free.len()).rev().min_by_key(misfit);
        let mut lent =
            Lent { buffer: best.map(|at| free.remove(at)).unwrap_or_default(), pool: self };
        drop(free);
        lent.reshape(rows, width)?;
        Ok(lent)
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        self.pool.free().push(std::mem::take(&mut self.buffer));
    }
}

impl Deref for Lent<'_> {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl DerefMut for Lent<'_> {
    fn deref_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}
