//! The two lanes that work is queued in.

/// Where work is queued. On CUDA the two streams run side by side; other drivers have one queue.
///
/// The choice only changes the speed: work that touches the same buffer always runs in the order in
/// which it was queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// The model's arithmetic.
    Steps,
    /// Sampling, and copies to the device.
    Batches,
}
