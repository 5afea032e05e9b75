//! Writing a data set: arrays stream into a staging folder, which is renamed into place at the end.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use graphmill_base::durable::{self, Format, StagedFolder};
use graphmill_base::{Error, IoContext, Result};

use crate::manifest::{FORMAT, IdsEntry, Manifest, NodeTypeEntry, RelationEntry, TaskEntry};
use crate::manifest::{features_file, relation_file};
use crate::npy::{DATA_OFFSET, Element};
use crate::provenance::Provenance;
use crate::{ArrayEntry, ArrayWriter, Csc, Dataset, Labels};
use crate::{MANIFEST_FILE, NodeColumns, Split, TaskKind, replace};

/// The labels and splits of a data set being written.
#[derive(Clone, Debug)]
pub struct NewTask<'a> {
    /// The labelled node type.
    pub node_type: usize,
    /// The number of classes; of a regression, that of its targets.
    pub classes: usize,
    /// The user's name for each of those.
    pub class_names: Option<Vec<String>>,
    /// A label for every node of the type.
    pub labels: Labels<'a>,
    /// Training, validation and test nodes, each in ascending order.
    pub splits: [&'a [u32]; 3],
}

/// Builds a data set. Dropping it before [`finish`](Self::finish) leaves nothing behind.
pub struct DatasetWriter {
    folder: StagedFolder,
    pub(crate) manifest: Manifest,
}

/// Streams one relation, destination after destination.
pub struct CscWriter {
    /// The columns of the table that the edges came from.
    pub columns: Option<[String; 2]>,
    source_type: usize,
    name: String,
    destination_type: usize,
    offsets: ArrayWriter<u64>,
    sources: ArrayWriter<u32>,
    destinations: u32,
    edges: u64,
    self_loops: u64,
}

impl CscWriter {
    /// Adds the next destinations. `part.offsets` starts at 0, and each list is ascending.
    pub fn append(&mut self, part: Csc<'_>) -> Result<()> {
        let ends: Vec<u64> = part.offsets[1..].iter().map(|end| self.edges + end).collect();
        if self.source_type == self.destination_type {
            for (node, bounds) in (self.destinations..).zip(part.offsets.windows(2)) {
                let list = &part.sources[bounds[0] as usize..bounds[1] as usize];
                self.self_loops += list.iter().filter(|&&source| source == node).count() as u64;
            }
        }
        self.destinations += ends.len() as u32;
        self.edges += part.sources.len() as u64;
        self.offsets.append(&ends)?;
        self.sources.append(part.sources)
    }

    /// Adds sources to the next destination's list, which a later call goes on with and ends.
    pub fn extend(&mut self, sources: &[u32]) -> Result<()> {
        if self.source_type == self.destination_type {
            self.self_loops += sources.iter().filter(|&&it| it == self.destinations).count() as u64;
        }
        self.edges += sources.len() as u64;
        self.sources.append(sources)
    }

    /// Ends the lists of all destinations before `destination`.
    pub fn skip_to(&mut self, destination: u32) -> Result<()> {
        for _ in self.destinations..destination {
            self.offsets.append(&[self.edges])?;
        }
        self.destinations = self.destinations.max(destination);
        Ok(())
    }

    /// The number of edges so far.
    pub fn edges(&self) -> u64 {
        self.edges
    }
}

impl DatasetWriter {
    /// Starts a data set that will appear at `path`, which must be new, empty or a data set.
    pub fn create(path: &Path, name: &str) -> Result<Self> {
        check_replaceable(path)?;
        let manifest = Manifest { name: name.into(), ..Manifest::default() };
        Ok(Self { folder: StagedFolder::create(path)?, manifest })
    }

    /// A place for temporary files, on the same disk as the data set.
    pub fn scratch_folder(&self) -> &Path {
        self.folder.staging_path()
    }

    pub(crate) fn array<T: Element>(&self, file: String) -> Result<ArrayWriter<T>> {
        ArrayWriter::create(self.folder.staging_path().join(file))
    }

