//! Timing the loop that `train` runs.

use std::path::Path;
use std::time::{Duration, Instant};

use graphmill_features::Hits;
use graphmill_kernels::Device;
use serde::Serialize;

use crate::config::Options;
use crate::data::Data;
use crate::runtime::{Context, Exchange, StageTimes, on_device, peak_gib, peak_gpu_gib};
use crate::train::{Backend, Durations, Step, Then, Trainer, TrainingPlan, announce_model};
use crate::{Error, Result};

/// These fault in the buffers and the pages of the data set, and are not timed.
const WARM_UP_STEPS: u64 = 2;

/// The speed of training. Times are seconds, and means over the timed batches.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Benchmark {
    /// Threads in use.
    pub threads: usize,
    /// Wall time per batch. The clock starts with nothing prefetched.
    pub batch_s: f64,
    /// Its sample standard deviation, given two batches or more.
    pub batch_s_std: Option<f64>,
    /// The part of that spent waiting for a batch.
    pub load_s: f64,
    /// The rest: forward, backward and the optimiser, sharing the threads with sampling.
    pub step_s: f64,
    /// On the CPU, the share of the work of forward, backward and the optimiser that more threads
    /// cannot shorten: what is serial, and the longest task of each parallel part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial_share: Option<f64>,
    /// Distinct nodes whose input a batch reads.
    pub input_nodes: u64,
    /// From the call until the first batch was ready, with any import.
    pub first_batch_s: f64,
    /// The mean loss of the last batch.
    pub last_loss: f64,
    /// With features on disk, the share of the rows that came from the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hit_rate: Option<f64>,
    /// With a cache of features on a GPU, the share of all rows that came from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_feature_hit_rate: Option<f64>,
    /// Likewise of the neighbourhoods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_graph_hit_rate: Option<f64>,
    /// With several ranks, what went between them per batch. The other figures are rank 0's.
    #[serde(flatten)]
    pub exchange: Option<Exchange>,
    /// The most memory that the process has held, mapped data included. Linux only.
    pub peak_gib: Option<f64>,
    /// On a GPU, the most memory that the process has held there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_gpu_gib: Option<f64>,
}

/// Trains on `batches` batches, after two that are not timed. Nothing is evaluated or saved.
pub fn bench(context: &Context, data: &Path, options: &Options, batches: u32) -> Result<Benchmark> {
    let (called, ranks) = (Instant::now(), context.ranks());
    ranks.compare("--", &serde_json::json!({"batches": batches}))?;
    context.compare_options(options)?;
    if batches == 0 {
        return Err(Error::usage("--batches must be at least 1, not 0"));
    }
    options.check()?;
    if context.storage().temp_dir.is_some() {
        return Err(Error::usage("--temp-dir is for exact inference, and bench does none"));
    }
    on_device!(context, |device| time(context, &device, (data, options), batches, called))
}

fn time<D: Backend>(
    context: &Context,
    device: &D,
    (data, options): (&Path, &Options),
    batches: u32,
    called: Instant,
) -> Result<Benchmark> {
    let (data, ranks) = (Data::open(context, data)?, context.ranks());
    // The cache looks ahead as far as training goes.
    let options = Options { epochs: None, max_steps: Some(i64::MAX as u64), ..options.clone() };
    let plan = TrainingPlan::new(context, device, &data, &options, |_| Ok(()))?;
    let mut trainer = Trainer::new(&plan, 0)?;
    announce_model(&plan, &trainer.state.model);
    context.note(format!(
        "timing    {batches} batches of {}, with {} on {} threads; no evaluation, no checkpoint",
        plan.settings().batch_size,
        device.name(),
        context.threads()
    ));

    let before_first = called.elapsed().as_secs_f64();
    let first_batch_s = before_first + run(&mut trainer, 0, 1, |_| Ok(()))?.wait;
    run(&mut trainer, 1, WARM_UP_STEPS, |_| Ok(()))?;

    let take_exchange =
        |waited| ranks.take_exchange(waited, plan.bound.inputs.store.take_remote_hits());
    take_exchange(0.0);
    trainer.take_gpu_hit_rates();
    device.take_parallel_time();
    let (started, mut input_nodes, mut last_loss) = (Instant::now(), 0, 0.0);
    let mut hits = Hits::default();
    let mut durations = Durations::after_warm_up_of(0);
    let times = run(&mut trainer, WARM_UP_STEPS, WARM_UP_STEPS + u64::from(batches), |step| {
        durations.add(step.seconds);
        hits += step.hits;
        input_nodes += step.input_nodes;
        last_loss = step.loss / step.weight;
        context.advance("timing", step.number + 1 - WARM_UP_STEPS, batches.into(), Some(last_loss))
    })?;
    let [batch_s, load_s, input_nodes] =
        [started.elapsed().as_secs_f64(), times.wait, input_nodes as f64]
            .map(|it| it / f64::from(batches));
    let gpu_hit_rates = trainer.take_gpu_hit_rates();
    Ok(Benchmark {
        gpu_feature_hit_rate: gpu_hit_rates.features,
        gpu_graph_hit_rate: gpu_hit_rates.graph,
        threads: context.threads(),
        batch_s,
        batch_s_std: durations.deviation(),
        load_s,
        step_s: batch_s - load_s,
        serial_share: device.take_parallel_time().map(|it| {
            it.serial_share(Duration::from_secs_f64(times.forward + times.backward + times.update))
        }),
        input_nodes: input_nodes.round() as u64,
        first_batch_s,
        last_loss,
        hit_rate: hits.rate(),
        exchange: take_exchange(times.wait).map(|it| Exchange {
            sent_bytes: it.sent_bytes / u64::from(batches),
            wait_seconds: it.wait_seconds / f64::from(batches),
            ..it
        }),
        peak_gib: peak_gib(),
        peak_gpu_gib: peak_gpu_gib(device),
    })
}

/// Takes steps through as many epochs as it needs.
fn run<D: Device>(
    trainer: &mut Trainer<'_, D>,
    mut next: u64,
    end: u64,
    mut after: impl FnMut(&Step<'_>) -> Result,
) -> Result<StageTimes> {
    let mut times = StageTimes::default();
    while next < end {
        let stop = end.min((next + 1).next_multiple_of(trainer.plan.steps_per_epoch()));
        times += trainer.take_steps(next..stop, |_, step| after(step).map(|()| Then::GoOn))?;
        next = stop;
    }
    Ok(times)
}
