//! Miss rate against cache size on a sampler's trace, as JSON lines for `bench/plot_miss_rates.py`.
//!
//! No row is read. Sizes are in rows, whatever their width, and leave out the bookkeeping.

mod common;

use std::cmp::Reverse;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use common::{Batch, Result, Sampling};
use graphmill_dataset::Dataset;
use graphmill_features::{Access, CachePolicy, Directory};
use graphmill_sample::{LaborSampler, NeighborSampler, Sampler};
use serde_json::json;

/// Batches drawn beyond the measured ones, so that the end of the trace shortens no window.
const TAIL: usize = 256;

#[derive(Parser)]
struct Arguments {
    /// A data set
    data: PathBuf,
    #[command(flatten)]
    sampling: Sampling,
    /// Batches that fill the cache and are not counted
    #[arg(long, default_value_t = 100)]
    warm_up: usize,
    /// Batches that are counted
    #[arg(long, default_value_t = 100)]
    batches: usize,
    /// Cache sizes, in percent of the rows
    #[arg(long, value_delimiter = ',', default_value = "1,2,5,10,20,35,50,75")]
    sizes: Vec<f64>,
    /// Policies to replay, beside the hottest rows and the optimum
    #[arg(long, value_delimiter = ',', default_values = CachePolicy::NAMES)]
    policies: Vec<CachePolicy>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let data = Dataset::open(&arguments.data)?;
    let node_counts = data.graph().node_counts;
    let nodes: usize = node_counts.iter().map(|&count| count as usize).sum();
    let (warm_up, end) = (arguments.warm_up, arguments.warm_up + arguments.batches);
    let samplers: [(_, &dyn Sampler); 2] =
        [("neighbor", &NeighborSampler), ("labor", &LaborSampler::default())];
    for (name, sampler) in samplers {
        let trace = arguments.sampling.trace(&data, sampler, end + TAIL)?;
        let flat: Vec<_> =
            trace.iter().map(|batch| number_across_types(batch, &node_counts)).collect();
        let uses: usize = flat[warm_up..end].iter().map(Vec::len).sum();
        let batch_rows = uses / arguments.batches.max(1);
        let hottest_first = uses_by_heat(&flat, warm_up..end, nodes);
        let next_uses = next_uses(&flat, nodes);
        for percent in &arguments.sizes {
            let capacity = (nodes as f64 * percent / 100.0) as usize;
            let line = |policy: &str, misses: usize| {
                let miss_rate = misses as f64 / uses as f64;
                json!({"sampler": name, "percent": percent, "policy": policy, "miss_rate": miss_rate,
                    "batch_rows": batch_rows})
            };
            for &policy in &arguments.policies {
                let mut directory = Directory::new(&node_counts, capacity as u64, policy);
                let started = Instant::now();
                let misses = replay(&mut directory, &trace, end);
                let replayed: usize = flat[..end].iter().map(Vec::len).sum();
                let mut line = line(&policy.to_string(), misses[warm_up..].iter().sum());
                line["ns_per_row"] = json!(started.elapsed().as_nanos() / replayed.max(1) as u128);
                line["window"] = json!(directory.window());
                line["window_bytes"] = json!(directory.window_bytes(batch_rows as u64));
                println!("{line}");
            }
            println!("{}", line("hottest", hottest_first.iter().skip(capacity).sum()));
            let optimum = optimum(&next_uses, capacity);
            println!("{}", line("optimum", optimum[warm_up..end].iter().sum()));
        }
    }
    Ok(())
}

/// The misses of each of the first `batches` batches.
fn replay(directory: &mut Directory, trace: &[Batch], batches: usize) -> Vec<usize> {
    let mut announced = 0;
    let visit = |step: usize| {
        while announced < trace.len().min(step + directory.window()) {
            directory.foresee(&trace[announced]);
            announced += 1;
        }
        directory.visit(&trace[step], Access::Foreseen).misses as usize
    };
    (0..batches).map(visit).collect()
}

fn number_across_types(batch: &Batch, node_counts: &[u32]) -> Vec<usize> {
    let (mut rows, mut first) = (Vec::new(), 0);
    for (nodes, &count) in batch.iter().zip(node_counts) {
        rows.extend(nodes.iter().map(|&node| first + node as usize));
        first += count as usize;
    }
    rows
}

/// How often the `counted` batches use each row, starting with the hottest of the whole trace.
fn uses_by_heat(trace: &[Vec<usize>], counted: Range<usize>, rows: usize) -> Vec<usize> {
    let mut uses = vec![(0, 0); rows];
    trace.iter().flatten().for_each(|&row| uses[row].0 += 1);
    trace[counted].iter().flatten().for_each(|&row| uses[row].1 += 1);
    uses.sort_by_key(|&(all, _)| Reverse::<usize>(all));
    uses.into_iter().map(|(_, counted)| counted).collect()
}

/// Per batch: its number of rows, and how many of them each batch is the next to use.
fn next_uses(trace: &[Vec<usize>], rows: usize) -> Vec<(usize, Vec<usize>)> {
    let mut steps: Vec<_> = trace.iter().map(|batch| (batch.len(), vec![0; trace.len()])).collect();
    let mut last_use: Vec<Option<u32>> = vec![None; rows];
    for (step, batch) in trace.iter().enumerate() {
        for &row in batch {
            if let Some(earlier) = last_use[row].replace(step as u32) {
                steps[earlier as usize].1[step] += 1;
            }
        }
    }
    steps
}

/// The misses per batch of Belady's rule with bypass: after each batch, keep the `capacity` rows
/// that are needed soonest. Rows with the same next use are alike, so counting them is enough.
fn optimum(next_uses: &[(usize, Vec<usize>)], capacity: usize) -> Vec<usize> {
    let mut held_for = vec![0; next_uses.len()];
    let mut misses = Vec::new();
    for (step, (rows, returning)) in next_uses.iter().enumerate() {
        misses.push(rows - held_for[step]);
        let mut room = capacity;
        for (held, returning) in held_for.iter_mut().zip(returning).skip(step + 1) {
            *held = room.min(*held + returning);
            room -= *held;
        }
    }
    misses
}
