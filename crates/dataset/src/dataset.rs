//! Opening a data set.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use graphmill_base::{Error, Result, durable};
use rayon::prelude::*;

use crate::array::Array;
use crate::edge_data::EdgeArrays;
use crate::manifest::{FORMAT, Manifest, relation_file};
use crate::merged::MergedArrays;
use crate::npy::Dtype;
use crate::part::ListsEntry;
use crate::{ArrayEntry, Column, LinkTask, NodeColumns, Part, Receivers, part_files};
use crate::{Csc, Graph, Ids, Lists, MANIFEST_FILE, MAX_NODES, Relation, Table, Task};
use crate::{EdgeRows, EdgeTable, Examples, Period, TimeScale, Times};

/// The nodes of one type.
#[derive(Debug)]
pub struct NodeType {
    /// The type's name; "node" in a homogeneous graph.
    pub name: String,
    /// The number of nodes.
    pub count: u32,
    /// A row per node, if the type has features; in a part, per node that it holds.
    pub features: Option<Table>,
    /// The user's ids.
    pub ids: Ids,
    /// What import made of the type's table, if the source was tables.
    pub columns: Option<NodeColumns>,
    /// When each node came to be, if the type has times.
    pub times: Option<Times>,
}

#[derive(Debug)]
struct StoredRelation {
    source: usize,
    destination: usize,
    /// Unless its lists are merged.
    separate: Option<SeparateArrays>,
    data: EdgeArrays,
}

#[derive(Debug)]
struct SeparateArrays {
    offsets: Array,
    sources: Array,
}

impl SeparateArrays {
    fn open(folder: &Path, [offsets, sources]: [&ArrayEntry; 2], lists: u32) -> Result<Self> {
        let sources = Array::open(folder, sources)?.expect(Dtype::U32, &[None])?;
        let offsets = Array::open_offsets(folder, offsets, lists, sources.entry.shape[0])?;
        Ok(Self { offsets, sources })
    }
}

/// An open, memory-mapped data set, or one [`Part`] of one.
#[derive(Debug)]
pub struct Dataset {
    path: PathBuf,
    /// That of the whole graph.
    manifest: Manifest,
    part: Option<Part>,
    node_types: Vec<NodeType>,
    relations: Vec<StoredRelation>,
    /// Per node type, or empty if each relation has its own lists.
    merged: Vec<Option<MergedArrays>>,
    edge_tables: Vec<EdgeTable>,
    task: Option<Task>,
    links: Option<LinkTask>,
}

/// The manifest in `folder`. Where there is none, the error says what the folder is instead.
fn read_manifest(folder: &Path) -> Result<Manifest> {
    if folder.is_dir() && !folder.join(MANIFEST_FILE).exists() {
        let problem = if part_files::holds_parts(folder) {
            "these are the parts of a partitioned data set, for a job with a rank per part; name \
             the whole data set here"
                .into()
        } else {
            format!("not a data set: no {MANIFEST_FILE}")
        };
        return Err(Error::invalid(folder, problem));
    }
    Manifest::read(folder).map_err(|error| {
        part_files::describe_member(folder).map_or(error, |what| Error::invalid(folder, what))
    })
}

impl Dataset {
    /// Whether `folder` claims to be a data set, sound or not, or a folder within parts.
    pub fn is_at(folder: &Path) -> bool {
        let manifest = durable::read_text(&folder.join(MANIFEST_FILE));
        manifest.is_ok_and(|text| text.contains(FORMAT.name))
            || folder.join(relation_file(0, "offsets")).exists()
            || folder.join("incoming-0.offsets.npy").exists()
            || part_files::describe_member(folder).is_some()
    }

    /// Maps the data set in `folder`, checking every header and size, and the checksum of every
    /// array that is small enough to read in milliseconds.
    pub fn open(folder: &Path) -> Result<Self> {
        durable::open_whole(folder, || Self::assemble(folder, folder, read_manifest(folder)?, None))
    }

