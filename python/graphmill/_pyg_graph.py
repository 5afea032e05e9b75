"""PyG's `Data` and `HeteroData`, or a data set, as the one shape that the loader works on."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from graphmill import _native
from graphmill._arrays import Bytes, Relation, as_array, as_bytes, as_tensor, edge_pairs, integers
from graphmill._dataset import Dataset
from graphmill._ingest import ONLY_RELATION, ONLY_TYPE
from torch_geometric.data import Data, HeteroData

TENSOR_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Attribute:
    """A value with an entry per node of one type, or per edge of one relation."""

    rows_of: str
    number: int
    key: str
    value: Any = None
    dimension: int = 0
    # Where its rows are plain consecutive bytes, which native threads can gather:
    raw: Bytes | None = None
    dtype: Any = None
    row_shape: tuple[int, ...] = ()
    converted_to: Any = None
    # A data set's own features, which may be read from disk.
    is_stored: bool = False

    @classmethod
    def of(cls, rows_of: str, number: int, key: str, value: Any, dimension: int) -> Attribute:
        attribute = cls(rows_of, number, key, value, dimension)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.dtype.isnative:
            if dimension % value.ndim == 0 and value.flags.c_contiguous:
                attribute.raw, attribute.dtype = (
                    as_bytes(value),
                    torch.from_numpy(np.empty(0, value.dtype)).dtype,
                )
        elif type(value) is torch.Tensor and _is_plain(value) and dimension % value.ndim == 0:
            attribute.raw, attribute.dtype = value.view(-1).view(torch.uint8).numpy(), value.dtype
        attribute.row_shape = tuple(getattr(value, "shape", ())[1:])
        return attribute

    def column(self) -> tuple[str, int, Bytes, int]:
        assert self.raw is not None
        kind = "features" if self.is_stored else self.rows_of
        return kind, self.number, self.raw, math.prod(self.row_shape) * self.dtype.itemsize

    def of_gathered(self, raw: Bytes, rows: int) -> torch.Tensor:
        return as_tensor(raw, self.dtype, (rows, *self.row_shape)).to(
            self.converted_to or self.dtype
        )

    def select(self, index: torch.Tensor) -> Any:
        """The slow way, which takes anything that can be indexed."""
        value = self.value
        if isinstance(value, torch.Tensor):
            return value.index_select(self.dimension, index.to(value.device))
        if isinstance(value, np.ndarray):
            rows = np.take(value, index.numpy(), self.dimension)
            return (
                torch.from_numpy(rows.astype(rows.dtype.newbyteorder("=")))
                if rows.dtype.kind in "biufc"
                else rows
            )
        return (
            [value[at] for at in index.tolist()]
            if isinstance(value, list | tuple)
            else value[index]
        )


def _is_plain(tensor: torch.Tensor) -> bool:
    if tensor.layout != torch.strided or tensor.device.type != "cpu" or tensor.numel() < 2:
        return False
    is_lazy = tensor.is_conj() or tensor.is_neg() or tensor.is_quantized
    return tensor.is_contiguous() and not tensor.requires_grad and not is_lazy


class PygGraph:
    """A `Data` or `HeteroData`. Attributes are looked up anew for each epoch."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, Data | HeteroData):
            raise TypeError(
                f"data must be a Data, a HeteroData or a graphmill.Dataset, "
                f"not {type(data).__name__}; FeatureStore and GraphStore are not supported"
            )
        self._data, self.is_typed = data, isinstance(data, HeteroData)
        self.node_types: list[str] = data.node_types if self.is_typed else [ONLY_TYPE]
        self.relations: list[Relation] = data.edge_types if self.is_typed else [ONLY_RELATION]
        self.counts = [store.num_nodes or 0 for store in data.node_stores]
        self.default_type = None if self.is_typed else ONLY_TYPE

    def _stores_with(self, argument: str, key: str | None) -> tuple[dict[int, Any], dict[int, Any]]:
        """The values of an attribute, by node type and by relation."""
        if key is None:
            return {}, {}
        data = self._data
        nodes = {
            at: it[key]
            for at, it in enumerate(data.node_stores)
            if key in it and it.is_node_attr(key)
        }
        edges = {
            at: it[key]
            for at, it in enumerate(data.edge_stores)
            if key in it and (self.is_typed or not nodes or argument == "weight_attr")
        }
        if argument == "weight_attr" and not edges:
            raise ValueError(f"weight_attr is {key!r}, and the edges have no such attribute")
        if argument == "time_attr" and bool(nodes) == bool(edges):
            raise ValueError(
                f"time_attr is {key!r}, which must be an attribute of either nodes or edges"
            )
        return nodes, edges

    def node_times(self, time_attr: str | None, node_type: int) -> Any:
        times = self._stores_with("time_attr", time_attr)[0].get(node_type)
        return None if times is None else integers(times, "time_attr").reshape(-1)

    def native(self, weight_attr: str | None, time_attr: str | None, threads: int) -> _native.Graph:
        _, weights = self._stores_with("weight_attr", weight_attr)
        _, edge_times = self._stores_with("time_attr", time_attr)
        lists = []
        for at, (relation, store) in enumerate(
            zip(self.relations, self._data.edge_stores, strict=True)
        ):
            name = f"edge_index of {relation}" if self.is_typed else "edge_index"
            if "adj_t" in store or "adj" in store:
                raise ValueError("adj_t and adj are not supported; give the edges as edge_index")
            if unknown := {relation[0], relation[2]} - set(self.node_types):
                raise ValueError(
                    f"{name}: set num_nodes or an attribute of the node type {min(unknown)!r}"
                )
            types = [self.node_types.index(relation[end]) for end in (0, 2)]
            pairs, times = edge_pairs(store.get("edge_index", []), name), None
            if at in edge_times:
                times = integers(edge_times[at], "time_attr").reshape(-1)
            elif (of_nodes := self.node_times(time_attr, types[0])) is not None:
                # Clipped, because a source that is out of range gets its own message later.
                times = np.take(of_nodes, pairs[0], mode="clip") if len(of_nodes) else None
            own_weights = (
                np.require(as_array(weights[at]).reshape(-1), np.float64, ["C", "A"])
                if at in weights
                else None
            )
            lists.append(
                {
                    "name": name,
                    "types": types,
                    "ends": tuple(pairs),
                    "weights": own_weights,
                    "times": times,
                }
            )
        return _native.Graph.of_edges(self.counts, lists, threads)

    def attributes(self) -> list[Attribute]:
        data, found = self._data, []
        for rows_of, stores in (("nodes", data.node_stores), ("edges", data.edge_stores)):
            for number, store in enumerate(stores):
                for key, value in store.items():
                    is_own = store.is_node_attr if rows_of == "nodes" else store.is_edge_attr
                    if key != "edge_index" and is_own(key):
                        dimension = data.__cat_dim__(key, value, store)
                        dimension = dimension if isinstance(dimension, int) else 0
                        found.append(Attribute.of(rows_of, number, key, value, dimension))
        return found

    def blank(self) -> Any:
        """A batch that has all but the attributes of its nodes and edges."""
        return copy.copy(self._data)


