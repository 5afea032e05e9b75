//! What the pool needs of a driver.

use std::any::Any;

use super::Failure;

/// One allocation on a device, in its driver's own type.
#[derive(Debug)]
pub struct Memory(Box<dyn Any + Send + Sync>);

impl Memory {
    pub fn new(allocation: impl Any + Send + Sync) -> Self {
        Self(Box::new(allocation))
    }

    /// The allocation, for the driver that made it.
    pub fn of_driver<T: Any>(&self) -> Result<&T, Failure> {
        self.0.downcast_ref().ok_or_else(|| "it was given another device's memory".into())
    }
}

/// Hands out the memory of one device, to any thread.
pub trait Allocator: Send + Sync {
    /// The result must not be dropped before all work on it has [finished](Self::finish).
    fn allocate(&self, bytes: u64) -> Result<Memory, Failure>;

    /// Waits for all work that is queued on the device.
    fn finish(&self) -> Result<(), Failure>;
}
