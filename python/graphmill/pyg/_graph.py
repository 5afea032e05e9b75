"""The one shape that the loaders work on, whatever the graph is held in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from graphmill import _native
from graphmill._arrays import Array, Relation, as_array, integers
from graphmill._ingest import ONLY_RELATION, ONLY_TYPE
from graphmill._times import times_of
from graphmill.pyg._attributes import Attribute


@dataclass
class Subgraph:
    """A sample, in lists by node type and by relation."""

    nodes: list[torch.Tensor]
    edge_index: list[torch.Tensor]
    edge_ids: list[torch.Tensor | None]


class Graph(ABC):
    """A graph without types has one node type and one relation here."""

    is_typed: bool
    node_types: list[str]
    relations: list[Relation]
    counts: list[int]
    is_part = False

    def _name_types(self, node_types: list[str] | None, relations: list[Relation]) -> None:
        """Without `node_types`, the graph has no types."""
        self.is_typed = node_types is not None
        self.node_types = [ONLY_TYPE] if node_types is None else node_types
        self.relations = relations if self.is_typed else [ONLY_RELATION]

    def type_number(self, node_type: str | None, argument: str) -> int:
        if node_type is None and not self.is_typed:
            return 0
        if node_type not in self.node_types:
            raise ValueError(f"{argument} must name one of {self.node_types}, not {node_type!r}")
        return self.node_types.index(node_type)

    def by_type(self, values: list[Any]) -> Any:
        """As PyG holds what each node type has: a dict, or the only value."""
        return dict(zip(self.node_types, values, strict=True)) if self.is_typed else values[0]

    def by_relation(self, values: list[Any]) -> Any:
        return dict(zip(self.relations, values, strict=True)) if self.is_typed else values[0]

    def node_stores(self, batch: Any) -> list[Any]:
        return [batch[name] for name in self.node_types] if self.is_typed else [batch]

    def edge_stores(self, batch: Any) -> list[Any]:
        return [batch[name] for name in self.relations] if self.is_typed else [batch]

    def time_tensor(self, times: Any, argument: str) -> torch.Tensor:
        """Times that the user gave, as batches show them."""
        return torch.tensor(as_array(times))

    def stored_times(self, times: Any, argument: str) -> Array:
        """The same as `native` has them."""
        return integers(times, argument).reshape(-1)

    @abstractmethod
    def node_times(self, time_attr: str | None, node_type: int) -> Array | None:
        """As `native` has them."""

    @abstractmethod
    def edges(self, relation: int) -> Array:
        """[2, edges], in the order of their ids."""

    @abstractmethod
    def native(self, weight_attr: str | None, time_attr: str | None, threads: int) -> _native.Graph:
        """The graph, ready to be sampled."""

    @abstractmethod
    def attributes(self) -> list[Attribute]:
        """Those that `bare_batch` leaves out."""

    @abstractmethod
    def bare_batch(self, subgraph: Subgraph, custom_cls: Any) -> Any:
        """A batch with the edges of `subgraph`."""


class ListedGraph(Graph):
    """One whose edges are copied out of lists, and sorted."""

    @abstractmethod
    def _of_nodes(self, key: str) -> Mapping[int, Any]:
        """The values of an attribute, for each node type that has it."""

    @abstractmethod
    def _of_edges(self, key: str) -> Mapping[int, Any]:
        """The same by relation."""

    def node_times(self, time_attr: str | None, node_type: int) -> Array | None:
        times = None if time_attr is None else self._of_nodes(time_attr).get(node_type)
        return None if times is None else self.stored_times(times, "time_attr")

    def _edge_times(self, time_attr: str | None) -> Mapping[int, Any]:
        if time_attr is None:
            return {}
        has_node_times = bool(self._of_nodes(time_attr))
        # Without types, an attribute that fits both nodes and edges is taken to be the nodes'.
        edges = {} if has_node_times and not self.is_typed else self._of_edges(time_attr)
        if has_node_times == bool(edges):
            raise ValueError(
                f"time_attr is {time_attr!r}, which must be an attribute of either nodes or edges"
            )
        return edges

    def native(self, weight_attr: str | None, time_attr: str | None, threads: int) -> _native.Graph:
        weights = {} if weight_attr is None else self._of_edges(weight_attr)
        if weight_attr is not None and not weights:
            raise ValueError(
                f"weight_attr is {weight_attr!r}, and the edges have no such attribute"
            )
        edge_times = self._edge_times(time_attr)
        lists = []
        for number, relation in enumerate(self.relations):
            name = self._edges_name(number)
            if unknown := {relation[0], relation[2]} - set(self.node_types):
                raise ValueError(
                    f"{name}: set num_nodes or an attribute of the node type {min(unknown)!r}"
                )
            types = [self.node_types.index(relation[end]) for end in (0, 2)]
            pairs = self.edges(number)
            times = None
            if number in edge_times:
                times = self.stored_times(edge_times[number], "time_attr")
            elif (of_nodes := self.node_times(time_attr, types[0])) is not None and len(of_nodes):
                times = times_of(pairs[0], of_nodes)
            lists.append(
                {
                    "name": name,
                    "types": types,
                    "ends": tuple(pairs),
                    "weights": as_weights(weights.get(number)),
                    "times": times,
                }
            )
        return _native.Graph.of_edges(self.counts, lists, threads)

    def _edges_name(self, relation: int) -> str:
        return f"edge_index of {self.relations[relation]}" if self.is_typed else "edge_index"


def as_weights(weights: Any) -> Array | None:
    if weights is None:
        return None
    return np.require(as_array(weights).reshape(-1), np.float64, ["C", "A"])
