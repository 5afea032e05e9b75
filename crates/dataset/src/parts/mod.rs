//! A data set in parts: `common/`, which every rank needs, and a folder `part-N/` per rank.

mod manifest;
mod open;
mod place;
mod writer;

use std::path::{Path, PathBuf};

use graphmill_base::{Error, Result, durable};
use rayon::prelude::*;

use self::manifest::CommonManifest;
use crate::Examples;
use crate::array::Array;
use crate::npy::Dtype;
use crate::part_files::{COMMON_FOLDER, holds_parts, part_folder, with_way_out};
use crate::{ArrayEntry, LinkTask, MANIFEST_FILE, Task};

pub use self::manifest::PartSummary;
pub use self::place::check_parts_outside;
pub use self::writer::PartsWriter;

/// The most parts: an owner is stored in 16 bits.
pub const MAX_PARTS: usize = u16::MAX as usize;

/// What `common/` tells of a partitioned data set, whichever parts lie beside it.
#[derive(Debug)]
pub struct Parts {
    path: PathBuf,
    manifest: CommonManifest,
    task: Option<Task>,
    links: Option<LinkTask>,
}

/// A node type of the whole graph.
#[derive(Clone, Copy, Debug)]
pub struct NodeTypeOutline<'a> {
    /// The type's name.
    pub name: &'a str,
    /// The number of nodes.
    pub count: u32,
    /// The width and the stored type of its features, if it has any.
    pub features: Option<(usize, Dtype)>,
}

impl Parts {
    /// Whether `folder` claims to hold parts, sound and complete or not.
    pub fn is_at(folder: &Path) -> bool {
        holds_parts(folder)
    }

    /// The number of parts, from the manifest of `common/` alone.
    pub fn count(folder: &Path) -> Result<usize> {
        Ok(CommonManifest::read(folder).map_err(with_way_out)?.parts.len())
    }

    /// Opens `common/`, with the checks of [`Dataset::open`](crate::Dataset::open).
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || {
            let (manifest, common) = (CommonManifest::read(folder)?, folder.join(COMMON_FOLDER));
            open_owners(folder, &manifest)?;
            let types = &manifest.whole.node_types;
            let damaged = |problem| Error::damaged(common.join(MANIFEST_FILE), problem);
            if types.is_empty() {
                return Err(damaged("there is no node type"));
            }
            let task = manifest.whole.task.as_ref().map(|entry| {
                let labelled = types.iter().position(|it| it.name == entry.node_type);
                let labelled = labelled.ok_or_else(|| damaged("the labelled type is unknown"))?;
                Task::open(&common, entry, labelled, types[labelled].count, Examples::Nodes)
            });
            let links = LinkTask::open(&common, &manifest.whole)?;
            Ok(Self { task: task.transpose()?, links, path: folder.to_owned(), manifest })
        };
        durable::open_whole(folder, open).map_err(with_way_out)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the data set.
    pub fn name(&self) -> &str {
        &self.manifest.whole.name
    }

    /// As [`Part::digest`].
    pub fn digest(&self) -> &str {
        &self.manifest.digest
    }

    /// The node types.
    pub fn node_types(&self) -> impl Iterator<Item = NodeTypeOutline<'_>> {
        self.manifest.whole.node_types.iter().map(|it| NodeTypeOutline {
            name: &it.name,
            count: it.count,
            features: it.features.as_ref().map(|entry| (entry.shape[1] as usize, entry.dtype)),
        })
    }

    /// Each relation's `source:name:destination`, and its edges in the whole graph.
    pub fn relations(&self) -> impl Iterator<Item = (String, u64)> {
        self.manifest.whole.relations.iter().map(|it| (it.triplet(), it.edge_count()))
    }

    /// The labels and splits, unless the graph is unlabelled.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    /// The edges that are to be predicted, if that is the task.
    pub fn links(&self) -> Option<&LinkTask> {
        self.links.as_ref()
    }

    /// What each part holds.
    pub fn summaries(&self) -> &[PartSummary] {
        &self.manifest.parts
    }

    /// The size of the arrays in `common/`.
    pub fn common_bytes(&self) -> u64 {
        self.manifest.arrays().into_iter().map(ArrayEntry::file_bytes).fold(0, u64::saturating_add)
    }

    /// The parts whose folders are here. One that does not belong with `common/` is an error.
    pub fn present(&self) -> Result<Vec<usize>> {
        let numbers = 0..self.summaries().len();
        (numbers.filter(|&number| part_folder(&self.path, number).exists()))
            .map(|number| open::read_manifest(&self.path, number, &self.manifest).map(|_| number))
            .collect::<Result<_>>()
            .map_err(with_way_out)
    }

    /// Compares every array of `common/`, and of the parts that are here, with its checksum.
    pub fn verify(&self) -> Result<()> {
        let verify = |folder: PathBuf, arrays: Vec<&ArrayEntry>| {
            arrays.par_iter().try_for_each(|entry| Array::open(&folder, entry)?.verify())
        };
        let verify_all = || {
            verify(self.path.join(COMMON_FOLDER), self.manifest.arrays())?;
            self.present()?.into_par_iter().try_for_each(|number| {
                let manifest = open::read_manifest(&self.path, number, &self.manifest)?;
                verify(part_folder(&self.path, number), manifest.arrays())
            })
        };
        verify_all().map_err(with_way_out)
    }
}

/// Maps the owners of each node type. All of them are read, so they are checked at any size.
fn open_owners(parts: &Path, manifest: &CommonManifest) -> Result<Vec<Array>> {
    let (folder, count) = (parts.join(COMMON_FOLDER), manifest.parts.len());
    let open = |(entry, nodes): (&ArrayEntry, u32)| {
        let array = Array::open(&folder, entry)?.expect(Dtype::U16, &[Some(nodes.into())])?;
        array.verify()?;
        match array.values::<u16>().iter().copied().max().filter(|&it| usize::from(it) >= count) {
            Some(owner) => {
                Err(array
                    .damaged(format!("a node is given to part {owner}, but there are {count}")))
            }
            None => Ok(array),
        }
    };
    let counts = manifest.whole.node_types.iter().map(|it| it.count);
    manifest.owners.iter().zip(counts).map(open).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::part::PartManifest;
    use crate::part_files::{COMMON_FORMAT, PART_FORMAT};
    use crate::{Dataset, DatasetWriter};
    use graphmill_base::Monitor;

    #[test]
    fn an_owner_out_of_range_is_refused_although_the_checksums_agree() {
        let root = tempfile::tempdir().unwrap();
        let mut writer = DatasetWriter::create(&root.path().join("data"), "graph").unwrap();
        writer.add_node_type("node", 3);
        let (whole, out) = (writer.finish(true).unwrap(), root.path().join("parts"));
        let writer = PartsWriter::create(&whole, 3, &out).unwrap();
        let mut common = writer.finish(&[vec![0, 2, 1]], Monitor::silent()).unwrap().manifest;
        common.parts.pop();
        common.digest = manifest::digest(&common.whole, &common.owners, 2);
        let mut part = PartManifest::read(&part_folder(&out, 0)).unwrap();
        part.digest.clone_from(&common.digest);
        std::fs::write(out.join("common/manifest.json"), COMMON_FORMAT.to_json(&common)).unwrap();
        std::fs::write(out.join("part-0/manifest.json"), PART_FORMAT.to_json(&part)).unwrap();
        let message = Dataset::open_part(&out, 0).unwrap_err().to_string();
        assert!(message.contains("owners.npy: a node is given to part 2"), "{message}");
    }
}
