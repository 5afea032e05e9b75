//! A graph in one file of named arrays: NumPy's `.npz`, or what `torch.save` wrote.
//!
//! Each container is first seen as [`Store`]s of arrays. From there on the two are read alike.

mod edges;
mod pyg_data;
mod store;
mod task;

use std::path::Path;

use self::edges::Edges;
use self::store::{FEATURES, LABELS, Store, listed};
use crate::builder::{Builder, DEFAULT_NODE_TYPE, HOMOGENEOUS};
use crate::files::{Matrix, Npz, TorchFile};
use crate::{Error, Result, invalid, shown};

/// A type may have this many nodes, or [`MAX_NODES_PER_VALUE`] for each edge, feature and label
/// that the file stores. A count is only a number, and could otherwise fill the disk.
pub(super) const NODES_OF_ANY_FILE: u64 = 1 << 24;
const MAX_NODES_PER_VALUE: u64 = 100;
/// What looking into a torch file may take, before an import has a budget.
const MEMORY_OF_A_LOOK: u64 = 128 << 20;

enum Graph<'a> {
    /// One store has the arrays of the nodes and of the edges.
    Homogeneous(Store<'a>),
    Typed {
        nodes: Vec<NodeStore<'a>>,
        relations: Vec<RelationStore<'a>>,
        global: Option<Store<'a>>,
    },
}

struct NodeStore<'a> {
    name: &'a str,
    store: Store<'a>,
}

struct RelationStore<'a> {
    /// The source's type, the relation and the destination's type.
    names: [&'a str; 3],
    store: Store<'a>,
}

/// A relation whose edges have been opened.
struct Relation<'a> {
    names: [&'a str; 3],
    edges: Edges,
}

/// Whether the `.npz` file at `path` has an array that is named as edges are.
pub(super) fn npz_has_edges(path: &Path) -> bool {
    Npz::open(path).is_ok_and(|npz| Store::of_npz(&npz, path).find_edges().is_some())
}

/// The same for a torch file.
pub(super) fn torch_has_edges(path: &Path) -> bool {
    let Ok(file) = TorchFile::open_within(path, MEMORY_OF_A_LOOK) else { return false };
    pyg_data::graph_in(&file).is_ok_and(|graph| match graph {
        Graph::Homogeneous(store) => store.find_edges().is_some(),
        Graph::Typed { relations, .. } => !relations.is_empty(),
    })
}

pub(super) fn read_npz(path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let npz = Npz::open(path)?;
    npz.verify(builder.monitor())?;
    read_homogeneous(&Store::of_npz(&npz, path), builder)
}

pub(super) fn read_torch(path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let file = TorchFile::open_within(path, builder.budget().spare(0, "reading a torch file")?)?;
    match pyg_data::graph_in(&file)? {
        Graph::Homogeneous(store) => read_homogeneous(&store, builder),
        Graph::Typed { nodes, relations, global } => {
            read_typed(path, &nodes, &relations, builder)?;
            global.iter().for_each(|store| note_unused(store, "the graph", builder));
            Ok(())
        }
    }
}

fn read_homogeneous(store: &Store<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let Some(edges) = Edges::open(store, builder)? else {
        let problem = format!(
            "it holds {}, and no edges: name a list of pairs edge_index or edges, or an adjacency \
             matrix adj. An array of features alone is given as --node-features",
            listed(store.names())
        );
        return Err(invalid(store.path, problem));
    };
    let labels = match &builder.options.label {
        None => store.find(LABELS),
        Some(wanted) => Some(store.find(&[wanted]).ok_or_else(|| {
            Error::Usage(format!("--label {wanted}: the arrays are {}", listed(store.names())))
        })?),
    };
    let relations = [Relation { names: HOMOGENEOUS, edges }];
    let node_type = read_nodes(DEFAULT_NODE_TYPE, store, labels, &relations, builder)?;
    if builder.count(node_type) == 0 {
        return Err(invalid(store.path, "the graph has no nodes"));
    }
    store_relations(relations, store.path, builder)?;
    note_unused(store, store.path.file_name().unwrap_or_default().display(), builder);
    Ok(())
}

