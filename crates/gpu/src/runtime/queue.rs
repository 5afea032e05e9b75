//! What this crate needs of a driver. CubeCL only translates kernels; a [`Queue`] runs them.

use super::allocator::Allocator;
use super::launch::Launch;
use super::{Bound, Failure, Stream};

/// The most bytes that travel between the host and the device at once.
pub const PIECE_BYTES: usize = 16 << 20;

/// A copy on its way to the host.
pub trait Arrival: Send {
    /// Whether [`read`](Self::read) would not have to wait.
    fn is_here(&mut self) -> bool;

    /// Waits for the copy, and fills `out`, which is of its size.
    fn read(self: Box<Self>, out: &mut [u8]) -> Result<(), Failure>;
}

/// Takes work for one device, from any thread.
pub trait Queue: Allocator {
    /// The bytes that could be allocated now, where the driver tells.
    fn free_memory(&self) -> Option<u64>;

    /// Has `fill` write the bytes on the host, and queues their copy.
    fn upload(
        &self,
        stream: Stream,
        to: Bound,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), Failure>;

    fn launch(&self, stream: Stream, launch: &Launch) -> Result<(), Failure>;

    /// Queues a copy to the host.
    fn download(&self, stream: Stream, from: Bound) -> Result<Box<dyn Arrival + '_>, Failure>;
}
