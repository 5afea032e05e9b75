//! Planetoid's raw files, in which Cora, CiteSeer and PubMed are published: `ind.<name>.<part>`.
//!
//! `allx` and `ally` hold the features and one-hot labels of the first nodes, and `tx` and `ty`
//! those of the nodes that `test.index` lists. `y` has a row for each training node. `graph` is a
//! dict from each node to its neighbours. All but `test.index` are pickles, read here as data.

use std::ops::Range;
use std::path::{Path, PathBuf};

use graphmill_dataset::MAX_CLASSES;

use super::graph_file::NODES_OF_ANY_FILE;
use crate::builder::{Builder, DEFAULT_NODE_TYPE, HOMOGENEOUS};
use crate::files::{DenseWriter, Entry, Matrix, Numbers, Object, TorchFile};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, add_task};
use crate::splits::SplitNodes;
use crate::{Result, invalid};

const PARTS: [&str; 8] = ["graph", "test.index", "allx", "ally", "tx", "ty", "x", "y"];
/// The public split validates on this many nodes, which follow the training nodes.
const VALIDATION_NODES: u32 = 500;
const MAX_EDGES: usize = 1 << 20;
/// Two matrices are open at a time, beside the graph's pickle or the vectors per node.
const SHARES_OF_MEMORY: u64 = 3;
/// A label, a place in a split, and the room that their vectors grow into.
const BYTES_PER_NODE: u64 = 24;

/// The files of one data set.
struct Files<'a> {
    /// Any one of them.
    sibling: &'a Path,
    /// Their names up to the part, such as `ind.cora.`.
    prefix: &'a str,
}

impl<'a> Files<'a> {
    fn around(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str().filter(|name| name.starts_with("ind."))?;
        let mut prefixes = PARTS.iter().filter_map(|part| name.strip_suffix(part));
        Some(Self { sibling: path, prefix: prefixes.find(|prefix| prefix.ends_with('.'))? })
    }

    fn path(&self, part: &str) -> PathBuf {
        self.sibling.with_file_name(format!("{}{part}", self.prefix))
    }

    fn pickle(&self, part: &str, builder: &Builder<'_>) -> Result<TorchFile> {
        let memory = builder.budget().spare(0, "reading Planetoid's files")? / SHARES_OF_MEMORY;
        TorchFile::open_plain_pickle(&self.path(part), memory)
    }

    fn matrix(&self, part: &str, builder: &Builder<'_>) -> Result<Matrix> {
        let file = self.pickle(part, builder)?;
        file.matrix(file.root())
    }
}

/// Which node each row of the matrices belongs to.
struct Rows {
    /// Row i of `allx` and `ally` is node i.
    first_nodes: u32,
    /// Row i of `tx` and `ty` is node `test[i]`.
    test: Vec<u32>,
}

/// The two matrices that together have a row for each node.
struct Halves {
    first: Matrix,
    test: Matrix,
    width: u64,
}

pub(super) fn is_one_of_its_files(path: &Path) -> bool {
    Files::around(path).is_some()
}

/// Whether it is the one file that stands for its data set when a folder is searched.
pub(super) fn is_its_graph(path: &Path) -> bool {
    Files::around(path).is_some_and(|files| files.path("graph") == path)
}

pub(super) fn parts(path: &Path) -> Vec<PathBuf> {
    Files::around(path).map_or(Vec::new(), |files| PARTS.map(|part| files.path(part)).into())
}

pub(super) fn read(path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--label", "--split-name", "--link"], "Planetoid's files")?;
    let files = Files::around(path).ok_or_else(|| invalid(path, "not a file of Planetoid"))?;
    let edges = read_edges(&files.pickle("graph", builder)?)?;
    let rows = Rows::read(&files, builder)?;
    // CiteSeer has nodes between its test nodes that have neither features nor a label.
    let listed = edges.iter().flatten().chain(&rows.test);
    let count = listed.map(|node| node + 1).fold(rows.first_nodes, u32::max);
    builder.budget().spare(u64::from(count) * BYTES_PER_NODE, "reading the labels")?;
    let node_type = builder.add_node_type(DEFAULT_NODE_TYPE, count.into(), path)?;

    read_features(&files, &rows, node_type, builder)?;
    read_task(&files, rows, node_type, builder)?;
    store_edges(edges, path, builder)
}

fn node_id(id: Option<i64>) -> Result<u32, String> {
    let id = id.filter(|id| (0..NODES_OF_ANY_FILE as i64).contains(id));
    let problem = || format!("expected the ids of nodes, from 0 to below {NODES_OF_ANY_FILE}");
    id.map(|id| id as u32).ok_or_else(problem)
}

fn read_edges(graph: &TorchFile) -> Result<Vec<[u32; 2]>> {
    if !graph.root().is_dict() {
        return Err(invalid(&graph.path, "expected a dict from each node to its neighbours"));
    }
    let node = |object: Object<'_>| {
        // An id may also be one of NumPy's integers.
        let id = graph.count(object).ok().and_then(|id| i64::try_from(id).ok());
        node_id(id).map_err(|problem| invalid(&graph.path, problem))
    };
    let mut edges = Vec::new();
    for (source, neighbours) in graph.root().entries() {
        let source = node(source)?;
        if !neighbours.is_list() {
            return Err(invalid(&graph.path, format!("node {source} has no list of neighbours")));
        }
        if edges.len() + neighbours.items().len() > MAX_EDGES {
            return Err(invalid(&graph.path, format!("over the limit of {MAX_EDGES} edges")));
        }
        for neighbour in neighbours.items() {
            edges.push([source, node(neighbour)?]);
        }
    }
    Ok(edges)
}

