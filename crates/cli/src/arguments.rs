//! The commands and their flags.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};
use graphmill::internal::Job;
use graphmill::{Metric, PartitionMethod, PredictOptions, Prediction, Storage};

use crate::device_flags::DeviceFlags;
use crate::import_command::Import;
use crate::job_flags::JobFlags;
use crate::log_flags::LogFlags;
use crate::storage_flags::{BudgetFlag, InferenceStorageFlags, StorageFlags};
use crate::training_flags::{TrainingFlags, choice};

/// Trains graph neural networks in mini-batches on very large graphs.
#[derive(Parser)]
#[command(name = "graphmill", bin_name = "graphmill", version, args_override_self = true)]
#[command(after_help = "To try it: graphmill train demo")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON lines, and nothing else, on standard output
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
    /// Threads to use; results do not depend on it [default: one per core]
    #[arg(long, global = true, display_order = 900, value_name = "N")]
    pub threads: Option<usize>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert a graph, or tables, into a data set
    #[command(after_help = "Examples:
  graphmill import --nodes users.csv --edges follows.csv --label churned --out data
  graphmill import --nodes today.csv --edges follows.csv --like data --out newer
  graphmill import ogbn-arxiv --directed --out arxiv")]
    #[command(override_usage = "graphmill import <SOURCE> --out <DATA> [OPTIONS]
       graphmill import --nodes <FILE> --edges <FILE> --label <COLUMN> --out <DATA> [OPTIONS]")]
    Import(Import),
    /// Describe a data set, or its parts
    #[command(after_help = "Example:
  graphmill info data")]
    Info {
        /// A data set, a source that `import` knows, a name such as ogbn-arxiv, or demo
        data: PathBuf,
        /// Also read every array, and compare it with its checksum
        #[arg(long)]
        verify: bool,
    },
    /// Train a model, and score the best one; under mpiexec or srun, on all ranks together
    #[command(
        after_help = "Flags override a recipe. What neither gives is chosen to suit the data, and printed.