    fn whole<T: Element>(
        &self,
        file: String,
        values: &[T],
        columns: Option<usize>,
    ) -> Result<ArrayEntry> {
        let mut array = self.array(file)?;
        array.append(values)?;
        array.finish(columns)
    }

    /// Records whether the missing reverse edges were added, and repeated ones dropped.
    pub fn set_conventions(&mut self, undirected: bool, deduplicated: bool) {
        (self.manifest.undirected, self.manifest.deduplicated) = (undirected, deduplicated);
    }

    /// Records the files and folders that it is made from, by their absolute paths.
    pub fn set_sources(&mut self, sources: Vec<PathBuf>) {
        self.manifest.provenance = Provenance::new(self.folder.final_path(), sources);
    }

    /// Adds a node type and returns its number.
    pub fn add_node_type(&mut self, name: &str, count: u32) -> usize {
        let (features, ids, columns) = (None, None, None);
        let entry = NodeTypeEntry { name: name.into(), count, features, ids, columns };
        self.manifest.node_types.push(entry);
        self.manifest.node_types.len() - 1
    }

    /// Starts the feature matrix of a node type; [`set_features`](Self::set_features) ends it.
    pub fn features<T: Element>(&self, node_type: usize) -> Result<ArrayWriter<T>> {
        self.array(features_file(node_type))
    }

    /// Completes the feature matrix of a node type.
    pub fn set_features<T: Element>(
        &mut self,
        node_type: usize,
        rows: ArrayWriter<T>,
        width: usize,
    ) -> Result<()> {
        self.manifest.node_types[node_type].features = Some(rows.finish(Some(width))?);
        Ok(())
    }

    /// Gives a node type features that lie elsewhere.
    pub fn link_features(&mut self, node_type: usize, entry: ArrayEntry) {
        self.manifest.node_types[node_type].features = Some(entry);
    }

    /// Records what was made of a node type's table.
    pub fn set_columns(&mut self, node_type: usize, columns: NodeColumns) {
        self.manifest.node_types[node_type].columns = Some(columns);
    }

    /// Gives the nodes of a type numbers as ids.
    pub fn set_integer_ids(&mut self, node_type: usize, ids: &[i64]) -> Result<()> {
        let values = self.whole(format!("nodes-{node_type}.ids.npy"), ids, None)?;
        self.manifest.node_types[node_type].ids = Some(IdsEntry::Integer { values });
        Ok(())
    }

