//! Opening a data set.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use crate::NodeColumns;
use crate::array::Array;
use crate::manifest::{FORMAT, Manifest, RelationEntry};
use crate::npy::{DATA_OFFSET, Dtype};
use crate::{Csc, Error, Graph, Ids, MANIFEST_FILE, MAX_NODES, Relation, Result, Table, Task};

/// The nodes of one type.
#[derive(Debug)]
pub struct NodeType {
    /// The type's name; "node" in a homogeneous graph.
    pub name: String,
    /// The number of nodes.
    pub count: u32,
    /// A row per node, if the type has features.
    pub features: Option<Table>,
    /// The user's ids.
    pub ids: Ids,
    /// What import made of the type's table, if the source was tables.
    pub columns: Option<NodeColumns>,
}

#[derive(Debug)]
struct StoredRelation {
    source: usize,
    destination: usize,
    offsets: Array,
    sources: Array,
}

/// An open, memory-mapped data set.
#[derive(Debug)]
pub struct Dataset {
    path: PathBuf,
    manifest: Manifest,
    node_types: Vec<NodeType>,
    relations: Vec<StoredRelation>,
    task: Option<Task>,
}

impl Dataset {
    /// Whether `folder` claims to be a data set, sound or not.
    pub fn is_at(folder: &Path) -> bool {
        let manifest = crate::durable::read_text(&folder.join(MANIFEST_FILE));
        manifest.is_ok_and(|text| text.contains(FORMAT.name))
            || folder.join(crate::writer::relation_file(0, "offsets")).exists()
    }

    /// Maps the data set in `folder`, checking every header and size, and the checksum of every
    /// array that is small enough to read in milliseconds.
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        let damaged = |problem: String| Error::damaged(folder.join(MANIFEST_FILE), problem);
        let mut names = HashSet::new();
        let mut node_types = Vec::new();
        for entry in &manifest.node_types {
            if !names.insert(entry.name.clone()) || u64::from(entry.count) > MAX_NODES {
                return Err(damaged(format!(
                    "node type '{}' is repeated or too large",
                    entry.name
                )));
            }
            let features = entry.features.as_ref();
            let features = features.map(|it| Table::open(folder, it, entry.count)).transpose()?;
            if let Some(columns) = &entry.columns {
                let widths = columns.features.iter().map(|column| column.encoding.width());
                if widths.fold(0, usize::saturating_add)
                    != features.as_ref().map_or(0, Table::width)
                {
                    return Err(damaged(format!("the columns of '{}' do not add up", entry.name)));
                }
            }
            node_types.push(NodeType {
                name: entry.name.clone(),
                count: entry.count,
                features,
                columns: entry.columns.clone(),
                ids: Ids::open(folder, entry.ids.as_ref(), entry.count)?,
            });
        }
        if node_types.is_empty() {
            return Err(damaged("there is no node type".into()));
        }
        let find = |name: &str| {
            let position = node_types.iter().position(|node_type| node_type.name == name);
            position.ok_or_else(|| damaged(format!("there is no node type '{name}'")))
        };

        let mut relations = Vec::new();
        for entry in &manifest.relations {
            if !names.insert(triplet(entry)) {
                return Err(damaged(format!("relation '{}' is repeated", triplet(entry))));
            }
            let (source, destination) = (find(&entry.source)?, find(&entry.destination)?);
            let length = Some(u64::from(node_types[destination].count) + 1);
            let offsets = Array::open(folder, &entry.offsets)?.expect(Dtype::U64, &[length])?;
            let sources = Array::open(folder, &entry.sources)?.expect(Dtype::U32, &[None])?;
            let (bounds, edges) = (offsets.values::<u64>(), entry.sources.shape[0]);
            if (bounds.first(), bounds.last()) != (Some(&0), Some(&edges)) {
                return Err(offsets.damaged(format!("the offsets do not run from 0 to {edges}")));
            }
            relations.push(StoredRelation { source, destination, offsets, sources });
        }
        let task = manifest.task.as_ref().map(|entry| {
            let node_type = find(&entry.node_type)?;
            Task::open(folder, entry, node_type, node_types[node_type].count)
        });
        let task = task.transpose()?;
        Ok(Self { path: folder.to_owned(), manifest, node_types, relations, task })
    }

    /// Reads every array and compares it with its checksum.
    pub fn verify(&self) -> Result<()> {
        let arrays = self.manifest.arrays();
        arrays.par_iter().try_for_each(|entry| Array::open(&self.path, entry)?.verify())
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name given at import.
    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    /// Whether import added the missing reverse edges.
    pub fn was_made_undirected(&self) -> bool {
        self.manifest.undirected
    }

    /// Whether import kept one of each repeated edge.
    pub fn was_deduplicated(&self) -> bool {
        self.manifest.deduplicated
    }

    /// The columns that held the sources and destinations of a relation, if it was a table.
    pub fn edge_columns(&self, relation: usize) -> Option<&[String; 2]> {
        self.manifest.relations[relation].columns.as_ref()
    }

    /// A digest of the contents: equal for two imports of one source, wherever they lie.
    pub fn fingerprint(&self) -> String {
        let mut digest = Xxh3::new();
        for array in self.manifest.arrays() {
            digest.update(format!("{} {:?} {};", array.dtype, array.shape, array.xxh3).as_bytes());
        }
        format!("{:016x}", digest.digest())
    }

    /// The size of the arrays on disk, linked ones included.
    pub fn bytes(&self) -> u64 {
        let data = |entry: &crate::ArrayEntry| {
            entry.shape.iter().product::<u64>() * entry.dtype.size() as u64
        };
        self.manifest.arrays().into_iter().map(|entry| DATA_OFFSET as u64 + data(entry)).sum()
    }

    /// The node types.
    pub fn node_types(&self) -> &[NodeType] {
        &self.node_types
    }

    /// The labels and splits, unless the graph is unlabelled.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    /// The name of a relation in the form `source:name:destination`.
    pub fn triplet(&self, relation: usize) -> String {
        triplet(&self.manifest.relations[relation])
    }

    /// The topology.
    pub fn graph(&self) -> Graph<'_> {
        let relations = self.relations.iter().zip(&self.manifest.relations);
        Graph {
            node_counts: self.node_types.iter().map(|node_type| node_type.count).collect(),
            relations: relations
                .map(|(stored, entry)| Relation {
                    name: &entry.name,
                    source: stored.source,
                    destination: stored.destination,
                    has_self_loops: entry.self_loops > 0,
                    csc: Csc { offsets: stored.offsets.values(), sources: stored.sources.values() },
                    held: None,
                })
                .collect(),
        }
    }

    /// The error for a neighbour list of `relation` that turned out to be damaged.
    pub fn damaged_relation(&self, relation: usize) -> Error {
        let stored = &self.relations[relation];
        let cause = stored.offsets.verify().and_then(|()| stored.sources.verify());
        cause.err().unwrap_or_else(|| stored.sources.damaged("a neighbour list is out of range"))
    }
}

fn triplet(entry: &RelationEntry) -> String {
    format!("{}:{}:{}", entry.source, entry.name, entry.destination)
}
