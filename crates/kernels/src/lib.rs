//! The [`Device`] trait, over which every model is written once, and its CPU implementation.
//!
//! Most of a layer is one operation, [`Device::combine`]: gather, multiply, add and activate. Run
//! over reversed edges and transposed weights, the same operation is the gradient of its input.

mod cpu;
mod device;

pub use cpu::{Cpu, ParallelTime};
pub use device::bundle::{Bundle, MessageGradients, Messages};
pub use device::coefficients::Coefficients;
pub use device::operands::{
    Activation, AdamState, AdamStep, Attended, AttentionGradients, Block, Combine, Counted,
    Dropout, Function, Gather, Loss, Maxima, Multiplication, PairLoss, Product, Ranked, Route,
    Rows, Source, Term, WeightGradient, Weighting,
};
pub use device::{Device, Download};

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A buffer could not be allocated.
    #[error("out of memory for a {rows} x {width} matrix")]
    OutOfMemory {
        /// Its rows.
        rows: usize,
        /// Its columns.
        width: usize,
    },
    /// A GPU has no room for another buffer.
    #[error("out of memory on {device}")]
    DeviceFull {
        /// Its name.
        device: String,
    },
    /// Something that a kernel needs in one piece is larger than a GPU's largest buffer.
    #[error("a batch needs {bytes} bytes in one buffer, and {device} allows {limit}")]
    BufferTooLarge {
        /// Its name.
        device: String,
        /// What was needed.
        bytes: u64,
        /// The size of its largest buffer.
        limit: u64,
    },
    /// A GPU or its driver failed, and nothing computed on it since can be trusted.
    #[error("{device} failed: {reason}")]
    DeviceFailed {
        /// Its name.
        device: String,
        /// What the driver or the runtime said.
        reason: String,
    },
    /// The operands do not fit together, which is a fault in the caller.
    #[error("{operation} got {found} {what}, and expected {expected}")]
    Shape {
        /// The operation.
        operation: &'static str,
        /// What was counted.
        what: &'static str,
        /// The count in the operand.
        found: usize,
        /// The count that would fit.
        expected: usize,
    },
}

/// A result with this crate's [`Error`].
pub type Result<T = (), E = Error> = std::result::Result<T, E>;
