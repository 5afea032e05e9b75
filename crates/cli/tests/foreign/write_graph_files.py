"""Writes one small graph into single files, with the library that owns each format.

    python write_graph_files.py    # needs torch, PyG, SciPy, NetworkX, pandas, h5py and dgl

`tests/cli/graph_files.rs` states the graph again, and expects it from every file.
"""

import collections
import json
import os
import pickle
import shutil
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
import torch

# PyG calls this as it is imported, and the newest torch no longer has it.
vars(torch.jit).setdefault("script", lambda definition: definition)

PAPERS = np.arange(12)
X = np.stack([PAPERS, PAPERS / 2, 1 - PAPERS], axis=1).astype(np.float32)
Y = PAPERS % 3
ONE_HOT = np.eye(3, dtype=np.int32)[Y]
CITES = np.stack([np.tile(PAPERS, 2), np.concatenate([(PAPERS + 1) % 12, (PAPERS + 5) % 12])])
WRITES = np.stack([PAPERS % 5, PAPERS])
ADJACENCY = sp.csr_matrix((np.ones(24), tuple(CITES)), shape=(12, 12))
MASKS = {"train": PAPERS < 7, "val": (PAPERS >= 7) & (PAPERS < 9), "test": PAPERS >= 9}
# Split i is the first one, moved on by i nodes.
THREE_MASKS = {key: np.stack([np.roll(it, i) for i in range(3)]) for key, it in MASKS.items()}


def parts_of(matrix, prefix):
    return {prefix + it: getattr(matrix, it) for it in ("data", "indices", "indptr", "shape")}


