//! The folders and files that other libraries keep their graphs in.

pub(crate) mod demo;
pub(crate) mod demo_links;
pub(crate) mod demo_shop;
mod dgl_csv;
mod fused_csc;
mod graph_file;
mod graphbolt;
mod graphbolt_links;
mod igb;
mod mag240m;
mod ogb;
mod ogb_facts;
mod ogb_files;
mod ogb_held_out;
mod ogb_links;
mod ogb_task;
mod planetoid;
mod pyg_parts;
mod relbench;
mod search;

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::durable;
use serde::de::DeserializeOwned;

use crate::builder::Builder;
use crate::options::DATA_FLAGS;
use crate::{Result, TaskType, invalid, links};

pub(crate) const TABLE_FLAGS: [&str; 5] =
    ["--split-column", "--unknown-nodes", "--like", "--unlabelled", "--keep-first"];
const NOT_TABLES: &str = "a source that is not tables";
pub(crate) const NO_LAYOUT: &str = "it holds no layout that graphmill knows: those of OGB, \
    MAG240M, IGB, GraphBolt, Planetoid, RelBench, PyG's partitions and DGL's CSV data sets, or a graph in \
    one .npz or .pt file. Tables are read with \
    `graphmill import --nodes FILE --edges FILE`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Ogb,
    Mag240m,
    Igb,
    GraphBolt,
    PygParts,
    DglCsv,
    RelBench,
    /// From here on, a layout's place is a file and not a folder.
    Npz,
    Torch,
    Planetoid,
}

impl Layout {
    fn at(folder: &Path) -> Option<Self> {
        type Test = fn(&Path) -> bool;
        let tests: [(Self, Test); 7] = [
            (Self::GraphBolt, graphbolt::is_at),
            (Self::DglCsv, dgl_csv::is_at),
            (Self::RelBench, relbench::is_at),
            (Self::Mag240m, mag240m::is_at),
            (Self::Igb, igb::is_at),
            (Self::PygParts, pyg_parts::is_at),
            (Self::Ogb, ogb::is_at),
        ];
        tests.into_iter().find(|(_, is_at)| is_at(folder)).map(|(layout, _)| layout)
    }

    pub fn is_undirected_by_default(self) -> bool {
        matches!(
            self,
            Self::Ogb | Self::Mag240m | Self::Igb | Self::Npz | Self::Planetoid | Self::RelBench
        )
    }

    /// The files and folders that an import reads.
    pub fn parts(self, place: &Path) -> Vec<PathBuf> {
        let within = |names: &[&str]| names.iter().map(|name| place.join(name)).collect();
        match self {
            Self::Ogb => within(&["raw", "split"]),
            Self::Mag240m => within(&["meta.pt", "split_dict.pt", "processed"]),
            Self::Igb => igb::parts(place),
            Self::GraphBolt => graphbolt::parts(place),
            Self::PygParts => pyg_parts::parts(place),
            Self::DglCsv => dgl_csv::parts(place),
            Self::RelBench => relbench::parts(place),
            Self::Npz | Self::Torch => vec![place.into()],
            Self::Planetoid => planetoid::parts(place),
        }
    }

    pub fn read(self, place: &Path, builder: &mut Builder<'_>) -> Result<()> {
        let options = &builder.options;
        if self == Self::RelBench {
            options.refuse(&DATA_FLAGS, "a RelBench folder")?;
            return relbench::read(place, builder);
        }
        if !matches!(self, Self::Ogb | Self::GraphBolt | Self::DglCsv) {
            options.refuse(&DATA_FLAGS, "this source; they serve tables, OGB and GraphBolt")?;
        }
        if options.edges.is_none() {
            if self == Self::Ogb && ogb_links::is_at(place) {
                options.refuse(&TABLE_FLAGS, NOT_TABLES)?;
                return ogb_links::read(place, builder);
            }
            if self == Self::GraphBolt && graphbolt::is_task_on_links(place, options)? {
                options.refuse(&TABLE_FLAGS, NOT_TABLES)?;
                return graphbolt_links::read(place, builder);
            }
        }
        let splits_own_edges = options.edges.is_none() && self == Self::DglCsv;
        if options.task == Some(TaskType::Link) && !splits_own_edges {
            return links::of_graph(builder, |builder| self.read_as_it_is(place, builder));
        }
        self.read_as_it_is(place, builder)
    }

    fn read_as_it_is(self, place: &Path, builder: &mut Builder<'_>) -> Result<()> {
        if self != Self::GraphBolt {
            builder.options.refuse(&["--task-name"], "a source that has one task at most")?;
        }
        if self != Self::DglCsv {
            builder.options.refuse(&TABLE_FLAGS, NOT_TABLES)?;
            builder.options.undirected.get_or_insert(self.is_undirected_by_default());
        }
        match self {
            Self::Ogb => ogb::read(place, builder),
            Self::Mag240m => mag240m::read(place, builder),
            Self::Igb => igb::read(place, builder),
            Self::GraphBolt => graphbolt::read(place, builder),
            Self::PygParts => pyg_parts::read(place, builder),
            Self::DglCsv => dgl_csv::read(place, builder),
            Self::RelBench => relbench::read(place, builder),
            Self::Npz => graph_file::read_npz(place, builder),
            Self::Torch => graph_file::read_torch(place, builder),
            Self::Planetoid => planetoid::read(place, builder),
        }
    }
}

/// The names of the folders in `folder`, in order, but for those that archivers and editors hide.
fn subfolders(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names =
        entries.filter(|it| it.path().is_dir()).filter_map(|it| it.file_name().into_string().ok());
    let mut names: Vec<_> =
        names.filter(|name| !name.starts_with('.') && name != "__MACOSX").collect();
    names.sort();
    names
}

/// Each subfolder that is named as a relation, such as `author___writes___paper`, with its parts.
fn relation_folders(folder: &Path, separator: &str) -> Vec<(PathBuf, [String; 3])> {
    let relation = |name: String| {
        let parts: Vec<_> = name.split(separator).map(String::from).collect();
        Some((folder.join(name), parts.try_into().ok()?))
    };
    subfolders(folder).into_iter().filter_map(relation).collect()
}

fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_saphyr::from_str(&durable::read_text(path)?)
        .map_err(|error| invalid(path, error.without_snippet().to_string()))
}
