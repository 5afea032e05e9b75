//! The on-disk data set: a typed graph in CSC, features, labels, splits and the user's ids.
//!
//! A data set is a folder of `.npy` arrays and a manifest (`docs/formats.md`). [`Dataset::open`]
//! maps the arrays and lends views of them, so opening costs milliseconds whatever the size.

mod array;
mod buffer;
mod choices;
mod columns;
mod dataset;
pub mod durable;
mod error;
mod graph;
mod ids;
mod kept_file;
pub mod location;
mod manifest;
mod mapping;
mod monitor;
mod node_set;
pub mod npy;
mod parts;
mod provenance;
mod replace;
mod size;
mod sparse;
mod swap;
mod table;
mod task;
mod write_behind;
mod writer;

pub use array::{ArrayWriter, LinkWriter};
pub use buffer::{Buffer, Pool};
pub use columns::{Column, ColumnEncoding, NodeColumns, Transform};
pub use dataset::{Dataset, NodeType};
pub use error::{Error, IoContext, Result};
pub use graph::{Csc, CscBuf, Graph, MAX_NODES, Relation};
pub use ids::{Id, Ids};
pub use kept_file::KeptFile;
pub use manifest::{ArrayEntry, Link, MANIFEST_FILE};
pub use monitor::{Monitor, Progress};
pub use node_set::{Marks, NodeSet};
pub use parts::{MAX_PARTS, NodeTypeOutline, Part, PartSummary, Parts, PartsWriter};
pub use size::{Size, require_disk};
pub use sparse::SparseRows;
pub use table::{MAX_WIDTH, Scaling, Table, Values};
pub use task::{Labels, MAX_CLASSES, Split, Task, TaskKind};
pub use write_behind::WriteBehind;
pub use writer::{CscWriter, DatasetWriter, NewTask};
