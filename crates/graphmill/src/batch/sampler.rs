//! The sampler that the settings choose.

use std::num::NonZeroU32;
use std::sync::Arc;

use graphmill_cluster::RemoteSampler;
use graphmill_kernels::Device;
use graphmill_sample::{LaborSampler, NeighborSampler, Sampler, WeightedSampler};

use crate::config::{Sampler as Choice, Settings};
use crate::data::BoundData;

/// LABOR with its options, if that is the sampler.
pub(crate) fn labor(settings: &Settings) -> Option<LaborSampler> {
    match settings.sampler {
        Choice::Neighbor | Choice::Weighted | Choice::Latest => None,
        Choice::Labor => Some(LaborSampler {
            layer_dependency: settings.layer_dependency.unwrap_or(false),
            batch_dependency: settings
                .batch_dependency
                .and_then(NonZeroU32::new)
                .unwrap_or(NonZeroU32::MIN),
        }),
    }
}

/// The host's sampler of training. On parts, all ranks use it together.
pub(crate) fn sampler<'a, D: Device>(
    bound: &BoundData<'a, D>,
    settings: &Settings,
) -> Arc<dyn Sampler + Send + 'a> {
    let BoundData { context, dataset, .. } = bound;
    let local: Arc<dyn Sampler + Send> = match labor(settings) {
        Some(labor) => Arc::new(labor),
        None if settings.sampler == Choice::Weighted => Arc::new(WeightedSampler),
        None => Arc::new(NeighborSampler),
    };
    match context.ranks().parts_ahead(dataset) {
        Some(owners) => Arc::new(RemoteSampler { owners, local }),
        None => local,
    }
}
