"""A graphmill data set as a `Graph`."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from graphmill import _native
from graphmill._arrays import STORED_TYPES, Array, Bytes, as_array, as_targets
from graphmill._dataset import Dataset
from graphmill.pyg._attributes import Attribute, Slot
from graphmill.pyg._graph import Graph, Subgraph
from torch_geometric.data import Data, HeteroData

# Any of them stands for all the times that a data set has, of nodes and of edges.
TIME_KEYS = ("time", "node_time", "edge_time")
# torch has no view of uint16.
ARRAY_TYPES = STORED_TYPES | {"bf16": np.int16}


def _table(slot: Slot, table: tuple[Bytes, str, int], **others: Any) -> Attribute:
    raw, stored, width = table
    attribute = Attribute(slot, raw.view(ARRAY_TYPES[stored]).reshape(-1, width), **others)
    if stored == "bf16":
        attribute.finish = lambda rows: rows.view(torch.bfloat16)
    return attribute


def _targets(labels: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(as_targets(as_array(labels)))


class MappedGraph(Graph):
    """Nodes have `x`, `y` and `time`, and edges `edge_attr`, `edge_weight` and `edge_time`."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.is_part = dataset._is_part
        self._name_types(dataset.node_types if dataset._is_typed else None, dataset.relations)
        self.counts = [dataset.num_nodes(name) for name in self.node_types]

    def time_tensor(self, times: Any, argument: str) -> torch.Tensor:
        return self.shown(self.stored_times(times, argument))

    def stored_times(self, times: Any, argument: str) -> Array:
        if self.dataset._clock is None:
            raise ValueError(f"{argument} has no effect: the data set has no times")
        return self.dataset._clock.stored(times, argument).reshape(-1)

    def shown(self, stored: Any) -> torch.Tensor:
        """Stored times, as batches show them."""
        assert self.dataset._clock is not None
        return torch.from_numpy(self.dataset._clock.shown(as_array(stored)))

    def node_times(self, time_attr: str | None, node_type: int) -> Array | None:
        return None if time_attr is None else self.dataset._node_times(node_type)

    def edges(self, relation: int) -> Array:
        return self.dataset.edge_index(self.relations[relation])

    def native(self, weight_attr: str | None, time_attr: str | None, threads: int) -> _native.Graph:
        is_timed = self.dataset._clock is not None
        if time_attr is not None and not (is_timed and time_attr in TIME_KEYS):
            has = f"its times are {TIME_KEYS[0]!r}" if is_timed else "it has no times"
            raise ValueError(f"time_attr is {time_attr!r}, and the data set lacks that: {has}")
        if is_timed and time_attr is None:
            warnings.warn(
                "this data set has times, and without time_attr='time' every seed node sees the "
                "future",
                stacklevel=2,
            )
        is_weighted = any(it.get("weighted") for it in self.dataset._info["relations"])
        if weight_attr is not None and not (is_weighted and weight_attr == "edge_weight"):
            has = "its weights are 'edge_weight'" if is_weighted else "it has no weights"
            raise ValueError(f"weight_attr is {weight_attr!r}, and the data set lacks that: {has}")
        return _native.Graph.of_dataset(
            self.dataset._native, time_attr is not None, weight_attr is not None, threads
        )

    def attributes(self) -> list[Attribute]:
        return self._attributes

    @cached_property
    def _attributes(self) -> list[Attribute]:
        found = [it for number in range(len(self.node_types)) for it in self._of_nodes(number)]
        # A part does not know where its edges lie in the whole graph.
        relations = range(0 if self.is_part else len(self.relations))
        return found + [it for number in relations for it in self._of_edges(number)]

    def _of_nodes(self, number: int) -> list[Attribute]:
        found = []
        if (table := self.dataset._native.features(number)) is not None:
            found.append(_table(Slot("nodes", number, "x"), table, is_features=True))
        if self.dataset._has_labels(number):
            labels = self.dataset.labels()
            found.append(Attribute(Slot("nodes", number, "y"), labels, finish=_targets))
        if (times := self.dataset._node_times(number)) is not None:
            found.append(Attribute(Slot("nodes", number, "time"), times, finish=self.shown))
        return found

    def _of_edges(self, number: int) -> list[Attribute]:
        found = []
        data = self.dataset._native.edge_data(number)
        rows = None if data["rows"] is None else data["rows"].view(np.uint32)
        if data["features"] is not None:
            found.append(_table(Slot("edges", number, "edge_attr"), data["features"], rows=rows))
        if data["weights"] is not None:
            weights = data["weights"].view(np.float32)
            found.append(Attribute(Slot("edges", number, "edge_weight"), weights))
        if data["times"] is not None:
            slot = Slot("edges", number, "edge_time")
            found.append(Attribute(slot, data["times"].view(np.int64), 0, self.shown, rows))
        return found

    def bare_batch(self, subgraph: Subgraph, custom_cls: Any) -> Any:
        batch = (custom_cls or (HeteroData if self.is_typed else Data))()
        for store, nodes in zip(self.node_stores(batch), subgraph.nodes, strict=True):
            store.num_nodes = len(nodes)
        for store, pairs in zip(self.edge_stores(batch), subgraph.edge_index, strict=True):
            store.edge_index = pairs
        return batch
