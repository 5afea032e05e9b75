//! What to do with a file in a format that is not read: a few lines of Python that convert it.

use std::path::Path;

use super::Unread;
use crate::{Error, invalid};

// In the scripts, FILE stands for the file's path.

const MATLAB_TO_NPZ: &str = r#"import numpy, scipy.io, scipy.sparse
arrays = {}
for name, value in scipy.io.loadmat(FILE).items():
    if scipy.sparse.issparse(value):
        for part in ("data", "indices", "indptr", "shape"):
            arrays[f"{name}.{part}"] = getattr(value.tocsr(), part)
    elif not name.startswith("__"):
        arrays[name] = value
numpy.savez("graph.npz", **arrays)"#;

/// MATLAB stores a dense array transposed, and a sparse one as a group of CSC's vectors.
const MATLAB_HDF5_TO_NPZ: &str = r#"import h5py, numpy
arrays = {}
for name, item in h5py.File(FILE).items():
    if "MATLAB_sparse" in item.attrs:
        shape = [int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1]
        parts = dict(data=item["data"], indices=item["ir"], indptr=item["jc"], shape=shape, format="csc")
        arrays.update({f"{name}.{part}": value for part, value in parts.items()})
    elif isinstance(item, h5py.Dataset):
        arrays[name] = item[()].T
numpy.savez("graph.npz", **arrays)"#;

const HDF5_TO_NPZ: &str = r#"import h5py, numpy
source, names = h5py.File(FILE), []
source.visit(names.append)
names = [name for name in names if isinstance(source[name], h5py.Dataset)]
numpy.savez("graph.npz", **{name.replace("/", "."): source[name][()] for name in names})"#;

const MATRIX_MARKET_TO_NPZ: &str = r#"import scipy.io, scipy.sparse
scipy.sparse.save_npz("graph.npz", scipy.sparse.csr_matrix(scipy.io.mmread(FILE)))"#;

const DGL_TO_TORCH: &str = r#"import dgl, torch
graph = dgl.load_graphs(FILE)[0][0]
parts = {kind: {**graph.nodes[kind].data, "num_nodes": graph.num_nodes(kind)} for kind in graph.ntypes}
for kind in graph.canonical_etypes:
    parts[kind] = {**graph.edges[kind].data, "edge_index": torch.stack(graph.edges(etype=kind))}
torch.save(parts, "graph.pt")"#;

const PICKLE_TO_TORCH: &str = r#"import pickle, torch
torch.save(pickle.load(open(FILE, "rb"), encoding="latin1"), "graph.pt", pickle_protocol=4)"#;

const PANDAS_TO_TABLE: &str = r#"import pandas
table = pandas.read_pickle(FILE)
table.to_csv("table.csv", index=not table.index.equals(pandas.RangeIndex(len(table))))"#;

const NPY_TO_NPZ: &str = r#"import numpy
numpy.savez("graph.npz", edges=numpy.load(FILE))"#;

const NODE_LINK_TO_NETWORKX: &str = r#"import json
content = json.load(open(FILE))
graph = networkx.node_link_graph(content, edges="links" if "links" in content else "edges")"#;

const NETWORKX_TO_TABLES: &str = r#"nodes = [{**attributes, "id": node} for node, attributes in graph.nodes(data=True)]
pandas.DataFrame(nodes).to_csv("nodes.csv", index=False)
pandas.DataFrame(list(graph.edges()), columns=["src", "dst"]).to_csv("edges.csv", index=False)"#;

const IMPORT_NPZ: &str = "run `graphmill import graph.npz --out DATA`";
const IMPORT_TORCH: &str = "run `graphmill import graph.pt --out DATA`";
const IMPORT_TABLES: &str = "run `graphmill import --nodes nodes.csv --edges edges.csv --out \
                             DATA`, with --label for the attribute that is to be predicted";

/// A script, and what to do with the files that it writes.
struct Way {
    script: String,
    then: &'static str,
}

impl Way {
    fn new(script: &str, then: &'static str) -> Self {
        Self { script: script.into(), then }
    }

    /// `load` are the lines that make NetworkX's `graph`.
    fn through_networkx(load: &str) -> Self {
        Self::new(&format!("import networkx, pandas\n{load}\n{NETWORKX_TO_TABLES}"), IMPORT_TABLES)
    }

