//! A task on links for a source that has none: its nodes are kept, and its edges split or replaced.

use std::path::Path;
use std::sync::Arc;

use graphmill_base::{IoContext, require_disk};
use graphmill_dataset::npy::Header;
use graphmill_dataset::{Dataset, DatasetWriter, Id, NodeColumns, NodeType, RowsOf};
use tempfile::TempDir;

use super::reverses::StoredGraph;
use super::stored::split_at_random;
use crate::builder::Builder;
use crate::files::{ArrayFile, Bytes};
use crate::options::DATA_FLAGS;
use crate::{Error, ImportOptions, Result, TaskType, invalid, tables};

/// A stored edge, and its share of the list of pairs.
const BYTES_PER_EDGE: u64 = 8;

/// A scratch data set, which takes a source's relations while they still have the held-out pairs.
pub(crate) struct StagedGraph {
    pub writer: DatasetWriter,
    /// After the writer, so that it is removed after it.
    _folder: TempDir,
}

impl StagedGraph {
    fn create(scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch).cannot("write to", scratch)?;
        let writer = DatasetWriter::create(&folder.path().join("graph"), "graph")?;
        Ok(Self { writer, _folder: folder })
    }

    /// Has `read` give the builder its nodes, and keeps its relations aside. Labels are dropped.
    pub fn read(
        builder: &mut Builder<'_>,
        read: impl FnOnce(&mut Builder<'_>) -> Result<()>,
    ) -> Result<Self> {
        let asked = builder.options.clone();
        builder.options = ImportOptions {
            undirected: asked.undirected.filter(|_| asked.edges.is_none()),
            deduplicate: asked.deduplicate,
            feature_dtype: asked.feature_dtype,
            link: asked.link,
            // A reader then neither looks for a split of the nodes nor asks which to take.
            split_ratio: Some(asked.ratio()),
            ..ImportOptions::default()
        };
        builder.staged = Some(Self::create(builder.writer.scratch_folder())?);
        read(builder)?;
        builder.run_deferred()?;
        // A table that replaces the edges has its own conventions.
        let undirected =
            if asked.edges.is_none() { builder.options.undirected } else { asked.undirected };
        builder.options = ImportOptions { undirected, ..asked };
        Ok(builder.take_staged().expect("the graph is being staged"))
    }
}

/// Gives the staged graph the reverses that are asked for, so that they are split with the rest.
pub(crate) fn settle_staged_direction(builder: &mut Builder<'_>) -> Result<()> {
    builder.run_deferred()?;
    builder.direction = Some(builder.settle_direction()?);
    Ok(())
}

fn refuse_unused_options(options: &ImportOptions) -> Result<()> {
    options.refuse_for_links()?;
    options.refuse(&["--like", "--keep-first", "--task-name"], "this source")?;
    options.refuse(&DATA_FLAGS, "a task on the links of a source that is not tables")?;
    if options.edges.is_none() {
        let flags = ["--split-column", "--split-by", "--unknown-nodes"];
        options.refuse(&flags, "edges that are not a table; --edges gives one")?;
    }
    Ok(())
}

