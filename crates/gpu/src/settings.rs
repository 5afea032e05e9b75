//! What can be chosen about a device.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What the factors of matrix products are rounded to. Sums and stored values are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Not rounded.
    #[default]
    F32,
    /// 11 significant bits.
    Tf32,
    /// 8 significant bits.
    Bf16,
}

/// How a device is used.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The precision of matrix products.
    pub precision: Precision,
    /// The most bytes to allocate, if less than the device has.
    pub memory: Option<u64>,
    /// The most bytes in one buffer, if less than the driver allows.
    pub largest_buffer: Option<u64>,
    /// Whether matrix products use our own kernels even where cuBLAS is installed.
    pub avoids_cublas: bool,
    /// A folder for CUDA's compiled kernels. The first to open a device in a process decides it.
    pub kernel_cache: Option<PathBuf>,
}

/// Where a table of features or a graph is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// On the host, which copies what each batch needs to the device.
    Cpu,
    /// In page-locked host memory, which a CUDA kernel reads itself. On other devices, as `Cpu`.
    Pinned,
    /// On the device.
    Gpu,
}

/// How much host memory [`Placement::Pinned`] may take for copies of what the driver will not lock
/// where it lies.
#[derive(Debug)]
pub struct CopyAllowance {
    limit: u64,
    taken: AtomicU64,
}

impl CopyAllowance {
    /// Up to `limit` bytes in all.
    pub const fn new(limit: u64) -> Self {
        Self { limit, taken: AtomicU64::new(0) }
    }

    /// The bytes that have been copied.
    pub fn taken(&self) -> u64 {
        self.taken.load(Relaxed)
    }

    /// Whether there was room for `bytes` more.
    pub(crate) fn take(&self, bytes: u64) -> bool {
        let add = |taken: u64| taken.checked_add(bytes).filter(|&sum| sum <= self.limit);
        self.taken.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}
