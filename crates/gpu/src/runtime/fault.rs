//! The failures of a device, which may be noticed after the call that caused them has returned.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};

/// Why a driver did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("out of memory")]
    OutOfMemory,
    #[error("{0}")]
    Other(String),
}

impl From<&str> for Failure {
    fn from(reason: &str) -> Self {
        Self::Other(reason.into())
    }
}

/// The first failure of a device. It stays, since any later result may build on the skipped work.
#[derive(Clone, Debug, Default)]
pub struct Fault(Arc<OnceLock<Failure>>);

impl Fault {
    pub fn record(&self, failure: Failure) {
        self.0.get_or_init(|| failure);
    }

    pub fn check(&self) -> Result<(), Failure> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `call` unless the device has failed, and records its failure. A panic counts as one,
    /// because wgpu panics when a device is lost.
    pub fn guard<T>(&self, call: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        self.check()?;
        let result = panic::catch_unwind(AssertUnwindSafe(call));
        let result = result.unwrap_or_else(|panic| Err(message(&*panic).into()));
        let result = result.inspect_err(|failure| self.record(failure.clone()));
        self.check().and(result)
    }
}

fn message(payload: &dyn Any) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("a panic")
}
