//! `doctor --self-test`: a few steps of training on each GPU, against the same steps on the CPU.

use std::time::Instant;

use crate::Model::{Gat, Gcn, Rgcn, Sage};
use crate::{
    Context, DeviceName, Error, ErrorKind, FeaturesOn, Finding, GraphOn, Model, Options, Result,
    Sampler, Storage, bench, gpu,
};

/// Of the loss after three steps, which every kernel of the first two has moved.
const TOLERANCE: f64 = 1e-3;
const CACHE_BYTES: u64 = 64 << 10;
const CACHED_EDGES: u64 = 2000;

/// Between them, every model, sampler and placement, and both caches.
const CASES: [(Model, Sampler, GraphOn, FeaturesOn, bool); 6] = [
    (Sage, Sampler::Neighbor, GraphOn::Cpu, FeaturesOn::Cpu, false),
    (Rgcn, Sampler::Neighbor, GraphOn::Cpu, FeaturesOn::Pinned, false),
    (Sage, Sampler::Labor, GraphOn::Pinned, FeaturesOn::Pinned, true),
    (Sage, Sampler::Neighbor, GraphOn::Pinned, FeaturesOn::Disk, true),
    (Gcn, Sampler::Labor, GraphOn::Gpu, FeaturesOn::Pinned, false),
    (Gat, Sampler::Neighbor, GraphOn::Gpu, FeaturesOn::Gpu, false),
];

/// Checks every GPU, and reports each to `report` as it is done. Fails if any differs from the CPU,
/// or if there is none.
pub fn self_test(context: &Context, mut report: impl FnMut(Finding)) -> Result {
    let devices = gpu::all_devices();
    if devices.is_empty() {
        return Err(Error::new(ErrorKind::Device, "there is no GPU to test"));
    }
    let mut failed = Vec::new();
    for device in devices {
        let started = Instant::now();
        let text = match largest_difference(context, device) {
            Ok(difference) => format!(
                "{device} agrees with the CPU within {difference:.0e} in {} cases, after {:.0} s",
                CASES.len(),
                started.elapsed().as_secs_f64()
            ),
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            Err(error) => {
                failed.push(device.to_string());
                format!("{device} fails: {error}")
            }
        };
        report(Finding { topic: "test", text });
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(Error::new(
            ErrorKind::Device,
            format!("the self-test failed on {}; do not train there", failed.join(", ")),
        )),
    }
}

fn largest_difference(context: &Context, device: DeviceName) -> Result<f64> {
    let mut largest = 0.0_f64;
    for (model, sampler, graph_on, features_on, is_cached) in CASES {
        let options = Options {
            model: Some(model),
            sampler: Some(sampler),
            hidden: Some(32),
            num_neighbors: Some(vec![4, 4]),
            batch_size: Some(64),
            lr: Some(0.05),
            ..Options::default()
        };
        let loss = |device, storage| -> Result<f64> {
            context.check_stop()?;
            let quiet = Context::new(Some(context.threads()))?.with_cache(context.cache()?);
            let quiet = quiet.with_device(device).with_storage(storage);
            Ok(bench(&quiet, "demo".as_ref(), &options, 1)?.last_loss)
        };
        let mut storage = Storage::default();
        (storage.graph_on, storage.features_on) = (Some(graph_on), Some(features_on));
        if is_cached {
            (storage.gpu_cache_size, storage.num_gpu_cached_edges) =
                (Some(CACHE_BYTES), Some(CACHED_EDGES));
        }
        let case = format!("{model} with --graph-on {graph_on} --features-on {features_on}");
        let found =
            loss(device, storage).map_err(|it| Error::new(it.kind(), format!("{case}: {it}")))?;
        let expected = loss(DeviceName::default(), Storage::default())?;
        let difference = (found - expected).abs();
        if difference > TOLERANCE || difference.is_nan() {
            let message = format!("{case} has a loss of {found}, and on the CPU {expected}");
            return Err(Error::new(ErrorKind::Device, message));
        }
        largest = largest.max(difference);
    }
    Ok(largest)
}