class MappedGraph:
    """A graphmill data set, which has `x` and `y` and no other attribute."""

    def __init__(self, dataset: Dataset) -> None:
        dataset._need_whole("NeighborLoader")
        self._dataset, self.is_typed = dataset, dataset._is_typed
        self.node_types, self.relations = dataset.node_types, dataset.relations
        self.counts = [dataset.num_nodes(name) for name in self.node_types]
        self.default_type = None if self.is_typed else self.node_types[0]

    def node_times(self, time_attr: str | None, node_type: int) -> Any:
        return None

    def native(self, weight_attr: str | None, time_attr: str | None, threads: int) -> _native.Graph:
        if weight_attr is not None or time_attr is not None:
            raise ValueError(
                "weight_attr and time_attr need a Data or HeteroData; a data set has neither"
            )
        return _native.Graph.of_dataset(self._dataset._native)

    def attributes(self) -> list[Attribute]:
        dataset, found = self._dataset, []
        for number, name in enumerate(self.node_types):
            if (table := dataset._native.features(number)) is not None:
                raw, stored, width = table
                found.append(
                    Attribute(
                        "nodes",
                        number,
                        "x",
                        raw=raw,
                        dtype=TENSOR_TYPES[stored],
                        row_shape=(width,),
                        is_stored=True,
                    )
                )
            if name == dataset.labelled_type:
                labels = dataset.labels()
                found.append(Attribute.of("nodes", number, "y", labels, 0))
                are_classes = dataset.task == "classification"
                found[-1].converted_to = torch.int64 if are_classes else torch.float32
        return found

    def blank(self) -> Any:
        batch = HeteroData() if self.is_typed else Data()
        for name in self.node_types:
            (batch[name] if self.is_typed else batch).num_nodes = 0
        for relation in self.relations:
            (batch[relation] if self.is_typed else batch).edge_index = torch.empty(
                2, 0, dtype=torch.int64
            )
        return batch


def graph_of(data: Any) -> PygGraph | MappedGraph:
    return MappedGraph(data) if isinstance(data, Dataset) else PygGraph(data)
