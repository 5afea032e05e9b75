//! The folders that other libraries keep their graphs in.

pub(crate) mod demo;
mod dgl_csv;
mod fused_csc;
mod graphbolt;
mod igb;
mod mag240m;
mod ogb;
mod ogb_facts;
mod ogb_task;
mod pyg_parts;

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_dataset::durable;
use serde::de::DeserializeOwned;

use crate::builder::Builder;
use crate::{Result, invalid};

/// How many folders deep a layout is looked for.
const MAX_DEPTH: usize = 4;
/// A folder with more below it is not a wrapper around one data set.
const MAX_SEARCHED: usize = 64;
pub(crate) const TABLE_FLAGS: [&str; 6] =
    ["--split-column", "--unknown-nodes", "--like", "--unlabelled", "--task", "--keep-first"];
pub(crate) const NO_LAYOUT: &str = "it holds no layout that graphmill knows: those of OGB, \
    MAG240M, IGB, GraphBolt, PyG's partitions and DGL's CSV data sets. Tables are read with \
    `graphmill import --nodes FILE --edges FILE`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Ogb,
    Mag240m,
    Igb,
    GraphBolt,
    PygParts,
    DglCsv,
}

impl Layout {
    fn at(folder: &Path) -> Option<Self> {
        type Test = fn(&Path) -> bool;
        let tests: [(Self, Test); 6] = [
            (Self::GraphBolt, graphbolt::is_at),
            (Self::DglCsv, dgl_csv::is_at),
            (Self::Mag240m, mag240m::is_at),
            (Self::Igb, igb::is_at),
            (Self::PygParts, pyg_parts::is_at),
            (Self::Ogb, ogb::is_at),
        ];
        tests.into_iter().find(|(_, is_at)| is_at(folder)).map(|(layout, _)| layout)
    }

    /// The layout at `path`, or the only one below it, and its folder.
    pub fn find(path: &Path) -> Result<(Self, PathBuf)> {
        let mut level = vec![path.to_owned()];
        for _ in 0..=MAX_DEPTH {
            let found = level.iter().filter_map(|folder| Some((Self::at(folder)?, folder.clone())));
            match &found.collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(only.clone()),
                [(_, a), (_, b), ..] => {
                    let (a, b) = (a.display(), b.display());
                    return Err(invalid(
                        path,
                        format!("it holds several data sets; give one, such as {a} or {b}"),
                    ));
                }
            }
            let below = |folder: &PathBuf| {
                subfolders(folder).into_iter().map(|it| folder.join(it)).collect::<Vec<_>>()
            };
            level = level.iter().flat_map(below).collect();
            if level.len() > MAX_SEARCHED {
                break;
            }
        }
        Err(invalid(path, NO_LAYOUT))
    }

    pub fn is_undirected_by_default(self) -> bool {
        matches!(self, Self::Ogb | Self::Mag240m | Self::Igb)
    }

    /// The files and folders that an import reads.
    pub fn parts(self, folder: &Path) -> Vec<PathBuf> {
        let within = |names: &[&str]| names.iter().map(|name| folder.join(name)).collect();
        match self {
            Self::Ogb => within(&["raw", "split"]),
            Self::Mag240m => within(&["meta.pt", "split_dict.pt", "processed"]),
            Self::Igb => igb::parts(folder),
            Self::GraphBolt => graphbolt::parts(folder),
            Self::PygParts => pyg_parts::parts(folder),
            Self::DglCsv => dgl_csv::parts(folder),
        }
    }

    pub fn read(self, folder: &Path, builder: &mut Builder<'_>) -> Result<()> {
        if self != Self::DglCsv {
            builder.options.refuse(&TABLE_FLAGS, "a source that is not tables")?;
            builder.options.undirected.get_or_insert(self.is_undirected_by_default());
        }
        match self {
            Self::Ogb => ogb::read(folder, builder),
            Self::Mag240m => mag240m::read(folder, builder),
            Self::Igb => igb::read(folder, builder),
            Self::GraphBolt => graphbolt::read(folder, builder),
            Self::PygParts => pyg_parts::read(folder, builder),
            Self::DglCsv => dgl_csv::read(folder, builder),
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
