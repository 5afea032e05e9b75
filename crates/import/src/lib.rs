//! Other formats, and generated graphs, into a data set.
//!
//! A reader knows one layout and nothing else: it finds the files and hands them to the
//! `Builder`, which streams, checks and stores them the same way for every layout.

pub mod arrays;
mod builder;
mod demo;
mod edge_sort;
mod graphbolt;
mod labels;
mod npy_file;
mod numbers;
mod ogb;
mod text_file;

use std::io;
use std::path::{Path, PathBuf};

use graphmill_dataset::{Dataset, DatasetWriter, IoContext, Monitor};

use crate::builder::Builder;

/// Changes whenever the same source would give another data set, so that caches are refilled.
pub const IMPORT_VERSION: u32 = 1;

/// Why an import failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written, or does not hold what it should.
    #[error(transparent)]
    Data(#[from] graphmill_dataset::Error),
    /// An option is missing, or cannot take effect on this source.
    #[error("{0}")]
    Usage(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

fn invalid(path: impl Into<PathBuf>, problem: impl Into<String>) -> Error {
    graphmill_dataset::Error::invalid(path, problem).into()
}

/// Something that can be imported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The built-in generated graph.
    Demo,
    /// A folder in the CSV layout of the Open Graph Benchmark.
    Ogb(PathBuf),
    /// A GraphBolt `OnDiskDataset` folder with raw edges.
    GraphBolt(PathBuf),
}

/// The choices that a source leaves open.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Whether to add reverse edges; `None` is the layout's convention.
    pub undirected: Option<bool>,
    /// Which of several splits to take.
    pub split_name: Option<String>,
    /// Keep a data set that another process finishes first, rather than replace it.
    pub keep_existing: bool,
}

/// A finished import.
#[derive(Debug)]
pub struct Imported {
    /// The new data set.
    pub dataset: Dataset,
    /// What was decided or noticed on the way, a sentence each.
    pub notes: Vec<String>,
}

impl Source {
    /// Recognises the layout of the folder at `path`.
    pub fn detect(path: &Path) -> Result<Self> {
        if path.join(graphbolt::METADATA).exists() {
            Ok(Self::GraphBolt(path.into()))
        } else if path.join("raw").is_dir() {
            Ok(Self::Ogb(path.into()))
        } else if path.exists() {
            let problem = "not a layout that graphmill knows: expected a data set (manifest.json), \
                           an OGB folder (raw/) or a GraphBolt folder (metadata.yaml)";
            Err(invalid(path, problem))
        } else {
            let cause = "no such file or folder ('demo' is a built-in graph to try)";
            Ok(Err(io::Error::new(io::ErrorKind::NotFound, cause)).cannot("open", path)?)
        }
    }

    /// The files and folders that an import reads.
    pub fn parts(&self) -> Vec<PathBuf> {
        match self {
            Self::Demo => Vec::new(),
            Self::Ogb(folder) => vec![folder.join("raw"), folder.join("split")],
            Self::GraphBolt(folder) => graphbolt::parts(folder),
        }
    }

    /// Whether the layout's convention is to add the reverse edges.
    pub fn is_undirected_by_default(&self) -> bool {
        !matches!(self, Self::GraphBolt(_))
    }

    /// The name that the data set will have.
    pub fn name(&self) -> String {
        let (Self::Ogb(folder) | Self::GraphBolt(folder)) = self else { return "demo".into() };
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        folder.file_name().unwrap_or("data".as_ref()).to_string_lossy().into_owned()
    }

    /// Writes the data set to `out`. A failure leaves `out` as it was.
    pub fn import(&self, out: &Path, options: &Options, monitor: Monitor<'_>) -> Result<Imported> {
        if options.split_name.is_some() && !matches!(self, Self::Ogb(_)) {
            let problem =
                "--split-name chooses among the splits of an OGB folder; this source has one";
            return Err(Error::Usage(problem.into()));
        }
        let undirected = options.undirected.unwrap_or(self.is_undirected_by_default());
        let mut builder =
            Builder::new(DatasetWriter::create(out, &self.name())?, undirected, monitor);
        match self {
            Self::Demo => demo::generate(&mut builder)?,
            Self::Ogb(folder) => ogb::read(folder, &mut builder, options)?,
            Self::GraphBolt(folder) => graphbolt::read(folder, &mut builder)?,
        }
        builder.finish(!options.keep_existing)
    }
}