    /// Gives the nodes of a type text as ids.
    pub fn set_text_ids<'a>(
        &mut self,
        node_type: usize,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let mut offsets = self.array(format!("nodes-{node_type}.id-offsets.npy"))?;
        let mut bytes = self.array(format!("nodes-{node_type}.id-bytes.npy"))?;
        let mut end = 0_u64;
        offsets.append(&[end])?;
        for id in ids {
            end += id.len() as u64;
            offsets.append(&[end])?;
            bytes.append(id.as_bytes())?;
        }
        let entry = IdsEntry::Text { offsets: offsets.finish(None)?, bytes: bytes.finish(None)? };
        self.manifest.node_types[node_type].ids = Some(entry);
        Ok(())
    }

    /// Starts the next relation; [`add_relation`](Self::add_relation) ends it.
    pub fn relation(&self, source: usize, name: &str, destination: usize) -> Result<CscWriter> {
        let number = self.manifest.relations.len();
        let mut offsets = self.array(relation_file(number, "offsets"))?;
        offsets.append(&[0])?;
        Ok(CscWriter {
            columns: None,
            source_type: source,
            name: name.into(),
            destination_type: destination,
            offsets,
            sources: self.array(relation_file(number, "sources"))?,
            destinations: 0,
            edges: 0,
            self_loops: 0,
        })
    }

    /// Completes a relation and returns its number.
    pub fn add_relation(&mut self, edges: CscWriter) -> Result<usize> {
        self.manifest.relations.push(RelationEntry {
            source: self.manifest.node_types[edges.source_type].name.clone(),
            name: edges.name,
            destination: self.manifest.node_types[edges.destination_type].name.clone(),
            self_loops: edges.self_loops,
            offsets: edges.offsets.finish(None)?,
            sources: edges.sources.finish(None)?,
            columns: edges.columns,
        });
        Ok(self.manifest.relations.len() - 1)
    }

    /// Calls `visit(source, destination)` for each edge of a relation that is already written. The
    /// files are read and not mapped, so that the process stays small.
    pub fn for_each_edge<E: From<Error>>(
        &self,
        relation: usize,
        mut visit: impl FnMut(u32, u32) -> Result<(), E>,
    ) -> Result<(), E> {
        let (entry, folder) = (&self.manifest.relations[relation], self.folder.staging_path());
        let open = |entry: &ArrayEntry, skip: usize| {
            let mut file = File::open(folder.join(&entry.file))?;
            file.seek(SeekFrom::Start((DATA_OFFSET + skip) as u64))?;
            Ok(BufReader::with_capacity(1 << 20, file))
        };
        let mut offsets = open(&entry.offsets, size_of::<u64>()).cannot("read", folder)?;
        let mut sources = open(&entry.sources, 0).cannot("read", folder)?;
        let (mut start, mut end, mut source) = (0, [0; 8], [0; 4]);
        for destination in 0..entry.offsets.shape[0] as u32 - 1 {
            offsets.read_exact(&mut end).cannot("read", folder)?;
            for _ in start..u64::from_le_bytes(end) {
                sources.read_exact(&mut source).cannot("read", folder)?;
                visit(u32::from_le_bytes(source), destination)?;
            }
            start = u64::from_le_bytes(end);
        }
        Ok(())
    }

    /// Writes the labels and splits.
    pub fn set_task(&mut self, task: NewTask<'_>) -> Result<()> {
        let file = String::from("labels.npy");
        let (kind, labels) = match task.labels {
            Labels::Classes(classes) => (TaskKind::Multiclass, self.whole(file, classes, None)?),
            Labels::Flags { values, width } => {
                (TaskKind::Multilabel, self.whole(file, values, Some(width))?)
            }
            Labels::Amounts { values, width } => {
                (TaskKind::Regression, self.whole(file, values, Some(width))?)
            }
        };
        let split = |split| self.whole(format!("{split}.npy"), task.splits[split as usize], None);
        self.manifest.task = Some(TaskEntry {
            node_type: self.manifest.node_types[task.node_type].name.clone(),
            kind,
            classes: task.classes,
            class_names: task.class_names,
            labels,
            train: split(Split::Train)?,
            valid: split(Split::Valid)?,
            test: split(Split::Test)?,
        });
        Ok(())
    }

    /// Opens what has been written so far.
    pub fn preview(&self) -> Result<Dataset> {
        let staging = self.folder.staging_path();
        Dataset::assemble(staging, staging, self.manifest.clone(), None)
    }

    /// Records what import found doubtful.
    pub fn set_warnings(&mut self, warnings: Vec<String>) {
        self.manifest.warnings = warnings;
    }

    /// Moves the data set into place and opens it. One that is already there is replaced if
    /// `replace` is set, and otherwise kept.
    pub fn finish(self, replace: bool) -> Result<Dataset> {
        let staging = self.folder.staging_path();
        let format = Format { version: self.manifest.format_version(), ..FORMAT };
        durable::write(&staging.join(MANIFEST_FILE), format.to_json(&self.manifest).as_bytes())?;
        // Whatever it replaces is only deleted once the new one is known to open.
        Dataset::open(staging)?;
        let path = self.folder.final_path().to_owned();
        check_replaceable(&path)?;
        self.folder.commit(replace)?;
        Dataset::open(&path)
    }
}

/// Refuses a place that holds anything but the files of a data set.
fn check_replaceable(path: &Path) -> Result<()> {
    let names = replace::names_at(path)?;
    let manifest = Manifest::read(path).ok();
    let is_ours = |name: &str| {
        let listed = |it: &Manifest| it.arrays().iter().any(|array| array.file == name);
        manifest.as_ref().is_some_and(|it| name == MANIFEST_FILE || listed(it))
    };
    match names.iter().find(|name| !is_ours(name)) {
        Some(name) => Err(replace::foreign(path, name, "import")),
        None => Ok(()),
    }
}
