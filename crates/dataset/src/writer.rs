//! Writing a data set: arrays stream into a staging folder, which is renamed into place at the end.

use std::path::{Path, PathBuf};

use graphmill_base::Result;
use graphmill_base::durable::{self, Format, StagedFolder};

use crate::manifest::{FORMAT, IdsEntry, Manifest, NodeTypeEntry, TaskEntry};
use crate::merged::Spill;
use crate::npy::Element;
use crate::provenance::Provenance;
use crate::{ArrayEntry, ArrayWriter, Dataset, Labels};
use crate::{MANIFEST_FILE, NodeColumns, RowsOf, Split, TaskKind, replace};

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
    /// The edges of all relations, once there are more than a few.
    pub(crate) spill: Option<Spill>,
}

impl DatasetWriter {
    /// Starts a data set that will appear at `path`, which must be new, empty or a data set.
    pub fn create(path: &Path, name: &str) -> Result<Self> {
        check_replaceable(path)?;
        let manifest = Manifest { name: name.into(), ..Manifest::default() };
        Ok(Self { folder: StagedFolder::create(path)?, manifest, spill: None })
    }

    /// A place for temporary files, on the same disk as the data set.
    pub fn scratch_folder(&self) -> &Path {
        self.folder.staging_path()
    }

    pub(crate) fn array<T: Element>(&self, file: String) -> Result<ArrayWriter<T>> {
        ArrayWriter::create(self.folder.staging_path().join(file))
    }

    pub(crate) fn whole<T: Element>(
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
        let entry = NodeTypeEntry { name: name.into(), count, features, ids, columns, times: None };
        self.manifest.node_types.push(entry);
        self.manifest.node_types.len() - 1
    }

    /// Starts the feature matrix of some `rows`; [`set_features`](Self::set_features) ends it.
    pub fn features<T: Element>(&self, rows: RowsOf) -> Result<ArrayWriter<T>> {
        self.array(rows.file("features"))
    }

    /// Completes the feature matrix of some `rows`.
    pub fn set_features<T: Element>(
        &mut self,
        rows: RowsOf,
        values: ArrayWriter<T>,
        width: usize,
    ) -> Result<()> {
        self.link_features(rows, values.finish(Some(width))?);
        Ok(())
    }

    /// Gives some `rows` features that are written already, or lie elsewhere.
    pub fn link_features(&mut self, rows: RowsOf, entry: ArrayEntry) {
        match rows {
            RowsOf::Nodes(node_type) => self.manifest.node_types[node_type].features = Some(entry),
            RowsOf::Edges(table) => self.manifest.edge_tables[table].features = Some(entry),
        }
    }

    /// Records what was made of the table of some `rows`.
    pub fn set_columns(&mut self, rows: RowsOf, columns: NodeColumns) {
        match rows {
            RowsOf::Nodes(node_type) => self.manifest.node_types[node_type].columns = Some(columns),
            RowsOf::Edges(table) => self.manifest.edge_tables[table].columns = Some(columns),
        }
    }

    /// How many `rows` there are.
    pub fn count(&self, rows: RowsOf) -> u32 {
        match rows {
            RowsOf::Nodes(node_type) => self.manifest.node_types[node_type].count,
            RowsOf::Edges(table) => self.manifest.edge_tables[table].count,
        }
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
            examples: None,
        });
        Ok(())
    }

    /// Opens what has been written so far. With many relations, each call copies all edges.
    pub fn preview(&self) -> Result<Dataset> {
        let staging = self.folder.staging_path();
        Dataset::assemble(staging, staging, self.whole_manifest()?, None)
    }

    /// Records what import found doubtful.
    pub fn set_warnings(&mut self, warnings: Vec<String>) {
        self.manifest.warnings = warnings;
    }

    /// Moves the data set into place and opens it. One that is already there is replaced if
    /// `replace` is set, and otherwise kept.
    pub fn finish(self, replace: bool) -> Result<Dataset> {
        let staging = self.folder.staging_path();
        let manifest = self.whole_manifest()?;
        let format = Format { version: manifest.format_version(), ..FORMAT };
        durable::write(&staging.join(MANIFEST_FILE), format.to_json(&manifest).as_bytes())?;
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
