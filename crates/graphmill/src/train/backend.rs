//! What training needs of a device beyond its arithmetic.

use std::sync::Arc;

use graphmill_kernels::{Cpu, Device, ParallelTime};

use super::plan::TrainingPlan;
use crate::Result;
use crate::batch::Resident;

/// A device that a run can be placed on.
pub(crate) trait Backend: Device {
    /// What it is, for people.
    fn name(&self) -> String;

    /// How its operations have run since the last call, if that is on the host's threads.
    fn take_parallel_time(&self) -> Option<ParallelTime> {
        None
    }

    /// Puts the graph and the features where they are to be, leaving room for `needed` bytes.
    fn place<'a>(
        plan: &'a TrainingPlan<'a, Self>,
        needed: u64,
    ) -> Result<Option<Arc<dyn Resident<Self> + 'a>>>;
}

impl Backend for Cpu {
    fn name(&self) -> String {
        self.instruction_set().into()
    }

    fn take_parallel_time(&self) -> Option<ParallelTime> {
        Some(self.take_times())
    }

    fn place<'a>(
        _: &'a TrainingPlan<'a, Self>,
        _: u64,
    ) -> Result<Option<Arc<dyn Resident<Self> + 'a>>> {
        Ok(None)
    }
}