/// Gives the graph that `read` reads a task on links.
pub(crate) fn of_graph(
    builder: &mut Builder<'_>,
    read: impl FnOnce(&mut Builder<'_>) -> Result<()>,
) -> Result<()> {
    refuse_unused_options(&builder.options)?;
    let keeps_edges = builder.options.edges.is_none();
    let staged = StagedGraph::read(builder, |builder| {
        read(builder)?;
        if keeps_edges { settle_staged_direction(builder) } else { Ok(()) }
    })?;
    add_links(&staged.writer.preview()?, builder)
}

/// Gives the graph of the data set at `path` a task on links.
pub(crate) fn of_dataset(path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    if builder.options.task != Some(TaskType::Link) {
        let problem = "this is a data set already; train on it as it is, or make one for link \
                       prediction from it with --task link";
        return Err(invalid(path, problem));
    }
    refuse_unused_options(&builder.options)?;
    let dataset = Dataset::open(path)?;
    if dataset.has_history() || dataset.has_weights() {
        let problem = "this data set has times or data on its edges, which a task on links made from \
                       it would lose; import its tables with --task link";
        return Err(invalid(path, problem));
    }
    if builder.options.edges.is_none() {
        adopt_conventions(&dataset, builder)?;
    }
    // What is copied gets new checksums, which would hide any damage.
    dataset.verify()?;
    for nodes in dataset.node_types() {
        copy_nodes(nodes, path, builder)?;
    }
    builder.run_deferred()?;
    add_links(&dataset, builder)
}

/// The builder has the nodes of `whole`, and no relation yet.
fn add_links(whole: &Dataset, builder: &mut Builder<'_>) -> Result<()> {
    if let Some(edges) = builder.options.edges.clone() {
        return tables::replace_edges(&edges, builder);
    }
    let stored = StoredGraph::new(whole, builder.monitor());
    let edges: u64 = (0..stored.graph.relations.len()).map(|it| whole.edge_count(it)).sum();
    require_disk(builder.writer.scratch_folder(), BYTES_PER_EDGE * edges, "splitting the edges")?;
    split_at_random(&stored, builder)
}

fn adopt_conventions(dataset: &Dataset, builder: &mut Builder<'_>) -> Result<()> {
    if dataset.links().is_some() {
        let problem = "this data set has a task on links already, and its graph lacks the held-out \
                       pairs; to split them another way, import what it was made from";
        return Err(invalid(dataset.path(), problem));
    }
    let options = &mut builder.options;
    let is_undirected = dataset.was_made_undirected();
    let flag = match options.undirected {
        Some(true) if !is_undirected => Some("--undirected"),
        Some(false) if is_undirected => Some("--directed"),
        _ => (options.deduplicate && !dataset.was_deduplicated()).then_some("--deduplicate"),
    };
    if let Some(flag) = flag {
        return Err(Error::Usage(format!(
            "{flag} has no effect on a data set; give it when that is imported"
        )));
    }
    options.undirected = Some(is_undirected);
    options.deduplicate = dataset.was_deduplicated();
    builder.direction = Some("edges are taken as the data set has them".into());
    Ok(())
}

fn copy_nodes(nodes: &NodeType, origin: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let node_type = builder.add_node_type(&nodes.name, nodes.count.into(), origin)?;
    copy_ids(nodes, node_type, builder)?;
    if let Some(NodeColumns { id, features, unused, .. }) = nodes.columns.clone() {
        let without_labels = NodeColumns { id, features, unused, ..NodeColumns::default() };
        builder.writer.set_columns(RowsOf::Nodes(node_type), without_labels);
    }
    let Some(table) = &nodes.features else { return Ok(()) };
    let (file, data_offset) = table.open_file().expect("a data set maps its features")?;
    let shape = vec![nodes.count.into(), table.width() as u64];
    let header = Header { dtype: table.dtype(), shape, fortran_order: false, data_offset };
    let bytes = Bytes::File(Arc::new(file.reopen()?));
    builder.add_features(node_type, ArrayFile::new(file.path().into(), header, bytes).into())
}

fn copy_ids(nodes: &NodeType, node_type: usize, builder: &mut Builder<'_>) -> Result<()> {
    if nodes.ids.are_positions() {
        return Ok(());
    }
    let bytes = u64::from(nodes.count) * size_of::<Id<'_>>() as u64;
    builder.budget().spare(bytes, "holding the ids")?;
    let mut numbers = Vec::new();
    let mut texts = Vec::new();
    for node in 0..nodes.count {
        match nodes.ids.get(node)? {
            Id::Integer(number) => numbers.push(number),
            Id::Text(text) => texts.push(text),
        }
    }
    if nodes.ids.are_text() {
        return Ok(builder.writer.set_text_ids(node_type, texts.iter().map(|text| &**text))?);
    }
    Ok(builder.writer.set_integer_ids(node_type, &numbers)?)
}
