"""Any `FeatureStore` and `GraphStore` of PyG's as a `Graph`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from graphmill._arrays import Array, edge_pairs, integers
from graphmill.pyg._attributes import Attribute
from graphmill.pyg._graph import ListedGraph, Subgraph
from torch_geometric.data import remote_backend_utils
from torch_geometric.loader.utils import filter_custom_hetero_store, filter_custom_store


class StoreGraph(ListedGraph):
    """Its edges are read once. The feature store is asked for each batch's rows, as by PyG."""

    def __init__(self, features: Any, structure: Any) -> None:
        self._stores = features, structure
        edge_attrs = structure.get_all_edge_attrs()
        if not edge_attrs:
            raise ValueError("the graph store has no edges")
        relations = list(dict.fromkeys(attr.edge_type for attr in edge_attrs))
        if relations == [None]:
            self._name_types(None, [])
            self.counts = [self._only_count(edge_attrs[0].size)]
            return
        groups = [attr.group_name for attr in features.get_all_tensor_attrs()]
        ends = [name for source, _, destination in relations for name in (source, destination)]
        named = [name for name in groups + ends if isinstance(name, str)]
        self._name_types(list(dict.fromkeys(named)), relations)
        self.counts = [
            remote_backend_utils.num_nodes(features, structure, name) for name in self.node_types
        ]

    def _only_count(self, size: tuple[int, int] | None) -> int:
        if size is not None:
            return max(size)
        features = self._stores[0]
        for attr in features.get_all_tensor_attrs():
            return int(features.get_tensor_size(copy.copy(attr))[0])
        raise ValueError("the graph store must state the size of its edges")

    def _whole(self, key: str, groups: list[Any]) -> dict[int, Any]:
        """The tensors named `key`, by the place of their group among `groups`."""
        features = self._stores[0]
        found = {}
        for attr in features.get_all_tensor_attrs():
            if attr.attr_name == key and (not self.is_typed or attr.group_name in groups):
                whole = copy.copy(attr)
                whole.index = None
                number = groups.index(attr.group_name) if self.is_typed else 0
                found[number] = features.get_tensor(whole)
        return found

    def _of_nodes(self, key: str) -> dict[int, Any]:
        # Without types, PyG tells the times of nodes from those of edges by this name alone.
        return self._whole(key, self.node_types) if self.is_typed or key == "time" else {}

    def _of_edges(self, key: str) -> dict[int, Any]:
        return self._whole(key, self.relations)

    def edges(self, relation: int) -> Array:
        name = self.relations[relation]
        ends = self._stores[1].coo([name] if self.is_typed else None)[:2]
        lists = [integers(it[name] if self.is_typed else it, "an edge index") for it in ends]
        return edge_pairs(np.stack(lists), self._edges_name(relation))

    def attributes(self) -> list[Attribute]:
        return []

    def bare_batch(self, subgraph: Subgraph, custom_cls: Any) -> Any:
        build = filter_custom_hetero_store if self.is_typed else filter_custom_store
        return build(
            *self._stores,
            self.by_type(subgraph.nodes),
            self.by_relation([pairs[0] for pairs in subgraph.edge_index]),
            self.by_relation([pairs[1] for pairs in subgraph.edge_index]),
            self.by_relation(subgraph.edge_ids),
            custom_cls,
        )
