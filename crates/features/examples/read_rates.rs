//! How fast rows come from a file, as one JSON line for `bench/disk.py`.

mod common;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use common::{Result, Sampling};
use graphmill_base::{Key, Purpose};
use graphmill_dataset::Dataset;
use graphmill_features::{Access, CachePolicy, Hits, RowCache, RowFile};
use graphmill_sample::NeighborSampler;
use serde_json::{Value, json};

/// Batches drawn beyond the measured ones, so that the end of the trace shortens no window.
const TAIL: usize = 256;
/// A uniform batch takes one in this many pages or rows, so that next to no reads are merged.
const SPARSENESS: u64 = 64;
const MAX_UNIFORM_BYTES: u64 = 256 << 20;

#[derive(Parser)]
struct Arguments {
    /// A file that holds a row-major matrix
    file: PathBuf,
    /// The byte at which it starts
    offset: u64,
    row_bytes: usize,
    rows: u64,
    #[command(subcommand)]
    pattern: Pattern,
}

#[derive(Subcommand)]
enum Pattern {
    /// Rows drawn evenly, with no cache
    Uniform {
        #[arg(long, default_value_t = 5)]
        seconds: u64,
    },
    /// The labelled type's rows in a neighbour sampler's batches, through a cache
    Trace(Trace),
}

#[derive(clap::Args)]
struct Trace {
    /// The data set that is sampled
    data: PathBuf,
    #[command(flatten)]
    sampling: Sampling,
    /// Batches that fill the cache and are not timed
    #[arg(long, default_value_t = 10)]
    warm_up: usize,
    /// Batches that are timed
    #[arg(long, default_value_t = 5)]
    batches: usize,
    /// The cache's budget, bookkeeping included, in percent of the matrix
    #[arg(long, default_value_t = 10.0)]
    percent: f64,
    #[arg(long, default_value = "lookahead")]
    policy: CachePolicy,
    /// A folder for the ids of every batch drawn, as STEP.u32
    #[arg(long)]
    save: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { file, offset, row_bytes, rows, pattern } = Arguments::parse();
    let file = RowFile::open(&file, offset, row_bytes, rows)?;
    let method = file.method();
    let mut figures = match pattern {
        Pattern::Uniform { seconds } => uniform(&file, Duration::from_secs(seconds))?,
        Pattern::Trace(trace) => through_cache(file, &trace)?,
    };
    figures["method"] = json!(method.to_string());
    figures["block_bytes"] = json!(method.block_bytes());
    figures["depth"] = json!(method.depth());
    println!("{figures}");
    Ok(())
}

fn uniform(file: &RowFile, duration: Duration) -> Result<Value> {
    let row_bytes = file.row_bytes() as u64;
    let places = file.rows() * row_bytes / row_bytes.max(4096);
    let batch_rows = (places / SPARSENESS).min(MAX_UNIFORM_BYTES / row_bytes).max(1);
    let mut out = vec![1; (batch_rows * row_bytes) as usize];
    let (started, mut read) = (Instant::now(), 0);
    while started.elapsed() < duration {
        let key = Key::new(Purpose::Generate, std::process::id().into()).with(read);
        let request = |slot: u64| (key.with(slot).below(file.rows()) as u32, slot as u32);
        file.read(&mut (0..batch_rows).map(request).collect::<Vec<_>>(), &mut out)?;
        read += batch_rows;
    }
    Ok(json!({"rows_per_s": read as f64 / started.elapsed().as_secs_f64()}))
}

fn through_cache(file: RowFile, settings: &Trace) -> Result<Value> {
    let data = Dataset::open(&settings.data)?;
    let end = settings.warm_up + settings.batches;
    let trace = settings.sampling.trace(&data, &NeighborSampler, end + TAIL)?;
    let node_type = data.task().map_or(0, |task| task.node_type);
    let trace: Vec<_> = trace.into_iter().map(|mut batch| batch.swap_remove(node_type)).collect();
    if let Some(folder) = &settings.save {
        for (step, nodes) in trace.iter().enumerate() {
            fs::write(folder.join(format!("{step}.u32")), bytemuck::cast_slice(nodes))?;
        }
    }

    let mut out = vec![1; trace.iter().map(Vec::len).max().unwrap_or(0) * file.row_bytes()];
    let budget = (file.rows() * file.row_bytes() as u64) as f64 * settings.percent / 100.0;
    let mut cache = RowCache::new(vec![Some(file)], budget as u64, settings.policy)?;
    let (mut announced, mut total, mut elapsed) = (0, Hits::default(), Duration::ZERO);
    for (step, nodes) in trace[..end].iter().enumerate() {
        let started = Instant::now();
        while announced < trace.len().min(step + cache.window()) {
            cache.foresee(vec![trace[announced].clone()]);
            announced += 1;
        }
        let hits = cache.fetch(&[nodes], &mut [&mut out], Access::Foreseen)?;
        if step >= settings.warm_up {
            total += hits;
            elapsed += started.elapsed();
        }
    }
    let rows = (total.hits + total.misses) as f64;
    Ok(json!({"rows_per_s": rows / elapsed.as_secs_f64(), "miss_rate": total.misses as f64 / rows}))
}