    /// Takes the ids and the task from the folder `common`, and the features and the relations from
    /// `part`, if there is one.
    pub(crate) fn assemble(
        path: &Path,
        common: &Path,
        manifest: Manifest,
        part: Option<Part>,
    ) -> Result<Self> {
        let folder = common;
        let own_folder = part.as_ref().map_or(common, |it| &it.folder);
        let held = |node_type: usize| match &part {
            Some(part) => part.held(node_type).nodes().len() as u32,
            None => manifest.node_types[node_type].count,
        };
        let damaged = |problem: String| Error::damaged(folder.join(MANIFEST_FILE), problem);
        let mut names = HashSet::new();
        let mut node_types = Vec::new();
        for (number, entry) in manifest.node_types.iter().enumerate() {
            if !names.insert(entry.name.clone()) || u64::from(entry.count) > MAX_NODES {
                return Err(damaged(format!(
                    "node type '{}' is repeated or too large",
                    entry.name
                )));
            }
            let features =
                part.as_ref().map_or(&entry.features, |it| &it.manifest.features[number]);
            let features = features.as_ref().map(|it| Table::open(own_folder, it, held(number)));
            let features = features.transpose()?;
            if !Column::add_up_to(entry.columns.as_ref(), features.as_ref()) {
                return Err(damaged(format!("the columns of '{}' do not add up", entry.name)));
            }
            let times = entry.times.as_ref().map(|it| Times::open(folder, it, entry.count.into()));
            node_types.push(NodeType {
                times: times.transpose()?,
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

        let entries = part.as_ref().map_or(&manifest.merged, |it| &it.manifest.merged);
        if ![0, node_types.len()].contains(&entries.len()) {
            return Err(damaged("the merged lists are not those of the node types".into()));
        }
        let mut merged = Vec::new();
        for (node_type, entry) in entries.iter().enumerate() {
            let open = |entry| MergedArrays::open(own_folder, entry, held(node_type));
            merged.push(entry.as_ref().map(open).transpose()?);
        }

        let mut relations = Vec::new();
        for (number, entry) in manifest.relations.iter().enumerate() {
            if !names.insert(entry.triplet()) {
                return Err(damaged(format!("relation '{}' is repeated", entry.triplet())));
            }
            let (source, destination) = (find(&entry.source)?, find(&entry.destination)?);
            let arrays = match &part {
                Some(part) => part.manifest.relations.get(number).map(ListsEntry::arrays),
                None => entry.arrays(),
            };
            let has_lists = match merged.get(destination) {
                Some(merged) => merged.is_some() && arrays.is_none() && entry.edges.is_some(),
                None => arrays.is_some(),
            };
            if !has_lists {
                return Err(damaged(format!("the lists of '{}' are not stated", entry.triplet())));
            }
            let separate = arrays.map(|it| SeparateArrays::open(own_folder, it, held(destination)));
            let separate = separate.transpose()?;
            let data = EdgeArrays::open(folder, entry, manifest.edge_tables.len())?;
            relations.push(StoredRelation { source, destination, separate, data });
        }
        let edge_tables = manifest.edge_tables.iter().map(|entry| EdgeTable::open(folder, entry));
        let edge_tables = edge_tables.collect::<Result<_>>()?;
        let task = manifest.task.as_ref().map(|entry| {
            let node_type = find(&entry.node_type)?;
            let examples = Examples::open(folder, &manifest)?;
            Task::open(folder, entry, node_type, node_types[node_type].count, examples)
        });
        let task = task.transpose()?;
        let path = path.to_owned();
        let mut dataset = Self {
            path,
            manifest,
            part,
            node_types,
            relations,
            merged,
            edge_tables,
            task,
            links: None,
        };
        if dataset.all_times().next().is_some() != dataset.time_scale().is_some() {
            return Err(damaged("the scale of the times is not stated rightly".into()));
        }
        dataset.check_merged_counts().map_err(damaged)?;
        dataset.links = LinkTask::open(folder, &dataset.manifest)?;
        Ok(dataset)
    }

    /// Checks that the relations into each node type have as many edges as their merged lists.
    fn check_merged_counts(&self) -> Result<(), String> {
        let mut counts = vec![0_u64; self.node_types.len()];
        for (stored, entry) in self.relations.iter().zip(&self.manifest.relations) {
            let count = &mut counts[stored.destination];
            *count = count.saturating_add(entry.edge_count());
        }
        for ((merged, count), nodes) in
            self.manifest.merged.iter().zip(counts).zip(&self.node_types)
        {
            if merged.as_ref().is_some_and(|merged| merged.sources.shape != [count]) {
                return Err(format!("the edges into '{}' do not add up", nodes.name));
            }
        }
        Ok(())
    }

    /// The arrays that it is made of.
    fn arrays(&self) -> Vec<&Array> {
        let mut arrays = self.id_and_task_arrays();
        arrays.extend(self.node_types.iter().filter_map(|it| it.features.as_ref()?.array()));
        let separate = self.relations.iter().flat_map(|it| &it.separate);
        arrays.extend(separate.flat_map(|it| [&it.offsets, &it.sources]));
        arrays.extend(self.merged.iter().flatten().flat_map(MergedArrays::arrays));
        arrays.extend(self.node_types.iter().flat_map(|it| &it.times).map(|it| &it.array));
        arrays.extend(self.edge_tables.iter().flat_map(EdgeTable::arrays));
        arrays.extend(self.relations.iter().flat_map(|it| it.data.arrays()));
        arrays.extend(self.part.iter().flat_map(|part| &part.owners));
        arrays
    }

    /// The arrays that partitioning leaves whole.
    pub(crate) fn id_and_task_arrays(&self) -> Vec<&Array> {
        let ids = self.node_types.iter().flat_map(|it| it.ids.arrays());
        let of_links = self.links.iter().flat_map(LinkTask::arrays);
        ids.chain(self.task.iter().flat_map(Task::arrays)).chain(of_links).collect()
    }

    /// The arrays that hold the lists of `relation`, its sources last.
    pub(crate) fn relation_arrays(&self, relation: usize) -> Vec<&Array> {
        let stored = &self.relations[relation];
        match &stored.separate {
            Some(SeparateArrays { offsets, sources }) => vec![offsets, sources],
            None => self.merged_into(stored.destination).arrays().into(),
        }
    }

    fn merged_into(&self, node_type: usize) -> &MergedArrays {
        self.merged[node_type].as_ref().expect("opening has found the lists of every relation")
    }

    /// The files of its arrays, linked ones included.
    pub fn files(&self) -> Vec<&Path> {
        self.arrays().into_iter().map(|array| array.path.as_path()).collect()
    }

    /// Where the files and folders that it was imported from may be, as far as that is recorded.
    pub fn sources(&self) -> Vec<PathBuf> {
        self.manifest.provenance.as_ref().map(|it| it.sources(&self.path)).unwrap_or_default()
    }

    /// Reads every array and compares it with its checksum.
    pub fn verify(&self) -> Result<()> {
        let arrays = self.arrays().into_par_iter();
        let result = arrays.try_for_each(Array::verify);
        result.map_err(|error| self.with_way_out(error))
    }

    fn with_way_out(&self, error: Error) -> Error {
        if self.part.is_some() { part_files::with_way_out(error) } else { error }
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The folder; of a part, the one above it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Which part this is, unless it is the whole graph.
    pub fn part(&self) -> Option<&Part> {
        self.part.as_ref()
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

    /// What import found doubtful in it, a sentence or two each.
    pub fn warnings(&self) -> &[String] {
        &self.manifest.warnings
    }

    /// The columns that held the sources and destinations of a relation, if it was a table.
    pub fn edge_columns(&self, relation: usize) -> Option<&[String; 2]> {
        self.manifest.relations[relation].columns.as_ref()
    }

    /// A digest of the contents: equal for two imports of one source, wherever they lie, and for
    /// their parts.
    pub fn fingerprint(&self) -> String {
        self.manifest.fingerprint()
    }

    /// The size of the arrays on disk, linked ones included.
    pub fn bytes(&self) -> u64 {
        self.arrays().into_iter().map(|array| array.entry.file_bytes()).sum()
    }

    /// The node types.
    pub fn node_types(&self) -> &[NodeType] {
        &self.node_types
    }

    /// The tables of those edges that have features, times or labels.
    pub fn edge_tables(&self) -> &[EdgeTable] {
        &self.edge_tables
    }

    /// The rows of one of those that the edges of `relation` stand for, if they do.
    pub fn edge_rows(&self, relation: usize) -> Option<EdgeRows<'_>> {
        self.relations[relation].data.rows()
    }

    /// Whether `relation` follows a key, so that no destination has more than one source.
    pub fn is_single(&self, relation: usize) -> bool {
        self.manifest.relations[relation].single
    }

    /// Whether the edges of any relation have weights.
    pub fn has_weights(&self) -> bool {
        self.manifest.relations.iter().any(|relation| relation.weights.is_some())
    }

    /// Whether it has times or tables of edges. What a node looks like then depends on the example
    /// that reaches it, and on the edge by which it does.
    pub fn has_history(&self) -> bool {
        self.time_scale().is_some() || !self.edge_tables.is_empty()
    }

    /// What its times count, if it has any.
    pub fn time_scale(&self) -> Option<TimeScale> {
        self.manifest.time_scale
    }

    fn all_times(&self) -> impl Iterator<Item = &Times> {
        let of_nodes = self.node_types.iter().flat_map(|nodes| &nodes.times);
        of_nodes.chain(self.edge_tables.iter().flat_map(|table| &table.times))
    }

    /// From the earliest time of any node or edge to the latest.
    pub fn period(&self) -> Option<Period> {
        self.all_times().filter_map(|times| times.period).reduce(Period::joined)
    }

    /// The labels and splits, unless the graph is unlabelled.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    /// The edges that are to be predicted, if that is the task.
    pub fn links(&self) -> Option<&LinkTask> {
        self.links.as_ref()
    }

    /// The name of a relation in the form `source:name:destination`.
    pub fn triplet(&self, relation: usize) -> String {
        self.manifest.relations[relation].triplet()
    }

    /// The edges of a relation in the whole graph.
    pub fn edge_count(&self, relation: usize) -> u64 {
        self.manifest.relations[relation].edge_count()
    }

    /// The topology.
    pub fn graph(&self) -> Graph<'_> {
        Graph {
            node_counts: self.node_types.iter().map(|node_type| node_type.count).collect(),
            relations: (0..self.relations.len()).map(|number| self.relation(number)).collect(),
        }
    }

    /// One relation of the [`graph`](Self::graph).
    pub fn relation(&self, number: usize) -> Relation<'_> {
        let stored = &self.relations[number];
        let entry = &self.manifest.relations[number];
        let lists = match &stored.separate {
            Some(it) => {
                let csc = Csc { offsets: it.offsets.values(), sources: it.sources.values() };
                Lists::from(csc).with_weights(stored.data.weights())
            }
            None => {
                let merged = self.merged_into(stored.destination).view();
                Lists::within(merged, number, entry.edge_count())
            }
        };
        Relation {
            name: &entry.name,
            source: stored.source,
            destination: stored.destination,
            has_self_loops: entry.self_loops > 0,
            lists,
            held: self.part.as_ref().map(|part| part.held(stored.destination)),
        }
    }

    /// Per relation of a whole data set, the destinations that may have an edge in it. Merged lists
    /// are read once for this, and the result then takes four bytes for each list.
    pub fn receivers(&self) -> Result<Vec<Receivers>> {
        self.graph().receivers().map_err(|list| self.damaged_relation(list.relation))
    }

    /// The error for a neighbour list of `relation` that turned out to be damaged.
    pub fn damaged_relation(&self, relation: usize) -> Error {
        let arrays = self.relation_arrays(relation);
        let mut all = arrays.iter().copied().chain(self.relations[relation].data.arrays());
        let cause = all.try_for_each(Array::verify);
        let otherwise = || arrays[arrays.len() - 1].damaged("a neighbour list is out of range");
        self.with_way_out(cause.err().unwrap_or_else(otherwise))
    }
}