/// Drops self-loops and repeats, as PyG does, so that scores compare with published ones.
fn store_edges(mut edges: Vec<[u32; 2]>, path: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let stored = edges.len();
    edges.retain(|[source, destination]| source != destination);
    edges.sort_unstable();
    edges.dedup();
    let dropped = stored - edges.len();
    if dropped > 0 {
        builder
            .notes
            .push(format!("{dropped} self-loops and repeated edges are dropped, as in PyG"));
    }
    let triplet = builder.triplet(HOMOGENEOUS, path)?;
    builder.add_relation(triplet, edges.len() as u64, move |sorter, _| {
        edges.into_iter().try_for_each(|[source, destination]| sorter.push(source, destination))?;
        Ok(())
    });
    Ok(())
}

fn read_features(
    files: &Files<'_>,
    rows: &Rows,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let halves = Halves::open(files, ["allx", "tx"], rows, builder)?;
    let shape = [builder.count(node_type).into(), halves.width];
    let entries = halves.first.stored_count().saturating_add(halves.test.stored_count());
    let scratch = builder.writer.scratch_folder();
    let mut dense = DenseWriter::new(halves.first.path(), shape, entries, scratch)?;
    halves.read(rows, builder, |entry| dense.add(entry))?;
    builder.add_features(node_type, dense.finish()?.into())
}

fn read_task(
    files: &Files<'_>,
    rows: Rows,
    node_type: usize,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let labels_path = files.path("ally");
    let [training_nodes, _] = files.matrix("y", builder)?.extents()?;
    if training_nodes > rows.first_nodes.into() {
        let problem = format!("{training_nodes} rows, but ally has only {}", rows.first_nodes);
        return Err(invalid(files.path("y"), problem));
    }
    let halves = Halves::open(files, ["ally", "ty"], &rows, builder)?;
    let classes = halves.width;
    if classes > MAX_CLASSES as u64 {
        return Err(invalid(labels_path, format!("over the limit of {MAX_CLASSES} classes")));
    }
    let mut labels = LabelRows::unknown(builder.count(node_type) as usize, 1);
    halves.read(&rows, builder, |Entry { row: node, column, value }| {
        let class = &mut labels.classes[node as usize];
        if value != 1.0 || *class >= 0 {
            return Err(invalid(&labels_path, format!("the label of node {node} is not one-hot")));
        }
        *class = column as i32;
        Ok(())
    })?;

    let train_end = training_nodes as u32;
    let valid_end = rows.first_nodes.min(train_end + VALIDATION_NODES);
    let of_range =
        |nodes: Range<u32>| SplitNodes { nodes: nodes.collect(), path: labels_path.clone() };
    let test = SplitNodes { nodes: rows.test, path: files.path("test.index") };
    let splits = [of_range(0..train_end), of_range(train_end..valid_end), test];
    let task = TaskParts::new(node_type, labels, Some(splits));
    add_task(builder, TaskParts { declared: Some((classes, &labels_path)), ..task })
}

impl Rows {
    fn read(files: &Files<'_>, builder: &Builder<'_>) -> Result<Self> {
        let [first_nodes, _] = files.matrix("ally", builder)?.extents()?;
        let first_nodes = node_id(i64::try_from(first_nodes).ok())
            .map_err(|problem| invalid(files.path("ally"), problem))?;
        let mut test = Vec::new();
        let index = Numbers::text(&files.path("test.index"))?;
        index.read::<i64>(builder.monitor(), "reading splits", |chunk| {
            chunk.expect_width(1, "one node id")?;
            for (at, &id) in chunk.values.iter().enumerate() {
                let node = node_id(Some(id)).map_err(|problem| chunk.error(at, problem))?;
                if node < first_nodes {
                    return Err(chunk.error(at, format!("node {node} has a row in ally already")));
                }
                if test.len() as u64 == NODES_OF_ANY_FILE {
                    return Err(chunk.error(at, "more ids than there can be nodes"));
                }
                test.push(node);
            }
            Ok(())
        })?;
        Ok(Self { first_nodes, test })
    }
}

impl Halves {
    fn open(
        files: &Files<'_>,
        parts: [&str; 2],
        rows: &Rows,
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let first = files.matrix(parts[0], builder)?;
        let test = files.matrix(parts[1], builder)?;
        let [_, width] = first.extents()?;
        for (matrix, count) in [(&first, rows.first_nodes.into()), (&test, rows.test.len() as u64)]
        {
            if matrix.shape() != [count, width] {
                let shape = matrix.shape();
                let problem =
                    format!("shape {shape:?}, but the other files need [{count}, {width}]");
                return Err(invalid(matrix.path(), problem));
            }
        }
        Ok(Self { first, test, width })
    }

    /// Gives `take` each entry that is not zero, with its node as its row.
    fn read(
        self,
        rows: &Rows,
        builder: &Builder<'_>,
        mut take: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        self.first.read(builder.monitor(), &mut take)?;
        self.test.read(builder.monitor(), |entry| {
            take(Entry { row: rows.test[entry.row as usize].into(), ..entry })
        })
    }
}
