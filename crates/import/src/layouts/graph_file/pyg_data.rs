//! Finding a graph's arrays in what `torch.save` wrote: PyG's `Data` or `HeteroData`, the dicts
//! that those turn into, or a data set that holds one of them.

use super::store::Store;
use super::{Graph, NodeStore, RelationStore};
use crate::files::{Matrix, Npz, Object, TorchFile};
use crate::{Result, invalid};

const MAX_NODE_TYPES: usize = 1024;
const MAX_RELATIONS: usize = 4096;
/// Where `HeteroData` keeps what belongs to no type.
const GLOBAL_STORE: &str = "_global_store";
/// The ranges of a data set lie in a dict, or for a typed graph in a dict of dicts.
const SLICES_DEPTH: usize = 2;

pub(super) fn graph_in(file: &TorchFile) -> Result<Graph<'_>> {
    let graph = only_graph(file)?;
    if let Some(nodes) = graph.attribute("_node_store_dict") {
        let relations = graph.attribute("_edge_store_dict").into_iter().flat_map(Object::entries);
        return typed(file, nodes.entries().chain(relations), graph.attribute(GLOBAL_STORE));
    }
    if graph.entries().any(|(key, _)| key.items().len() == 3) {
        return typed(file, graph.entries(), graph.get(GLOBAL_STORE));
    }
    let is_of_pyg = graph.call().is_some_and(|(class, _)| class.starts_with("torch_geometric."));
    let store = match (graph.attribute("_store"), graph.state()) {
        (Some(store), _) => Store::of_dict(file, mapping_of(store))?,
        // PyG 1 kept the arrays as the object's own attributes.
        (None, Some(attributes)) if is_of_pyg => Store::of_dict(file, attributes)?,
        _ if graph.is_dict() => Store::of_dict(file, graph)?,
        _ => Store::of_objects(file, [(name_of_lone_array(file, graph)?, graph)]),
    };
    Ok(Graph::Homogeneous(store))
}

/// A lone array is taken for the edges, where its form allows nothing else.
fn name_of_lone_array(file: &TorchFile, array: Object<'_>) -> Result<&'static str> {
    match file.matrix(array)? {
        Matrix::Sparse(_) => Ok(Npz::UNNAMED_MATRIX),
        Matrix::Dense(array) if matches!(array.shape[..], [2, _]) => Ok("edge_index"),
        Matrix::Dense(array) => {
            let problem = format!(
                "it holds one tensor of shape {:?}, and no graph. Features are given as \
                 --node-features, and edges are saved with the shape (2, E)",
                array.shape
            );
            Err(invalid(&file.path, problem))
        }
    }
}

/// The dict of arrays in one of PyG's storage objects, or the dict that stands for such an object.
fn mapping_of(storage: Object<'_>) -> Object<'_> {
    storage.attribute("_mapping").unwrap_or(storage)
}

/// The object that is the graph, out of any list or `InMemoryDataset` around it.
fn only_graph(file: &TorchFile) -> Result<Object<'_>> {
    let root = file.root();
    // A data set joins its graphs into one, and keeps each array's ranges as `slices`. It saves
    // the two in a tuple, unless the user saved the whole object.
    let (graph, slices) = match root.attribute("_data").or(root.attribute("data")) {
        Some(graph) if root.attribute("slices").is_some() => (graph, root.attribute("slices")),
        _ => (root.item(0).unwrap_or(root), root.item(1)),
    };
    if slices.is_none_or(|slices| slices.is_none() || is_one_range(file, slices, SLICES_DEPTH)) {
        return Ok(graph);
    }
    let problem = "it holds a list of graphs or of other things, and a data set is one graph. \
                   Save one with torch.save(dataset[0], \"graph.pt\"), or all as one with \
                   torch.save(torch_geometric.data.Batch.from_data_list(list(dataset)), \
                   \"graph.pt\")";
    Err(invalid(&file.path, problem))
}

/// Whether `slices` has one start and one end for each array. All its vectors are equally long,
/// so the first one tells.
fn is_one_range(file: &TorchFile, slices: Object<'_>, depth: usize) -> bool {
    let is_empty_dict = |it: &Object<'_>| it.is_dict() && it.entries().next().is_none();
    match slices.entries().map(|(_, value)| value).find(|value| !is_empty_dict(value)) {
        Some(inner) if inner.is_dict() => depth > 1 && is_one_range(file, inner, depth - 1),
        Some(bounds) => file.array(bounds).is_ok_and(|bounds| bounds.shape == [2]),
        None => false,
    }
}

/// `stores` has a node type under its name, and a relation under its three names.
fn typed<'a>(
    file: &'a TorchFile,
    stores: impl Iterator<Item = (Object<'a>, Object<'a>)>,
    global: Option<Object<'a>>,
) -> Result<Graph<'a>> {
    let mut nodes = Vec::new();
    let mut relations = Vec::new();
    for (key, storage) in stores.filter(|(key, _)| key.text() != Some(GLOBAL_STORE)) {
        let names = [0, 1, 2].map(|number| key.item(number).and_then(Object::text));
        let mapping = mapping_of(storage);
        let store = Store::of_dict(file, mapping)?;
        match (key.text(), names) {
            (Some(name), _) if mapping.is_dict() => nodes.push(NodeStore { name, store }),
            (_, [Some(source), Some(name), Some(destination)]) if mapping.is_dict() => {
                relations.push(RelationStore { names: [source, name, destination], store });
            }
            _ => {
                let problem = "a typed graph has a dict of arrays under each node type's name, \
                               and under each (source, relation, destination)";
                return Err(invalid(&file.path, problem));
            }
        }
        check_limits(file, &nodes, &relations)?;
    }
    // PyG lets a relation bring in a node type that has no arrays.
    for name in relations.iter().flat_map(|relation| [relation.names[0], relation.names[2]]) {
        if nodes.iter().all(|known| known.name != name) {
            nodes.push(NodeStore { name, store: Store::of_objects(file, []) });
            check_limits(file, &nodes, &relations)?;
        }
    }
    let global = global.map(|storage| Store::of_dict(file, mapping_of(storage))).transpose()?;
    Ok(Graph::Typed { nodes, relations, global })
}

fn check_limits(
    file: &TorchFile,
    nodes: &[NodeStore<'_>],
    relations: &[RelationStore<'_>],
) -> Result<()> {
    if nodes.len() <= MAX_NODE_TYPES && relations.len() <= MAX_RELATIONS {
        return Ok(());
    }
    let problem =
        format!("over the limit of {MAX_NODE_TYPES} node types or {MAX_RELATIONS} relations");
    Err(invalid(&file.path, problem))
}