fn read_typed(
    path: &Path,
    nodes: &[NodeStore<'_>],
    relation_stores: &[RelationStore<'_>],
    builder: &mut Builder<'_>,
) -> Result<()> {
    let mut relations = Vec::new();
    for RelationStore { names, store } in relation_stores {
        let edges = Edges::open(store, builder)?;
        relations.extend(edges.map(|edges| Relation { names: *names, edges }));
    }
    if relations.is_empty() {
        return Err(invalid(path, "no relation of the graph has an edge_index"));
    }
    let target = labelled_type(nodes, builder)?;
    for NodeStore { name, store } in nodes {
        // Looking up a type that `HeteroData` lacks, by a slip, leaves an empty store behind.
        let is_an_end = relations.iter().any(|it| it.names[0] == *name || it.names[2] == *name);
        if is_an_end || !store.names().is_empty() {
            let labels = store.find(LABELS).filter(|_| target == Some(name));
            read_nodes(name, store, labels, &relations, builder)?;
            note_unused(store, format!("the nodes {}", shown(name)), builder);
        }
    }
    store_relations(relations, path, builder)?;
    for RelationStore { names, store } in relation_stores {
        note_unused(store, format!("the edges {}", names.map(shown).join(":")), builder);
    }
    Ok(())
}

/// The type that the task is on: that of `--label`, or the only one with labels, or the only one
/// of those with a split.
fn labelled_type<'a>(nodes: &[NodeStore<'a>], builder: &Builder<'_>) -> Result<Option<&'a str>> {
    let labelled = || nodes.iter().filter(|it| it.store.find(LABELS).is_some());
    let names: Vec<_> = labelled().map(|it| it.name).collect();
    let with_split: Vec<_> = labelled().filter(|it| task::has_split(&it.store)).collect();
    let choices = listed(&names);
    match (&builder.options.label, &names[..], &with_split[..]) {
        (Some(wanted), ..) => match names.iter().find(|name| *name == wanted) {
            Some(name) => Ok(Some(name)),
            None => Err(Error::Usage(format!("--label {wanted}: the labels are on {choices}"))),
        },
        (None, [], _) => Ok(None),
        (None, [only], _) => Ok(Some(only)),
        (None, _, [only]) => Ok(Some(only.name)),
        (None, ..) => Err(Error::Usage(format!(
            "the node types {choices} have labels; choose one with `graphmill import --label`"
        ))),
    }
}

/// Adds a node type with its features, and the task if `labels` names an array of `store`.
/// Returns the type's number.
fn read_nodes<'a>(
    type_name: &str,
    store: &Store<'a>,
    labels: Option<&'a str>,
    relations: &[Relation<'_>],
    builder: &mut Builder<'_>,
) -> Result<usize> {
    // The labels must never be the input as well.
    let features = match store.find(FEATURES).filter(|&name| Some(name) != labels) {
        Some(name) if builder.options.link => Some(store.open_in_place(name, builder)?),
        Some(name) => Some(store.open(name, builder)?),
        None => None,
    };
    let labels = labels.map(|name| store.open(name, builder)).transpose()?;
    let labels = labels.map(task::as_rows_per_node);
    let per_node: Vec<_> = features.iter().chain(&labels).collect();
    let count = count_nodes(type_name, store, &per_node, relations, builder)?;
    let node_type = builder.add_node_type(type_name, count, store.path)?;
    // PyG's way to say "no features" is sometimes a matrix without columns.
    if let Some(features) = features.filter(|it| !matches!(it.shape(), [_, 0])) {
        let dense = features.into_dense(builder.writer.scratch_folder(), builder.monitor())?;
        builder.add_features(node_type, dense.into())?;
    }
    if let Some(labels) = labels {
        task::read(store, labels, node_type, builder)?;
    }
    Ok(node_type)
}

/// The number of a type's nodes: as stated, or by the arrays with a row per node, or by the edges.
fn count_nodes(
    type_name: &str,
    store: &Store<'_>,
    per_node: &[&Matrix],
    relations: &[Relation<'_>],
    builder: &mut Builder<'_>,
) -> Result<u64> {
    let rows = per_node.first().map(|matrix| matrix.shape().first().copied().unwrap_or(1));
    let count = match store.stated_count(builder)?.or(rows) {
        Some(count) => count,
        None => count_by_edges(type_name, relations, builder)?,
    };
    let of_edges = relations.iter().map(|relation| relation.edges.stored_count());
    let of_nodes = per_node.iter().map(|matrix| matrix.stored_count());
    let values = of_edges.chain(of_nodes).fold(0, u64::saturating_add);
    if count > NODES_OF_ANY_FILE.max(values.saturating_mul(MAX_NODES_PER_VALUE)) {
        let problem = format!(
            "{count} nodes are over the limit of {MAX_NODES_PER_VALUE} for each of its {values} \
             edges and values. Arrays number the nodes from 0; edges between other ids are saved \
             as a table, and given as --edges"
        );
        return Err(invalid(store.path, problem));
    }
    Ok(count)
}

fn count_by_edges(
    type_name: &str,
    relations: &[Relation<'_>],
    builder: &Builder<'_>,
) -> Result<u64> {
    let mut count = 0;
    for Relation { names: [source, _, destination], edges } in relations {
        if [*source, *destination].contains(&type_name) {
            let [sources, destinations] = edges.least_ends(builder.monitor())?;
            if *source == type_name {
                count = count.max(sources);
            }
            if *destination == type_name {
                count = count.max(destinations);
            }
        }
    }
    Ok(count)
}

/// The last step of either reader, after all node types have been added.
fn store_relations<'a>(
    relations: impl IntoIterator<Item = Relation<'a>>,
    path: &Path,
    builder: &mut Builder<'_>,
) -> Result<()> {
    for Relation { names, edges } in relations {
        let triplet = builder.triplet(names, path)?;
        edges.store(triplet, builder)?;
    }
    if !builder.has_task && builder.staged.is_none() {
        builder.options.refuse(&["--split-name"], "a graph without labels")?;
        builder.notes.push(format!(
            "{} has no array named y or labels, so the graph has no labels",
            path.file_name().unwrap_or_default().display()
        ));
    }
    Ok(())
}

/// Names the arrays of `owner` that are not imported, such as the attributes of edges.
fn note_unused(store: &Store<'_>, owner: impl std::fmt::Display, builder: &mut Builder<'_>) {
    let unused = store.unused();
    if !unused.is_empty() {
        builder.notes.push(format!("left out of {owner}: {}", listed(&unused)));
    }
}