Examples:
  graphmill train demo
  graphmill train ogbn-products --recipe sage --out run
  graphmill train data --model gat --num-neighbors 10,10 --epochs 20 --out run --resume
  mpiexec -n 4 graphmill train parts --recipe sage --out run"
    )]
    Train {
        /// A data set, a source that `import` knows, a name such as ogbn-arxiv, or demo
        data: PathBuf,
        /// The folder for the model, its checkpoint and its metrics; without one, nothing is kept
        #[arg(long, value_name = "RUN")]
        out: Option<PathBuf>,
        /// Go on from the checkpoint in RUN, or start afresh if there is none
        #[arg(long, requires = "out")]
        resume: bool,
        /// Print the time per stage, the peak memory and each rank's work after each epoch
        #[arg(long)]
        profile: bool,
        #[command(flatten)]
        flags: Box<TrainingFlags>,
        #[command(flatten)]
        log: Box<LogFlags>,
        #[command(flatten)]
        device: DeviceFlags,
        #[command(flatten)]
        storage: StorageFlags,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Search for the model and the settings that score best on the validation nodes
    #[command(
        after_help = "The flags of train that are given stay fixed, and the search chooses the others.

Examples:
  graphmill tune data --out run
  graphmill tune data --metric roc-auc --model sage --trials 10 --out run"
    )]
    Tune {
        /// A data set, a source that `import` knows, a name such as ogbn-arxiv, or demo
        data: PathBuf,
        /// The folder for the table of the trials, and for the best of them as an ordinary run
        #[arg(long, value_name = "RUN")]
        out: PathBuf,
        /// How many models to try [default: by the size of the graph]
        #[arg(long, value_name = "N")]
        trials: Option<u32>,
        /// Go on with the search in RUN, or start afresh if there is none
        #[arg(long)]
        resume: bool,
        #[command(flatten)]
        flags: Box<TrainingFlags>,
        #[command(flatten)]
        log: Box<LogFlags>,
        #[command(flatten)]
        device: DeviceFlags,
        #[command(flatten)]
        storage: StorageFlags,
    },
    /// Score a trained model on the validation and test splits
    #[command(after_help = "Example:
  graphmill evaluate run")]
    Evaluate {
        /// The --out of `train`
        run: PathBuf,
        /// Another graph with the same types and features [default: the run's own]
        #[arg(long)]
        data: Option<PathBuf>,
        /// The score that is reported, as for `train` [default: the run's own]
        #[arg(long, value_parser = str::parse::<Metric>)]
        metric: Option<Metric>,
        /// End the data at this time: a later example is answered as it would have been then
        #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
        as_of: Option<String>,
        #[command(flatten)]
        device: DeviceFlags,
        #[command(flatten)]
        storage: InferenceStorageFlags,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Write a trained model's labels, probabilities, embeddings or recommendations
    #[command(after_help = "Examples:
  graphmill predict run --out labels.csv
  graphmill predict run --data newer --probabilities --out scores.parquet
  graphmill predict run --at 2026-01-01 --out forecast.csv
  graphmill predict run --top 20 --out recommendations.csv")]
    Predict {
        /// The --out of `train`
        run: PathBuf,
        /// A .csv, .parquet or .npy file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        flags: PredictFlags,
        #[command(flatten)]
        device: DeviceFlags,
        #[command(flatten)]
        storage: InferenceStorageFlags,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Divide a data set into a part per rank, for training on several machines
    #[command(after_help = "Example:\n  graphmill partition data --parts 8 --out parts")]
    Partition {
        /// A data set, a source that `import` knows, a name such as ogbn-arxiv, or demo
        data: PathBuf,
        /// The number of parts, which is the number of ranks that will train on them
        #[arg(long, value_name = "N")]
        parts: usize,
        /// Where the parts go; earlier parts there are replaced
        #[arg(long, value_name = "PARTS")]
        out: PathBuf,
        /// How nodes are given to parts [default: metis, which cuts few edges]
        #[arg(long, value_name = "NAME", value_parser = choice::<PartitionMethod>(PartitionMethod::NAMES))]
        method: Option<PartitionMethod>,
        /// The seed of every random choice [default: 0]
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
        #[command(flatten)]
        storage: BudgetFlag,
    },
    /// Time the training loop
    #[command(
        after_help = "Flags override a recipe. What neither gives is chosen to suit the data, and printed.

Example:
  graphmill bench data --recipe sage --batches 20"
    )]
    Bench {
        /// A data set, a source that `import` knows, a name such as ogbn-arxiv, or demo
        data: PathBuf,
        /// Batches to time, after two that are not
        #[arg(long, value_name = "N", default_value_t = 50)]
        batches: u32,
        #[command(flatten)]
        flags: Box<TrainingFlags>,
        #[command(flatten)]
        device: DeviceFlags,
        #[command(flatten)]
        storage: StorageFlags,
        #[command(flatten)]
        job: JobFlags,
    },
    /// Show what this machine offers: its processor, its GPUs, its memory, and how its disk is read
    #[command(after_help = "Example:\n  graphmill doctor data")]
    Doctor {
        /// The folder whose disk is looked at [default: the cache folder]
        folder: Option<PathBuf>,
        /// Also train briefly on each GPU, in every placement, and compare with the CPU
        #[arg(long)]
        self_test: bool,
    },
    /// Print a script that makes a shell complete commands and flags
    #[command(after_help = "Examples:
  graphmill completions bash > ~/.local/share/bash-completion/completions/graphmill
  graphmill completions fish > ~/.config/fish/completions/graphmill.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn join(&self) -> graphmill::Result<Job> {
        match self {
            Self::Train { job, .. } => Job::join("train", job.timeout),
            Self::Evaluate { job, .. } => Job::join("evaluate", job.timeout),
            Self::Predict { job, .. } => Job::join("predict", job.timeout),
            Self::Bench { job, .. } => Job::join("bench", job.timeout),
            Self::Tune { .. } => Job::alone("tune"),
            Self::Import(_) => Job::alone("import"),
            Self::Partition { .. } => Job::alone("partition"),
            Self::Info { .. } | Self::Doctor { .. } | Self::Completions { .. } => {
                Ok(Job::default())
            }
        }
    }

    pub fn device_flags(&self) -> Option<&DeviceFlags> {
        match self {
            Self::Train { device, .. }
            | Self::Tune { device, .. }
            | Self::Bench { device, .. }
            | Self::Evaluate { device, .. }
            | Self::Predict { device, .. } => Some(device),
            _ => None,
        }
    }

    pub fn log_file(&self) -> Option<&Path> {
        match self {
            Self::Train { log, .. } | Self::Tune { log, .. } => log.log_file.as_deref(),
            _ => None,
        }
    }

    /// The folder that the command keeps a run in.
    pub fn run_folder(&self) -> Option<&Path> {
        match self {
            Self::Train { out, .. } => out.as_deref(),
            Self::Tune { out, .. } => Some(out),
            _ => None,
        }
    }

    /// GraphBolt's `--mode`.
    pub fn mode(&self) -> Option<&str> {
        match self {
            Self::Train { storage, .. }
            | Self::Tune { storage, .. }
            | Self::Bench { storage, .. } => storage.mode.as_deref(),
            _ => None,
        }
    }

    pub fn storage(&self) -> Storage {
        match self {
            Self::Import(import) => import.storage(),
            Self::Partition { storage, .. } => storage.0.clone(),
            Self::Evaluate { storage, .. } | Self::Predict { storage, .. } => storage.0.clone(),
            Self::Train { storage, .. }
            | Self::Tune { storage, .. }
            | Self::Bench { storage, .. } => storage.storage(),
            Self::Info { .. } | Self::Doctor { .. } | Self::Completions { .. } => {
                Storage::default()
            }
        }
    }
}

