//! What training needs of a device beyond its arithmetic.

use std::sync::Arc;

use graphmill_features::Hits;
use graphmill_kernels::{Block, Cpu, Device, ParallelTime};

use super::plan::Setup;
use crate::Result;
use crate::batch::Request;
use crate::data::{Indexed, Loaded};

/// Reads on the host the rows of some nodes: a table, and where each is in it.
pub(crate) type HostRows<'a> = &'a mut dyn FnMut(&[u32]) -> Result<Indexed>;

/// What one run keeps in a device's own memory, or has that device read from the host's.
pub(crate) trait Resident<D: Device>: Send + Sync {
    /// The blocks of a batch, if they are sampled on the device. `reversible` says per layer and
    /// relation whether a gradient will flow back over the edges.
    fn sample(
        &self,
        request: &Request<'_>,
        reversible: &[Vec<bool>],
    ) -> Option<Result<Vec<Block<D>>>>;

    /// Whether the graph lies on the device, so that sampling leaves the host nothing to do.
    fn has_graph(&self) -> bool;

    /// Whether batches get their features from [`fetch`](Self::fetch).
    fn has_features(&self) -> bool;

    /// The rows of `nodes`, if their type has features. What only the host can get comes from `read`.
    fn fetch(
        &self,
        node_type: usize,
        nodes: &D::Index,
        read: HostRows<'_>,
    ) -> Option<Result<Loaded<D>>>;

    /// Those of the caches of features and of neighbourhoods, since the last call.
    fn take_hits(&self) -> [Hits; 2];

    /// Adds up all ranks' `gradients` from device to device, or returns `false` if it cannot.
    fn sum(&self, gradients: &mut [&mut D::Buffer]) -> Result<bool>;
}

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
        setup: &'a Setup<'a, Self>,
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

    fn place<'a>(_: &'a Setup<'a, Self>, _: u64) -> Result<Option<Arc<dyn Resident<Self> + 'a>>> {
        Ok(None)
    }
}
