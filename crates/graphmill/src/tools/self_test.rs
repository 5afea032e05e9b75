//! `doctor --self-test`: a few steps of training on each GPU, against the same steps on the CPU.

use std::fmt;
use std::time::Instant;

use graphmill_dataset::Table;
use graphmill_kernels::{Combine, Device, Gather, Rows, Source, Term};

use super::bench::bench;
use crate::Model::{Gat, Gcn, Rgcn, Sage};
use crate::Precision::{Bf16, F32, Tf32};
use crate::Sampler::{Labor, Neighbor};
use crate::config::{Aggregation, Model, Options, Sampler};
use crate::runtime::gpu;
use crate::runtime::{Context, DeviceName, Finding, Precision, on_device};
use crate::train::{Output, train};
use crate::{Error, ErrorKind, Result};
use crate::{FeaturesOn, GraphOn, Storage};

const DATA: &str = "demo";
const CACHE_BYTES: u64 = 64 << 10;
const CACHED_EDGES: u64 = 2000;
/// Of the share of test nodes that are right: a few are ties that rounding decides.
const SCORE_TOLERANCE: f64 = 2e-3;

/// One way to train.
#[derive(Clone, Copy)]
struct Training {
    model: Model,
    sampler: Sampler,
    precision: Precision,
    graph_on: GraphOn,
    features_on: FeaturesOn,
    /// Whether both caches on the GPU are used.
    is_cached: bool,
    /// Whether the model has every stage of a deep one, and a maximum.
    is_deep: bool,
}

const PLAIN: Training = Training {
    model: Sage,
    sampler: Neighbor,
    precision: F32,
    graph_on: GraphOn::Gpu,
    features_on: FeaturesOn::Gpu,
    is_cached: false,
    is_deep: false,
};
const CACHED: Training = Training { graph_on: GraphOn::Pinned, is_cached: true, ..PLAIN };
const FROM_HOST: Training = Training { graph_on: GraphOn::Cpu, ..PLAIN };

/// Something that the GPU and the CPU must agree on.
#[derive(Clone, Copy)]
enum Case {
    Training(Training),
    ExactInference,
    LargeCopies,
}

/// Between them, every kind of layer, sampler, precision, placement and cache.
const CASES: [Case; 11] = [
    Case::LargeCopies,
    Case::Training(Training { features_on: FeaturesOn::Cpu, ..FROM_HOST }),
    Case::Training(Training { model: Gat, ..PLAIN }),
    Case::ExactInference,
    Case::Training(Training { model: Rgcn, features_on: FeaturesOn::Pinned, ..FROM_HOST }),
    Case::Training(Training { sampler: Labor, features_on: FeaturesOn::Pinned, ..CACHED }),
    Case::Training(Training { features_on: FeaturesOn::Disk, ..CACHED }),
    Case::Training(Training {
        model: Gcn,
        sampler: Labor,
        features_on: FeaturesOn::Pinned,
        ..PLAIN
    }),
    Case::Training(Training { is_deep: true, ..PLAIN }),
    Case::Training(Training { precision: Tf32, ..PLAIN }),
    Case::Training(Training { precision: Bf16, ..PLAIN }),
];

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Training(training) => {
                let Training {
                    model,
                    sampler,
                    precision,
                    graph_on,
                    features_on,
                    is_cached,
                    is_deep,
                } = training;
                let caches = if *is_cached { ", cached" } else { "" };
                let deep = if *is_deep { "deep " } else { "" };
                write!(f, "{deep}{model}, {sampler}, {precision}, ")?;
                write!(f, "graph on {graph_on}, features on {features_on}{caches}")
            }
            Self::ExactInference => f.write_str("exact inference"),
            Self::LargeCopies => f.write_str("large copies"),
        }
    }
}

impl Training {
    fn options(self) -> Options {
        let base = if self.is_deep {
            let deep = Options::recipe("deep").expect("it is built in");
            let aggregation = Some(Aggregation::Max);
            Options { aggregation, input_dropout: Some(0.2), warmup_steps: None, ..deep }
        } else {
            Options::default()
        };
        Options {
            model: Some(self.model),
            sampler: Some(self.sampler),
            hidden: Some(32),
            num_neighbors: Some(vec![4, 4]),
            batch_size: Some(64),
            lr: base.lr.or(Some(0.05)),
            ..base
        }
    }

    fn storage(self) -> Storage {
        let mut storage = Storage::default();
        storage.graph_on = Some(self.graph_on);
        storage.features_on = Some(self.features_on);
        storage.gpu_cache_size = self.is_cached.then_some(CACHE_BYTES);
        storage.num_gpu_cached_edges = self.is_cached.then_some(CACHED_EDGES);
        storage
    }
}

