//! Other formats, tables, downloads and generated graphs, into a data set.
//!
//! A reader knows one layout and nothing else: it finds the files and hands them to the
//! `Builder`, which streams, checks and stores them the same way for every layout.

mod amount_summary;
pub mod arrays;
mod budget;
mod builder;
mod carrying;
mod earlier;
mod edge_arrays;
mod edges;
mod features;
mod fetch;
mod files;
pub mod fuzzing;
mod inspect;
mod label_rows;
mod labels;
mod layouts;
mod links;
mod options;
mod reverse;
mod source;
mod splits;
mod tables;
mod time_split;
mod times;

use std::path::{Path, PathBuf};

use graphmill_base::Monitor;
use graphmill_dataset::Dataset;

pub use crate::earlier::{Earlier, EarlierLabels};
pub use crate::options::{FeatureDtype, ImportOptions, TaskType, UnknownNodes};
pub use crate::source::Source;
pub use crate::tables::{ColumnCells, NamedColumn, read_columns, read_features, read_time};
pub use crate::tables::{Decimal, Tables, relation_name, schema_as_toml};

/// Why an import failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written, or does not hold what it should.
    #[error(transparent)]
    Data(#[from] graphmill_base::Error),
    /// An option is missing, or cannot take effect on this source.
    #[error("{0}")]
    Usage(String),
    /// A download failed.
    #[error("{0}")]
    Network(String),
    /// The import does not fit its budget of memory.
    #[error("{0}")]
    Memory(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

fn invalid(path: impl Into<PathBuf>, problem: impl Into<String>) -> Error {
    graphmill_base::Error::invalid(path, problem).into()
}

/// The start of a user's text, quoted, for a message.
fn shown(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// Where an import writes, and what it may use.
#[derive(Clone, Copy)]
pub struct ImportJob<'a> {
    /// Where the data set goes.
    pub out: &'a Path,
    /// Keep a data set that another process finishes first, rather than replace it.
    pub keep_existing: bool,
    /// Where downloads are kept, if there is a cache.
    pub downloads: Option<&'a Path>,
    /// The data set that [`ImportOptions::like`] names.
    pub like: Option<&'a Dataset>,
    /// How the tables were encoded for the model that is to score them.
    pub trained: Option<&'a Earlier>,
    /// The most bytes that the process may hold.
    pub memory: Option<u64>,
    /// Gets the progress.
    pub monitor: Monitor<'a>,
    /// Gets what the user should know before the import ends.
    pub announce: &'a (dyn Fn(&str) + Sync),
}

impl<'a> ImportJob<'a> {
    /// A job with no cache and no budget.
    pub fn new(out: &'a Path, monitor: Monitor<'a>) -> Self {
        Self {
            out,
            keep_existing: false,
            downloads: None,
            like: None,
            trained: None,
            memory: None,
            monitor,
            announce: &|_| {},
        }
    }

    /// Whether the tables are a newer version of some that have been imported before.
    fn follows_earlier(&self) -> bool {
        self.like.is_some() || self.trained.is_some()
    }
}

/// A finished import.
#[derive(Debug)]
pub struct Imported {
    /// The new data set.
    pub dataset: Dataset,
    /// What was decided or noticed on the way.
    pub notes: Vec<String>,
    /// What was done about the direction of the edges.
    pub direction: String,
}
