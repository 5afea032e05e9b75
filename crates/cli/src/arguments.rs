//! The commands and their flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use graphmill::{ImportOptions, PredictOptions, Prediction};

use crate::training_flags::TrainingFlags;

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
    /// Convert an OGB or GraphBolt folder into a data set
    Import {
        /// The folder, or `demo`
        source: PathBuf,
        /// Where the data set goes; an earlier data set there is replaced
        #[arg(long, value_name = "DATA")]
        out: PathBuf,
        #[command(flatten)]
        flags: ImportFlags,
    },
    /// Describe a data set
    Info {
        /// A data set, a folder that `import` knows, or `demo`
        data: PathBuf,
        /// Also read every array, and compare it with its checksum
        #[arg(long)]
        verify: bool,
    },
    /// Train a model, and score the best one
    Train {
        /// A data set, a folder that `import` knows, or `demo`
        data: PathBuf,
        /// The folder for the model, its checkpoint and its metrics; without one, nothing is kept
        #[arg(long, value_name = "RUN")]
        out: Option<PathBuf>,
        /// Go on from the checkpoint in RUN, or start afresh if there is none
        #[arg(long, requires = "out")]
        resume: bool,
        /// Print the time per stage and the peak memory after each epoch
        #[arg(long)]
        profile: bool,
        #[command(flatten)]
        flags: TrainingFlags,
    },
    /// Score a trained model on the validation and test nodes, with every neighbour
    Evaluate {
        /// The --out of `train`
        run: PathBuf,
        /// Another graph with the same types and features [default: the run's own]
        #[arg(long)]
        data: Option<PathBuf>,
    },
    /// Write a trained model's labels, probabilities or embeddings
    Predict {
        /// The --out of `train`
        run: PathBuf,
        /// A .csv, .parquet or .npy file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        flags: PredictFlags,
    },
    /// Time the training loop
    Bench {
        /// A data set, a folder that `import` knows, or `demo`
        data: PathBuf,
        /// Batches to time, after two that are not
        #[arg(long, value_name = "N", default_value_t = 50)]
        batches: u32,
        #[command(flatten)]
        flags: TrainingFlags,
    },
}

#[derive(Args)]
pub struct ImportFlags {
    /// Add the missing reverse edges [default for OGB folders]
    #[arg(long, conflicts_with = "directed")]
    undirected: bool,
    /// Take the edges as stored [default for GraphBolt folders]
    #[arg(long)]
    directed: bool,
    /// Which split to take, where an OGB folder has several
    #[arg(long, value_name = "NAME")]
    split_name: Option<String>,
}

impl ImportFlags {
    pub fn options(self) -> ImportOptions {
        let mut options = ImportOptions::default();
        options.undirected = (self.undirected || self.directed).then_some(self.undirected);
        options.split_name = self.split_name;
        options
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
    /// Write the output of the last hidden layer
    #[arg(long)]
    embeddings: bool,
}

impl PredictFlags {
    pub fn options(self) -> PredictOptions {
        let mut options = PredictOptions::default();
        (options.data, options.ids) = (self.data, self.ids);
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