def tensors(**arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def paper_tensors():
    return tensors(x=X, y=Y, **{f"{key}_mask": mask for key, mask in MASKS.items()})


def numpy_graphs():
    masks = {f"{key}_masks": it for key, it in THREE_MASKS.items()}
    np.savez_compressed(
        "graphs/heterophilous.npz", node_features=X, node_labels=Y, edges=CITES.T.copy(), **masks
    )
    ids = {f"idx_{key}": np.flatnonzero(mask) for key, mask in MASKS.items()}
    features = sp.csr_matrix(X)
    np.savez(
        "graphs/benchmark.npz",
        **parts_of(ADJACENCY, "adj_"),
        **parts_of(features, "attr_"),
        labels=Y,
        class_names=np.array(["a", "b", "c"]),
        **ids,
    )
    np.savez(
        "graphs/dotted.npz",
        **parts_of(ADJACENCY, "adj_matrix."),
        **parts_of(features, "attr_matrix."),
        **parts_of(sp.csr_matrix(ONE_HOT), "labels."),
        **ids,
    )
    for name in ("csr", "csc", "coo"):
        sp.save_npz(f"graphs/adjacency-{name}.npz", ADJACENCY.asformat(name))
        sp.save_npz(f"features/{name}.npz", sp.csr_array(X).asformat(name))
    sp.save_npz("refused/dia.npz", ADJACENCY.todia())


def torch_graphs():
    from torch_geometric import EdgeIndex
    from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
    from torch_geometric.data.collate import collate

    edges = torch.from_numpy(CITES)
    data = Data(edge_index=edges, edge_attr=torch.ones(24, 2), **paper_tensors())
    torch.save(data, "graphs/data.pt")
    torch.save(data, "graphs/data-legacy.pt", _use_new_zipfile_serialization=False)
    torch.save(data.to_dict(), "graphs/dict.pt")
    torch.save([data], "graphs/list.pt")
    torch.save(Batch.from_data_list([data]), "graphs/batch.pt")
    InMemoryDataset.save([data], "graphs/in-memory.pt")
    torch.save(collate(Data, [data], add_batch=False)[:2], "graphs/collated.pt")
    InMemoryDataset.save([data, data], "refused/two-collated.pt")
    torch.save([data, data], "refused/two-listed.pt")

    columns = tensors(**{f"{key}_mask": it.T.copy() for key, it in THREE_MASKS.items()})
    many = Data(edge_index=EdgeIndex(edges), **tensors(x=X, y=Y), **columns)
    torch.save(many, "graphs/three-splits.pt")
    sparse = Data(adj_t=torch.from_numpy(ADJACENCY.T.toarray()).to_sparse_csr(), **paper_tensors())
    sparse.x = sparse.x.to_sparse_coo()
    torch.save(sparse, "graphs/sparse.pt")

    typed = HeteroData(paper=paper_tensors())
    typed["paper", "cites", "paper"].edge_index = edges
    typed["author", "writes", "paper"].edge_index = torch.from_numpy(WRITES)
    typed["author", "writes", "paper"].edge_weight = torch.ones(12)
    torch.save(typed, "graphs/typed.pt")
    InMemoryDataset.save([typed], "graphs/typed-in-memory.pt")


def torch_features():
    x = torch.from_numpy(X)
    torch.save((-x)._neg_view(), "features/negative-bit.pt")
    # The imaginary part of a conjugate is how a negative bit comes about in practice.
    torch.save(torch.complex(x * 0, -x).conj().imag, "features/imaginary.pt")
    torch.save(torch.complex(x, x).conj(), "refused/conjugate.pt")
    torch.save(torch.nn.Buffer(x.clone()), "features/buffer.pt")
    parameter = torch.nn.Parameter(x.clone())
    parameter.note = "an attribute"
    torch.save(parameter, "features/parameter-with-state.pt")
    torch.save(x.to_sparse_csc(), "features/sparse.pt")
    torch.serialization.set_crc32_options(False)
    torch.save(x, "features/no-crc.pt")
    torch.serialization.set_crc32_options(True)

    whole = torch.from_numpy(PAPERS * 5000)
    for name in ("uint16", "uint32", "uint64"):
        torch.save(whole.to(getattr(torch, name)), f"whole/{name}.pt")
    torch.save((-whole)._neg_view(), "whole/negative-bit.pt")


def planetoid():
    # Node 9 lies between the test nodes and has no row, as some of CiteSeer's do.
    test = [11, 8, 10]
    graph = collections.defaultdict(list)
    for source, destination in [*CITES.T.tolist(), (0, 1), (3, 3)]:
        graph[source].append(destination)
    parts = {"graph": graph}
    for prefix, nodes in [("", PAPERS[:5]), ("all", PAPERS[:8]), ("t", test)]:
        parts |= {f"{prefix}x": sp.csr_matrix(X[nodes]), f"{prefix}y": ONE_HOT[nodes]}
    for name, part in parts.items():
        Path(f"planetoid/ind.papers.{name}").write_bytes(pickle.dumps(part, protocol=2))
    np.savetxt("planetoid/ind.papers.test.index", test, fmt="%d")


def unread_formats():
    import dgl

    scipy.io.savemat("unread/matlab", {"Network": ADJACENCY, "Attributes": X, "Label": Y}, False)
    with open("unread/matrix-market", "wb") as file:
        scipy.io.mmwrite(file, ADJACENCY)
    with h5py.File("unread/hdf5", "w") as file:
        file.update(edge_index=CITES, x=X, y=Y)
    arrays = {"edge_index": CITES, "x": X, "y": Y}
    Path("unread/pickle").write_bytes(pickle.dumps(arrays))
    pd.DataFrame({"src": CITES[0], "dst": CITES[1]}).to_pickle("unread/pandas")

    graph = nx.DiGraph()
    graph.add_nodes_from((int(it), {"topic": str(Y[it]), "size": it / 2}) for it in PAPERS.tolist())
    graph.add_edges_from(CITES.T.tolist())
    nx.write_graphml(graph, "unread/graphml")
    nx.write_gexf(graph, "unread/gexf")
    nx.write_gml(graph, "unread/gml")
    nx.write_pajek(graph, "unread/pajek")
    Path("unread/node-link").write_text(json.dumps(nx.node_link_data(graph)))
    Path("unread/networkx").write_bytes(pickle.dumps(graph))

    saved = dgl.graph(tuple(torch.from_numpy(CITES)))
    saved.ndata.update(tensors(feat=X, label=Y))
    dgl.save_graphs("unread/dgl", [saved])


root = Path(__file__).parent / "graph_files"
shutil.rmtree(root, ignore_errors=True)
for folder in ("graphs", "features", "whole", "planetoid", "refused", "unread"):
    (root / folder).mkdir(parents=True)
os.chdir(root)
for write in (numpy_graphs, torch_graphs, torch_features, planetoid, unread_formats):
    write()
