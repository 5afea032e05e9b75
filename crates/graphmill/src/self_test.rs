//! `doctor --self-test`: a few steps of training on each GPU, against the same steps on the CPU.

use std::time::Instant;

use crate::Model::{Gat, Gcn, Rgcn, Sage};
use crate::Precision::{Bf16, F32, Tf32};
use crate::Sampler::{Labor, Neighbor};
use crate::bench::bench;
use crate::doctor::Finding;
use crate::{
    Context, DeviceName, Error, ErrorKind, FeaturesOn, GraphOn, Model, Options, Output, Precision,
    Result, Sampler, Storage, gpu, train,
};

const DATA: &str = "demo";
const CACHE_BYTES: u64 = 64 << 10;
const CACHED_EDGES: u64 = 2000;
/// Of the share of test nodes that are right: a few are ties that rounding decides.
const SCORE_TOLERANCE: f64 = 2e-3;

/// Between them, every model, sampler, precision and placement; and with `true`, both caches.
const CASES: [(Model, Sampler, Precision, GraphOn, FeaturesOn, bool); 8] = [
    (Sage, Neighbor, F32, GraphOn::Cpu, FeaturesOn::Cpu, false),
    (Rgcn, Neighbor, F32, GraphOn::Cpu, FeaturesOn::Pinned, false),
    (Sage, Labor, F32, GraphOn::Pinned, FeaturesOn::Pinned, true),
    (Sage, Neighbor, F32, GraphOn::Pinned, FeaturesOn::Disk, true),
    (Gcn, Labor, F32, GraphOn::Gpu, FeaturesOn::Pinned, false),
    (Gat, Neighbor, F32, GraphOn::Gpu, FeaturesOn::Gpu, false),
    (Sage, Neighbor, Tf32, GraphOn::Gpu, FeaturesOn::Gpu, false),
    (Sage, Neighbor, Bf16, GraphOn::Gpu, FeaturesOn::Gpu, false),
];

/// Of the loss in the third step, which every kernel of the first two has moved.
fn tolerance(precision: Precision) -> f64 {
    match precision {
        F32 => 1e-3,
        Tf32 => 1e-2,
        Bf16 => 5e-2,
    }
}

/// Checks every GPU, and reports each to `report` as it is done. Fails if any differs from the CPU,
/// or if there is none.
pub fn self_test(context: &Context, mut report: impl FnMut(Finding)) -> Result {
    let (devices, mut failed) = (gpu::all_devices(), Vec::new());
    if devices.is_empty() {
        return Err(Error::new(ErrorKind::Device, "there is no GPU to test"));
    }
    for device in devices {
        let started = Instant::now();
        let text = match check(context, device) {
            Ok(()) => format!(
                "{device} agrees with the CPU in {} kinds of training and in exact inference, after {:.0} s",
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
    let message = format!("the self-test failed on {}; do not train there", failed.join(", "));
    if failed.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Device, message)) }
}

fn options(model: Model, sampler: Sampler) -> Options {
    Options {
        model: Some(model),
        sampler: Some(sampler),
        hidden: Some(32),
        num_neighbors: Some(vec![4, 4]),
        batch_size: Some(64),
        lr: Some(0.05),
        ..Options::default()
    }
}

fn check(context: &Context, device: DeviceName) -> Result {
    let quiet = || -> Result<_> {
        context.check_stop()?;
        Ok(Context::new(Some(context.threads()))?.with_cache(context.cache()?))
    };
    let compare =
        |case: &str, on_gpu: Context, tolerance, run: &dyn Fn(&Context) -> Result<f64>| {
            let found =
                run(&on_gpu).map_err(|it| Error::new(it.kind(), format!("{case}: {it}")))?;
            let expected = run(&quiet()?)?;
            match (found - expected).abs() <= tolerance {
                true => Ok(()),
                false => Err(Error::new(
                    ErrorKind::Device,
                    format!("{case} gives {found}, and on the CPU {expected}"),
                )),
            }
        };
    for (model, sampler, precision, graph_on, features_on, is_cached) in CASES {
        let mut storage = Storage::default();
        (storage.graph_on, storage.features_on) = (Some(graph_on), Some(features_on));
        if is_cached {
            (storage.gpu_cache_size, storage.num_gpu_cached_edges) =
                (Some(CACHE_BYTES), Some(CACHED_EDGES));
        }
        let case = format!(
            "{model} with --precision {precision} --graph-on {graph_on} --features-on {features_on}"
        );
        let on_gpu = quiet()?.with_device(device).with_precision(precision).with_storage(storage);
        let loss =
            |it: &Context| Ok(bench(it, DATA.as_ref(), &options(model, sampler), 1)?.last_loss);
        compare(&case, on_gpu, tolerance(precision), &loss)?;
    }
    let options = Options { max_steps: Some(3), eval_every: Some(0), ..options(Sage, Neighbor) };
    let score = |it: &Context| {
        Ok(train(it, DATA.as_ref(), &options, Output::Discard)?.test.unwrap_or(f64::NAN))
    };
    compare("exact inference", quiet()?.with_device(device), SCORE_TOLERANCE, &score)
}
