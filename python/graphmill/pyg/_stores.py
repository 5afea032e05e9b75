"""A data set as PyG's `FeatureStore` and `GraphStore`, and any graph as a `Graph`."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
import torch
from graphmill._dataset import Dataset, as_dataset
from graphmill.pyg._attributes import Attribute, Gatherer
from graphmill.pyg._data_graph import DataGraph
from graphmill.pyg._graph import Graph
from graphmill.pyg._mapped_graph import MappedGraph
from graphmill.pyg._store_graph import StoreGraph
from torch_geometric.data import Data, EdgeAttr, FeatureStore, GraphStore, HeteroData, TensorAttr
from torch_geometric.data.graph_store import EdgeLayout


def _refuse_change(*_: object) -> NoReturn:
    raise TypeError("a graphmill data set cannot be changed")


class _Store:
    """Either store of a data set. A pickle holds only the path."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self.graph = MappedGraph(dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.graph.dataset,)


class DatasetFeatures(_Store, FeatureStore):
    """The `x`, `y` and `time` of each node type."""

    _put_tensor = _remove_tensor = _refuse_change

    def _by_name(self) -> dict[tuple[str | None, str], Attribute]:
        graph = self.graph
        return {
            (graph.node_types[it.slot.number] if graph.is_typed else None, it.slot.key): it
            for it in graph.attributes()
            if it.slot.rows_of == "nodes"
        }

    def get_all_tensor_attrs(self) -> list[TensorAttr]:
        return [TensorAttr(group, key) for group, key in self._by_name()]

    def _get_tensor(self, attr: TensorAttr) -> torch.Tensor | None:
        attribute = self._by_name().get((attr.group_name, attr.attr_name))
        if attribute is None:
            return None
        index = slice(None) if attr.index is None else attr.index
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(attribute.value)))
        index = torch.as_tensor(index)
        if index.dtype == torch.bool:
            index = index.nonzero().view(-1)
        rows = attribute.select(index.reshape(-1).long(), Gatherer(1))
        return rows.view((*index.shape, *rows.shape[1:]))

    def _get_tensor_size(self, attr: TensorAttr) -> tuple[int, ...] | None:
        attribute = self._by_name().get((attr.group_name, attr.attr_name))
        if attribute is None:
            return None
        tensor = None if attr.index is None else self._get_tensor(attr)
        return tuple((attribute.value if tensor is None else tensor).shape)


class DatasetEdges(_Store, GraphStore):
    """The edges of each relation, in the layout CSC."""

    _put_edge_index = _remove_edge_index = _refuse_change

    def _names(self) -> list[Any]:
        return list(self.graph.relations) if self.graph.is_typed else [None]

    def get_all_edge_attrs(self) -> list[EdgeAttr]:
        count_of = self.graph.dataset.num_nodes
        sizes = [(count_of(it[0]), count_of(it[2])) for it in self.graph.relations]
        named = zip(self._names(), sizes, strict=True)
        return [EdgeAttr(name, EdgeLayout.CSC, size=size) for name, size in named]

    def _get_edge_index(self, attr: EdgeAttr) -> tuple[torch.Tensor, torch.Tensor] | None:
        names = self._names()
        if attr.edge_type not in names or attr.layout != EdgeLayout.CSC:
            return None
        offsets, sources = self.graph.dataset._native.csc(names.index(attr.edge_type))
        widened = sources.view(np.uint32).astype(np.int64)
        return torch.from_numpy(widened), torch.tensor(offsets.view(np.int64))


def stores(data: Any) -> tuple[FeatureStore, GraphStore]:
    """A `graphmill.Dataset`, or a path for `graphmill.open`, as PyG's two stores.

    Both are read-only. The feature store reads the mapped files, and copies only the rows that it
    is asked for. The graph store copies a relation's edges when they are asked for, which
    graphmill's own `NeighborSampler` never does.
    """
    dataset = as_dataset(data)
    dataset._need_whole("stores()")
    return DatasetFeatures(dataset), DatasetEdges(dataset)


def graph_of(data: Any) -> Graph:
    if isinstance(data, Dataset):
        return MappedGraph(data)
    if isinstance(data, Data | HeteroData):
        return DataGraph(data)
    match data:
        case (DatasetFeatures() as features, DatasetEdges() as edges) if (
            features.graph.dataset is edges.graph.dataset
        ):
            return features.graph
        case (FeatureStore() as features, GraphStore() as edges):
            return StoreGraph(features, edges)
    raise TypeError(
        "data must be a Data, a HeteroData, a graphmill.Dataset, or a FeatureStore with a "
        f"GraphStore, not {type(data).__name__}"
    )