    /// The script for the file at `path`, set apart by blank lines, and the last step.
    fn text(&self, path: &Path) -> String {
        // A string of JSON is also one of Python.
        let quoted = serde_json::Value::from(path.to_string_lossy()).to_string();
        format!("\n\n{}\n\nThen {}", self.script.replace("FILE", &quoted), self.then)
    }
}

impl Unread {
    fn name(self) -> &'static str {
        match self {
            Self::Matlab => "a MATLAB .mat file",
            Self::MatlabHdf5 => "a MATLAB .mat file of version 7.3",
            Self::Hdf5 => "an HDF5 file",
            Self::MatrixMarket => "a Matrix Market file",
            Self::GraphMl => "GraphML",
            Self::Gexf => "GEXF",
            Self::Gml => "GML",
            Self::Pajek => "a Pajek network",
            Self::NodeLinkJson => "NetworkX's node-link JSON",
            Self::Dgl => "a file of dgl.save_graphs",
            Self::NetworkxPickle => "a Python pickle of a NetworkX graph",
            Self::PandasPickle => "a Python pickle of a pandas table",
            Self::Pickle => "a Python pickle",
        }
    }

    fn way(self) -> Way {
        match self {
            Self::Matlab => Way::new(MATLAB_TO_NPZ, IMPORT_NPZ),
            Self::MatlabHdf5 => Way::new(MATLAB_HDF5_TO_NPZ, IMPORT_NPZ),
            Self::Hdf5 => Way::new(HDF5_TO_NPZ, IMPORT_NPZ),
            Self::MatrixMarket => Way::new(MATRIX_MARKET_TO_NPZ, IMPORT_NPZ),
            Self::GraphMl => Way::through_networkx("graph = networkx.read_graphml(FILE)"),
            Self::Gexf => Way::through_networkx("graph = networkx.read_gexf(FILE)"),
            Self::Gml => Way::through_networkx("graph = networkx.read_gml(FILE, label=\"id\")"),
            Self::Pajek => Way::through_networkx("graph = networkx.read_pajek(FILE)"),
            Self::NodeLinkJson => Way::through_networkx(NODE_LINK_TO_NETWORKX),
            Self::Dgl => Way::new(DGL_TO_TORCH, IMPORT_TORCH),
            Self::NetworkxPickle => Way::through_networkx("graph = pandas.read_pickle(FILE)"),
            Self::PandasPickle => Way::new(PANDAS_TO_TABLE, "give table.csv as --nodes or --edges"),
            Self::Pickle => Way::new(PICKLE_TO_TORCH, IMPORT_TORCH),
        }
    }

    fn refusal_with(self, way: &Way, path: &Path) -> Error {
        let convert = match self {
            Self::NetworkxPickle | Self::PandasPickle | Self::Pickle => {
                "Loading a pickle can run any code. If you trust this one, convert it in Python"
            }
            _ => "Convert it in Python",
        };
        let name = self.name();
        let steps = way.text(path);
        invalid(path, format!("this is {name}, which graphmill does not read. {convert}:{steps}"))
    }

    /// The error for a file of this format that was given as a source or a table.
    pub fn refusal(self, path: &Path) -> Error {
        self.refusal_with(&self.way(), path)
    }

    /// The error for one that was given as an array of features.
    pub fn refusal_as_array(self, path: &Path) -> Error {
        let then = match self {
            Self::MatrixMarket => "give graph.npz as --node-features",
            Self::Matlab | Self::MatlabHdf5 | Self::Hdf5 => {
                "give graph.npz as --node-features, if it holds one array; leave any others out"
            }
            Self::Pickle => "give graph.pt as --node-features",
            _ => return self.refusal(path),
        };
        self.refusal_with(&Way { then, ..self.way() }, path)
    }
}

/// The error for a lone `.npy` array that was given as a source or a table.
pub(super) fn refusal_of_npy(path: &Path) -> Error {
    let problem = format!(
        "this is one array in NumPy's binary .npy format. Features are given as --node-features. Edges \
         go into an .npz file, beside any features= and labels=:{}",
        Way::new(NPY_TO_NPZ, IMPORT_NPZ).text(path)
    );
    invalid(path, problem)
}