#[derive(Args)]
pub struct PredictFlags {
    /// Another graph with the same types and features, labelled or not [default: the run's own]
    #[arg(long)]
    data: Option<PathBuf>,
    /// Only these nodes, in this order: an id per line, or a CSV file with a column `id`
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    /// Write the probability of every class
    #[arg(long, conflicts_with = "embeddings")]
    probabilities: bool,
    /// Write the output of the last hidden layer; for links, the rows that are scored
    #[arg(long)]
    embeddings: bool,
    /// Answer for every node that exists at this time, such as 2026-01-01 [default: the examples]
    #[arg(long, value_name = "TIME", help_heading = "Times", allow_negative_numbers = true)]
    at: Option<String>,
    /// End the data at this time: a later example is answered as it would have been then
    #[arg(long, value_name = "TIME", help_heading = "Times", allow_negative_numbers = true)]
    as_of: Option<String>,
    /// Score or label the pairs of this table: src, dst and, where the graph has them, relation and time
    #[arg(long, value_name = "FILE", help_heading = "Links")]
    pairs: Option<PathBuf>,
    /// Write each source's K best destinations, but for the pairs that are known already
    #[arg(long, value_name = "K", help_heading = "Links")]
    top: Option<usize>,
    /// With --top, only this relation [default: each]
    #[arg(long, value_name = "NAME", help_heading = "Links")]
    relation: Option<String>,
    /// With --embeddings, only the nodes of this type [default: all]
    #[arg(long, value_name = "NAME", help_heading = "Links")]
    node_type: Option<String>,
}

impl PredictFlags {
    pub fn options(self) -> PredictOptions {
        let mut options = PredictOptions::default();
        (options.data, options.ids) = (self.data, self.ids);
        options.pairs = self.pairs;
        options.top = self.top;
        options.at = self.at;
        options.as_of = self.as_of;
        options.relation = self.relation;
        options.node_type = self.node_type;
        options.prediction = match (self.probabilities, self.embeddings) {
            (true, _) => Prediction::Probabilities,
            (_, true) => Prediction::Embeddings,
            _ => Prediction::Labels,
        };
        options
    }
}

/// Respells `--a_b` as `--a-b`. Values, and all that follows `--`, stay as they are.
pub fn with_hyphens(words: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut flags_ended = false;
    words.into_iter().map(move |word| {
        flags_ended |= word == "--";
        match word.to_str() {
            Some(text) if text.starts_with("--") && !flags_ended => {
                let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
                (flag.replace('_', "-") + value).into()
            }
            _ => word,
        }
    })
}
