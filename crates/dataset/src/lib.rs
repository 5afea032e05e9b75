//! The on-disk data set: a typed graph in CSC, features, labels, splits and the user's ids.
//!
//! A data set is a folder of `.npy` arrays and a manifest (`docs/formats.md`). [`Dataset::open`]
//! maps the arrays and lends views of them, so opening costs milliseconds whatever the size.

mod array;
mod columns;
mod dataset;
mod edge_data;
mod examples;
mod graph;
mod history_writer;
mod ids;
mod incoming;
mod links;
mod links_writer;
mod lists;
mod manifest;
mod mapping;
mod merged;
mod node_set;
pub mod npy;
mod part;
mod part_files;
mod parts;
mod provenance;
mod receivers;
mod relation_writer;
mod replace;
mod row_times;
mod sparse;
mod table;
mod task;
mod time;
mod writer;

pub use array::{ArrayWriter, LinkWriter, MappedArray};
pub use columns::{Column, ColumnEncoding, NodeColumns, Transform, UnusedColumn};
pub use dataset::{Dataset, NodeType};
pub use edge_data::{EdgeRows, EdgeTable};
pub use examples::{EdgeExamples, Examples, TimedExamples};
pub use graph::{Csc, CscBuf, Graph, MAX_NODES, Relation};
pub use history_writer::RowsOf;
pub use ids::{Id, Ids};
pub use incoming::{DamagedList, Incoming, List};
pub use links::{End, LinkSplitEntry, LinkTask, Pair, Pairs, TargetRelation, WrongEnds};
pub use links_writer::{NewLinks, PairsWriter};
pub use lists::Lists;
pub use manifest::{ArrayEntry, Link, MANIFEST_FILE, TaskKind};
pub use merged::{FEW_RELATIONS, Merged};
pub use node_set::{Marks, NodeSet};
pub use part::Part;
pub use parts::{MAX_PARTS, NodeTypeOutline, PartSummary, Parts, PartsWriter, check_parts_outside};
pub use receivers::Receivers;
pub use relation_writer::CscWriter;
pub use row_times::Times;
pub use sparse::SparseRows;
pub use table::{MAX_WIDTH, Scaling, Table, Values};
pub use task::{Labels, MAX_AMOUNT, MAX_CLASSES, Split, Task};
pub use time::{ALWAYS, DAY, MAX_TIME, NEVER, Period, TIME_UNIT, Time, TimeScale, time_of_number};
pub use writer::{DatasetWriter, NewTask};
