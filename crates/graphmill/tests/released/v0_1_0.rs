//! The public interface of release 0.1.0.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use graphmill::{
    CachePolicy, ClassWeights, Context, Decimal, DeviceName, Epoch, Error, ErrorKind, Eval, Event,
    Exchange, FeatureDtype, Featureless, FeaturesOn, GraphOn, ImportOptions, Info, Metric, Model,
    NodeTypeInfo, Norm, Options, Outcome, Output, PartInfo, PartitionMethod, PartitionOptions,
    Partitioning, Precision, PredictOptions, Prediction, Profile, RelationInfo, Result, Sampler,
    Spread, Standardize, Storage, Tables, UnknownNodes,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::Plain;

// Functions.
const _: fn(&Context, &Path, &Path, &ImportOptions) -> Result<Info> = graphmill::import;
const _: fn(&Context, &Tables, &Path, &ImportOptions) -> Result<Info> = graphmill::import_tables;
const _: fn(&Context, &Path) -> Result<Info> = graphmill::info;
const _: fn(&Context, &Path) -> Result = graphmill::verify;
const _: fn(&Context, &Path, usize, &Path, &PartitionOptions) -> Result<Info> =
    graphmill::partition;
const _: fn(&Context, &Path, &Options, Output<'_>) -> Result<Outcome> = graphmill::train;
const _: fn(&Context, &Path, Option<&Path>) -> Result<Outcome> = graphmill::evaluate;
const _: fn(&Context, &Path, &Path, &PredictOptions) -> Result<usize> = graphmill::predict;

// Methods.
const _: fn(Option<usize>) -> Result<Context> = Context::new;
const _: fn(Context, Storage) -> Context = Context::with_storage;
const _: fn(Context, DeviceName) -> Context = Context::with_device;
const _: fn(Context, Precision) -> Context = Context::with_precision;
const _: fn(&Context) -> Arc<AtomicBool> = Context::stop_flag;
const _: fn(&Context) -> usize = Context::threads;
const _: fn(&Error) -> ErrorKind = Error::kind;
const _: fn(&str) -> Result<Options> = Options::recipe;
const _: fn(&Path) -> Result<Options> = Options::from_file;
const _: fn(&Options, &Options) -> Options = Options::overridden_by;

/// The generic methods, called with no more than the bounds that they asked for.
fn _generic_methods(
    context: Context,
    observer: impl Fn(Event<'_>) + Send + Sync + 'static,
    folder: impl Into<PathBuf>,
) -> (Context, impl Iterator<Item = &'static str>) {
    (context.on_event(observer).with_cache(folder), Options::recipe_names())
}

// The alias `Result`, with none, one and both of its parameters.
const _: fn(Result) -> std::result::Result<(), Error> = |result| result;
const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
const _: fn(Result<u8, String>) -> std::result::Result<u8, String> = |result| result;

// Variants. Those that have a name as text are in a test below.
const _: [Prediction; 3] = [Prediction::Labels, Prediction::Probabilities, Prediction::Embeddings];
const _: fn(&Path) -> [Output<'_>; 3] =
    |folder| [Output::Discard, Output::New(folder), Output::Resume(folder)];
const _: for<'a> fn(&'a str, &'a Epoch) -> [Event<'a>; 3] =
    |text, epoch| [Event::Note(text), Event::Warning(text), Event::Epoch(epoch)];

fn _fields_of_events<'a>(event: Event<'a>) {
    match event {
        Event::Progress { stage, done, total, loss, hit_rate, .. } => {
            let _: &'a str = stage;
            let _: [u64; 2] = [done, total];
            let _: [Option<f64>; 2] = [loss, hit_rate];
        }
        Event::Run { seed, outcome, .. } => {
            let _: u64 = seed;
            let _: &'a Outcome = outcome;
        }
        _ => {}
    }
}

assert_traits! {
    [Send + Sync + Unpin + 'static] for Context;
    [std::error::Error + Plain + 'static] for Error;
    [Copy + Debug + Plain] for Event<'_>, Output<'_>;
    [Copy + Debug + Eq + Serialize + DeserializeOwned + Plain] for ErrorKind;
    [Copy + Debug + Default + Eq + Plain] for DeviceName, Prediction;
    [Display + FromStr<Err = String>] for DeviceName;
    [Clone + Debug + Default + Plain] for
        Options, ImportOptions, Tables, Storage, PartitionOptions, PredictOptions;
    [Clone + Debug + Serialize + Plain] for
        Info, NodeTypeInfo, RelationInfo, Partitioning, PartInfo,
        Epoch, Exchange, Profile, Outcome, Spread;
    [PartialEq] for Options, Epoch, Exchange, Profile, Outcome, Spread;
    [Serialize + DeserializeOwned] for Options, Epoch, Exchange;
    [Copy] for Exchange, Profile;
    [Default] for Profile;
}

assert_fields! {
    Options {
        model: Option<Model>,
        hidden: Option<usize>,
        heads: Option<usize>,
        dropout: Option<f64>,
        norm: Option<Norm>,
        standardize: Option<Standardize>,
        featureless: Option<Featureless>,
        embedding_dim: Option<usize>,
        num_neighbors: Option<Vec<i32>>,
        num_layers: Option<usize>,
        relation_neighbors: Option<BTreeMap<String, Vec<i32>>>,
        sampler: Option<Sampler>,
        layer_dependency: Option<bool>,
        batch_dependency: Option<u32>,
        batch_size: Option<usize>,
        batch_size_per_rank: Option<usize>,
        drop_last: Option<bool>,
        epochs: Option<u32>,
        max_steps: Option<u64>,
        patience: Option<u32>,
        lr: Option<f64>,
        weight_decay: Option<f64>,
        class_weights: Option<ClassWeights>,
        seed: Option<u64>,
        runs: Option<u32>,
        metric: Option<Metric>,
        eval: Option<Eval>,
        eval_every: Option<u32>,
        no_test: Option<bool>,
        checkpoint_every: Option<u64>,
    }
    ImportOptions {
        undirected: Option<bool>,
        deduplicate: bool,
        label: Option<String>,
        split_name: Option<String>,
        split_ratio: Option<[f64; 3]>,
        split_by: Option<String>,
        split_column: Option<String>,
        seed: Option<u64>,
        unknown_nodes: Option<UnknownNodes>,
        like: Option<PathBuf>,
        feature_dtype: Option<FeatureDtype>,
        link: bool,
    }
    Tables {
        edges: PathBuf,
        nodes: Option<PathBuf>,
        id: Option<String>,
        features: Option<Vec<String>>,
        ignore: Vec<String>,
        numbers: Vec<String>,
        categories: Vec<String>,
        node_features: Option<PathBuf>,
        src: Option<String>,
        dst: Option<String>,
        nodes_header: Option<bool>,
        edges_header: Option<bool>,
        delimiter: Option<String>,
        decimal: Option<Decimal>,
        encoding: Option<String>,
    }
    Storage {
        memory: Option<u64>,
        features_on: Option<FeaturesOn>,
        cpu_cache_size: Option<u64>,
        cache_policy: Option<CachePolicy>,
        temp_dir: Option<PathBuf>,
        remote_cache_size: Option<u64>,
        gpu_memory: Option<u64>,
        graph_on: Option<GraphOn>,
        gpu_cache_size: Option<u64>,
        num_gpu_cached_edges: Option<u64>,
        gpu_graph_caching_threshold: Option<NonZeroU32>,
    }
    PartitionOptions {
        method: Option<PartitionMethod>,
        seed: Option<u64>,
    }
    PredictOptions {
        data: Option<PathBuf>,
        ids: Option<PathBuf>,
        prediction: Prediction,
    }
    Info {
        nodes: u64,
        edges: u64,
        features: usize,
        classes: usize,
        name: String,
        path: PathBuf,
        bytes: u64,
        labelled_type: Option<String>,
        multilabel: bool,
        train: usize,
        valid: usize,
        test: usize,
        node_types: Vec<NodeTypeInfo>,
        relations: Vec<RelationInfo>,
        partitioning: Option<Partitioning>,
    }
    NodeTypeInfo {
        name: String,
        nodes: u64,
        features: usize,
        dtype: Option<String>,
    }
    RelationInfo {
        name: String,
        edges: u64,
    }
    Partitioning {
        cut_edges: u64,
        cut: f64,
        node_balance: f64,
        edge_balance: f64,
        train_balance: f64,
        parts: Vec<PartInfo>,
    }
    PartInfo {
        nodes: u64,
        nodes_per_type: Vec<u64>,
        edges: u64,
        cut_edges: u64,
        train: u64,
        bytes: u64,
        present: bool,
    }
    Epoch {
        epoch: u32,
        loss: f64,
        train: Option<f64>,
        valid: Option<f64>,
        seconds: f64,
        train_hit_rate: Option<f64>,
        valid_hit_rate: Option<f64>,
        gpu_feature_hit_rate: Option<f64>,
        gpu_graph_hit_rate: Option<f64>,
        exchange: Option<Exchange>,
        profile: Profile,
    }
    Exchange {
        ranks: usize,
        sent_bytes: u64,
        wait_seconds: f64,
        remote_hit_rate: Option<f64>,
    }
    Profile {
        sample: f64,
        load: f64,
        wait: f64,
        forward: f64,
        backward: f64,
        exchange: f64,
        update: f64,
        validate: f64,
        save: f64,
        peak_gib: Option<f64>,
    }
    Outcome {
        metric: Metric,
        valid: Option<f64>,
        test: Option<f64>,
        spread: Option<Spread>,
    }
    Spread {
        runs: usize,
        valid_std: Option<f64>,
        test_std: Option<f64>,
    }
}

#[test]
fn every_choice_keeps_its_name() {
    assert_choices! {
        Model { Sage = "sage", Gcn = "gcn", Gat = "gat", Rgcn = "rgcn" }
        Sampler { Neighbor = "neighbor", Labor = "labor" }
        Eval { Exact = "exact", Sampled = "sampled" }
        Metric {
            Accuracy = "accuracy",
            MacroF1 = "macro-f1",
            RocAuc = "roc-auc",
            AveragePrecision = "average-precision",
        }
        ClassWeights { None = "none", Balanced = "balanced" }
        Norm { None = "none", Layer = "layer" }
        Standardize { Auto = "auto", Always = "always", Never = "never" }
        Featureless { Auto = "auto", Mean = "mean", Embedding = "embedding" }
        Precision { F32 = "f32", Tf32 = "tf32", Bf16 = "bf16" }
        PartitionMethod { Metis = "metis", Random = "random" }
        CachePolicy {
            Lookahead = "lookahead",
            Sieve = "sieve",
            S3Fifo = "s3-fifo",
            Lru = "lru",
            Clock = "clock",
        }
        FeaturesOn { Auto = "auto", Disk = "disk", Cpu = "cpu", Pinned = "pinned", Gpu = "gpu" }
        GraphOn { Auto = "auto", Cpu = "cpu", Pinned = "pinned", Gpu = "gpu" }
        Decimal { Point = "point", Comma = "comma" }
        FeatureDtype { F32 = "f32", F16 = "f16", Bf16 = "bf16" }
        UnknownNodes { Error = "error", Skip = "skip", Add = "add" }
    }
}

#[test]
fn every_kind_of_error_keeps_its_name() {
    use ErrorKind::{Data, Device, Diverged, Internal, Interrupted, Io, NotFound};
    use ErrorKind::{OutOfMemory, Usage};

    let kinds = [Usage, NotFound, Io, Data, OutOfMemory, Device, Diverged, Interrupted, Internal];
    let names = "Usage NotFound Io Data OutOfMemory Device Diverged Interrupted Internal";
    for (kind, name) in kinds.into_iter().zip(names.split(' ')) {
        assert_eq!(serde_json::to_value(kind).unwrap(), name);
    }
}

#[test]
fn every_device_keeps_its_name() {
    let names = "cpu auto gpu cuda cuda:1 vulkan vulkan:1 xpu xpu:1 metal metal:1";
    for name in names.split(' ') {
        assert_eq!(name.parse::<DeviceName>().unwrap().to_string(), name);
    }
}

#[test]
fn every_recipe_is_still_there() {
    for name in ["sage", "sage-wide", "gcn", "gat", "rgcn"] {
        assert!(Options::recipe_names().any(|known| known == name), "{name} is not listed");
        Options::recipe(name).unwrap();
    }
}

#[test]
fn the_defaults_are_the_cpu_and_labels() {
    assert_eq!(DeviceName::default().to_string(), "cpu");
    assert_eq!(Prediction::default(), Prediction::Labels);
    assert_eq!(PredictOptions::default().prediction, Prediction::Labels);
}

/// Asserts that a `T` can be read from the object `given`, and writes each of its keys back.
#[track_caller]
fn assert_keys_survive<T: Serialize + DeserializeOwned>(given: serde_json::Value) {
    let value: T = serde_json::from_value(given.clone()).unwrap();
    let written = serde_json::to_value(value).unwrap();
    for (key, expected) in given.as_object().unwrap() {
        assert_eq!(&written[key], expected, "{key}");
    }
}

#[test]
fn serialised_options_keep_their_keys() {
    assert_keys_survive::<Options>(json!({
        "model": "gat", "hidden": 8, "heads": 2, "dropout": 0.5, "norm": "layer",
        "standardize": "never", "featureless": "mean", "embedding-dim": 4,
        "num-neighbors": [5, -1], "num-layers": 2, "relation-neighbors": {"cites": [3, 0]},
        "sampler": "labor", "layer-dependency": true, "batch-dependency": 2,
        "batch-size": 16, "batch-size-per-rank": 8, "drop-last": true,
        "epochs": 3, "max-steps": 9, "patience": 1, "lr": 0.25, "weight-decay": 0.125,
        "class-weights": "balanced", "seed": 7, "runs": 2, "checkpoint-every": 5,
        "metric": "roc-auc", "eval": "exact", "eval-every": 1, "no-test": true,
    }));
}

#[test]
fn a_serialised_epoch_keeps_its_keys() {
    assert_keys_survive::<Epoch>(json!({
        "event": "epoch", "epoch": 1, "loss": 0.5, "train": 0.25, "valid": 0.75, "seconds": 2.0,
        "train_hit_rate": 0.5, "valid_hit_rate": 0.5,
        "gpu_feature_hit_rate": 0.5, "gpu_graph_hit_rate": 0.5,
        "ranks": 2, "sent_bytes": 64, "wait_seconds": 0.5, "remote_hit_rate": 0.5,
    }));
}
