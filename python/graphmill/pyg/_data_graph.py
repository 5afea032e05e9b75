"""PyG's `Data` and `HeteroData` as a `Graph`."""

from __future__ import annotations

import copy
from typing import Any

from graphmill._arrays import Array, edge_pairs
from graphmill.pyg import _matrices
from graphmill.pyg._attributes import Attribute, Slot
from graphmill.pyg._graph import ListedGraph, Subgraph
from torch_geometric.data import HeteroData

# The keys of a sparse matrix of edges, in the order in which PyG looks for them.
MATRICES = ("adj", "adj_t")


def _matrix_keys(store: Any) -> list[str]:
    return [key for key in MATRICES if _matrices.is_sparse(store.get(key))]


class DataGraph(ListedGraph):
    """Its attributes are looked up anew each time."""

    def __init__(self, data: Any) -> None:
        self._data = data
        if isinstance(data, HeteroData):
            self._name_types(data.node_types, data.edge_types)
        else:
            self._name_types(None, [])
        self.counts = [store.num_nodes or 0 for store in data.node_stores]

    def _of_nodes(self, key: str) -> dict[int, Any]:
        stores = enumerate(self._data.node_stores)
        return {at: it[key] for at, it in stores if key in it and it.is_node_attr(key)}

    def _of_edges(self, key: str) -> dict[int, Any]:
        return {at: it[key] for at, it in enumerate(self._data.edge_stores) if key in it}

    def edges(self, relation: int) -> Array:
        store = self._data.edge_stores[relation]
        for key in _matrix_keys(store):
            entries = _matrices.positions(store[key])
            return edge_pairs(entries if key == "adj" else entries.flip(0), key)
        if "edge_index" not in store and any(key in store for key in MATRICES):
            raise ValueError("a matrix of edges must be sparse; or give them as edge_index")
        return edge_pairs(store.get("edge_index", []), self._edges_name(relation))

    def attributes(self) -> list[Attribute]:
        data = self._data
        found = []
        for rows_of, stores in (("nodes", data.node_stores), ("edges", data.edge_stores)):
            for number, store in enumerate(stores):
                is_own = store.is_node_attr if rows_of == "nodes" else store.is_edge_attr
                structure = ["edge_index", *_matrix_keys(store)]
                for key, value in store.items():
                    if key not in structure and is_own(key):
                        dimension = data.__cat_dim__(key, value, store)
                        dimension = dimension if isinstance(dimension, int) else 0
                        found.append(Attribute(Slot(rows_of, number, key), value, dimension))
        return found

    def bare_batch(self, subgraph: Subgraph, custom_cls: Any) -> Any:
        batch = copy.copy(self._data)
        for store, nodes in zip(batch.node_stores, subgraph.nodes, strict=True):
            if "num_nodes" in store:
                store.num_nodes = len(nodes)
        for number, store in enumerate(batch.edge_stores):
            pairs = subgraph.edge_index[number]
            if "edge_index" in store:
                store.edge_index = pairs.to(store.edge_index.device, store.edge_index.dtype)
            for key in _matrix_keys(store):
                store[key] = self._sampled_matrix(store[key], key, subgraph, number)
        return batch

    def _sampled_matrix(self, whole: Any, key: str, subgraph: Subgraph, relation: int) -> Any:
        source, _, destination = self.relations[relation]
        shape = [len(subgraph.nodes[self.node_types.index(it)]) for it in (source, destination)]
        pairs = subgraph.edge_index[relation]
        if key == "adj_t":
            return _matrices.like(whole, pairs.flip(0), subgraph.edge_ids[relation], shape[::-1])
        return _matrices.like(whole, pairs, subgraph.edge_ids[relation], shape)