impl Case {
    /// The figure that is compared.
    fn run(self, context: &Context) -> Result<f64> {
        match self {
            // The loss in the third step, which every kernel of the first two has moved.
            Self::Training(training) => {
                Ok(bench(context, DATA.as_ref(), &training.options(), 1)?.last_loss)
            }
            Self::ExactInference => {
                let options =
                    Options { max_steps: Some(3), eval_every: Some(0), ..PLAIN.options() };
                let outcome = train(context, DATA.as_ref(), &options, Output::Discard)?;
                Ok(outcome.test.unwrap_or(f64::NAN))
            }
            Self::LargeCopies => on_device!(context, |device| miscopied_rows(context, &device)),
        }
    }

    fn tolerance(self) -> f64 {
        match self {
            Self::Training(Training { precision: F32, .. }) => 1e-3,
            Self::Training(Training { precision: Tf32, .. }) => 1e-2,
            Self::Training(Training { precision: Bf16, .. }) => 5e-2,
            Self::ExactInference => SCORE_TOLERANCE,
            Self::LargeCopies => 0.0,
        }
    }

    fn check(self, context: &Context, device: DeviceName) -> Result {
        context.check_stop()?;
        let quiet = || -> Result<_> {
            Ok(Context::new(Some(context.threads()))?.with_cache(context.cache()?))
        };
        let mut on_gpu = quiet()?.with_device(device);
        if let Self::Training(training) = self {
            on_gpu = on_gpu.with_precision(training.precision).with_storage(training.storage());
        }
        let found = self.run(&on_gpu)?;
        let expected = self.run(&quiet()?)?;
        if (found - expected).abs() <= self.tolerance() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Device, format!("it gives {found}, and the CPU {expected}")))
    }
}

/// Sends a batch of rows as large as a real one, which travels in several pieces through buffers
/// that are used again. Returns how many of the rows come back changed.
fn miscopied_rows<D: Device>(context: &Context, device: &D) -> Result<f64> {
    const WIDTH: usize = 1000;
    const TABLE_ROWS: usize = 997;
    const BATCH_ROWS: usize = 14_000;
    let values: Vec<_> = (0..TABLE_ROWS * WIDTH).map(|at| at as f32).collect();
    let index: Vec<_> = (0..BATCH_ROWS).map(|at| (at * 31 % TABLE_ROWS) as u32).collect();
    let returned = context.compute(|| {
        let table = Table::from_values(&values, WIDTH);
        let (features, places) = device.load_rows(table, None, index.clone())?;
        let rows = Rows::new(Source::Features(&features), Some(&places));
        let mut copy = D::Buffer::default();
        device.combine(
            Combine::sum(BATCH_ROWS, WIDTH, vec![Term::new(rows, Gather::Own)]),
            &mut copy,
        )?;
        device.download(&copy)
    })?;
    let sent = index.iter().map(|&row| &values[row as usize * WIDTH..][..WIDTH]);
    let intact = sent.zip(returned.chunks(WIDTH)).filter(|(sent, returned)| sent == returned);
    Ok((BATCH_ROWS - intact.count()) as f64)
}

/// Checks every case on every GPU, and reports each to `report` as it is done. Fails if any differs
/// from the CPU, or if there is no GPU.
pub fn self_test(context: &Context, mut report: impl FnMut(Finding)) -> Result {
    let devices = gpu::all_devices();
    if devices.is_empty() {
        return Err(Error::new(ErrorKind::Device, "there is no GPU to test"));
    }
    let mut say = |text| report(Finding { topic: "test", text });
    let mut failed_devices = Vec::new();
    for device in devices {
        let started = Instant::now();
        let mut failures = 0;
        for case in CASES {
            match case.check(context, device) {
                Ok(()) => say(format!("{device} passes: {case}")),
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(error) => {
                    say(format!("{device} fails: {case}: {error}"));
                    failures += 1;
                }
            }
        }
        let count = CASES.len();
        let seconds = started.elapsed().as_secs_f64();
        if failures == 0 {
            say(format!("{device} agrees with the CPU in all {count} cases, after {seconds:.0} s"));
        } else {
            say(format!("{device} fails {failures} of {count} cases"));
            failed_devices.push(device.to_string());
        }
    }
    if failed_devices.is_empty() {
        return Ok(());
    }
    let message =
        format!("the self-test failed on {}; do not train there", failed_devices.join(", "));
    Err(Error::new(ErrorKind::Device, message))
}
