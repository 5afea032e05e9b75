"""A drop-in for PyG's `NeighborLoader` that needs neither pyg-lib nor torch-sparse."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, cast

import graphmill._import_pyg  # noqa: F401
import numpy as np
import torch
import torch_geometric.loader
from graphmill import _native
from graphmill._arrays import Bytes, integers, node_list
from graphmill._dataset import Dataset
from graphmill._epochs import (
    EpochKeys,
    EpochLoader,
    Schedule,
    fanouts_by_hop,
    storage_settings,
    thread_count,
)
from graphmill._moving_tensors import Reader
from graphmill._pyg_graph import Attribute, graph_of
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

__all__ = ["NeighborLoader"]

# They tune worker processes, of which there are none.
_WITHOUT_EFFECT = {
    "in_order",
    "multiprocessing_context",
    "num_workers",
    "persistent_workers",
    "pin_memory_device",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
}
_UNSUPPORTED = {
    "batch_sampler",
    "collate_fn",
    "custom_cls",
    "neighbor_sampler",
    "sampler",
    "transform_sampler_output",
}


def _indices(raw: Bytes) -> torch.Tensor:
    return torch.from_numpy(raw.view(np.int64))


def _choice(name: str, value: Any, choices: Sequence[str]) -> str:
    value = getattr(value, "value", value)  # PyG has enums for some.
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
    return str(value)


class NeighborLoader(EpochLoader, torch_geometric.loader.NeighborLoader):
    """PyG's `NeighborLoader`, with its arguments, its sampling and the fields of its batches.

    Batches are made ahead of their use on native threads, so `num_workers` and its kin are accepted
    and change nothing. `docs/migrating.md` lists the few differences. Beyond PyG's arguments:

    Args:
        data: May also be a `graphmill.Dataset`; `input_nodes` may then name a split.
        seed: Fixes every epoch. By default each `iter()` draws from `generator` or from torch's
            own; with `distributed` the default is 0.
        distributed: Share each batch among the ranks of torch.distributed or torchrun, with
            `batch_size` per rank. A share can be empty. Batches then carry `loss_weight`: multiply
            the *sum* of the seed nodes' losses by it.
        threads: By default this process's share of the cores, up to 16.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: None = None,
        directed: bool = True,
        *,
        batch_size: int = 1,
        shuffle: bool | None = False,
        drop_last: bool = False,
        pin_memory: bool = False,
        generator: torch.Generator | None = None,
        input_id: Any = None,
        seed: int | None = None,
        distributed: bool = False,
        threads: int | None = None,
        features_on: str = "auto",
        cpu_cache_size: float | str | None = None,
        cache_policy: str | None = None,
        **others: Any,
    ) -> None:
        others |= {
            "transform_sampler_output": transform_sampler_output,
            "neighbor_sampler": neighbor_sampler,
        }
        for name, value in others.items():
            if name not in _WITHOUT_EFFECT and (value is not None or name not in _UNSUPPORTED):
                hint = (
                    "; to split nodes among ranks, give distributed=True"
                    if name == "sampler"
                    else ""
                )
                raise TypeError(
                    f"graphmill's NeighborLoader does not support the argument {name!r}{hint}"
                )
        kind = _choice(
            "subgraph_type",
            subgraph_type if directed else "induced",
            ["directional", "bidirectional", "induced"],
        )
        latest = _choice("temporal_strategy", temporal_strategy, ["uniform", "last"]) == "last"
        if input_time is not None and time_attr is None:
            raise ValueError("input_time needs time_attr")

        self.data, self.transform = data, transform
        self._graph = graph = graph_of(data)
        schedule = Schedule.of(batch_size, shuffle, drop_last, distributed)
        self._keys, self._threads = EpochKeys(seed, distributed, generator), thread_count(threads)
        self._kind, self._is_disjoint = kind, bool(disjoint) or time_attr is not None
        self._is_distributed = distributed
        self._pins = pin_memory and (
            torch.cuda.is_available() or (hasattr(torch, "xpu") and torch.xpu.is_available())
        )
        fanouts = fanouts_by_hop(num_neighbors, graph.relations)

        self._type, nodes, is_mask = self._input_nodes(input_nodes)
        self._input_id = torch.from_numpy(nodes) if is_mask else torch.arange(len(nodes))
        if input_id is not None:
            self._input_id = torch.tensor(integers(input_id, "input_id"))
            if self._input_id.shape != nodes.shape:
                raise ValueError("input_id must have an entry for each of input_nodes")
        self._input_time = None if input_time is None else torch.as_tensor(input_time, device="cpu")
        times = graph.node_times(time_attr, self._type)
        if input_time is not None:
            times = integers(input_time, "input_time").reshape(-1)
        elif times is not None:
            # Clipped, because a seed node that is out of range gets its own message below.
            times = np.take(times, nodes, mode="clip")

        sampling = {
            "replace": bool(replace),
            "disjoint": self._is_disjoint,
            "latest": latest,
            "induced": kind == "induced",
        }
        storage = storage_settings(
            features_on=features_on, cpu_cache_size=cpu_cache_size, cache_policy=cache_policy
        )
        is_for_disk = features_on == "disk" or (cpu_cache_size, cache_policy) != (None, None)
        if is_for_disk and not isinstance(data, Dataset):
            raise ValueError("features on disk need a graphmill.Dataset; see Dataset.from_pyg")
        topology = graph.native(weight_attr, time_attr, self._threads)
        self._native = _native.Loader(
            topology, (self._type, nodes, times), fanouts, sampling, schedule, storage
        )
        # What helpers such as `BasicGNN.inference` read of a loader. PyG's own set-up is skipped.
        torch.utils.data.DataLoader.__init__(
            self, cast(Any, range(len(nodes))), batch_size, drop_last=drop_last
        )
        self.node_sampler = SimpleNamespace(num_neighbors=num_neighbors)

    def _input_nodes(self, value: Any) -> tuple[int, Any, bool]:
        """The number of the seed type, the nodes, and whether they came as a mask."""
        graph, node_type = self._graph, self._graph.default_type
        if isinstance(value, str):
            is_split = isinstance(self.data, Dataset) and value not in graph.node_types
            node_type, value = (
                (self.data.labelled_type, self.data.split(value)) if is_split else (value, None)
            )
        elif isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str):
            node_type, value = value
        if node_type not in graph.node_types:
            raise ValueError(
                f"input_nodes must name one of {graph.node_types}, as in (type, nodes)"
            )
        number = graph.node_types.index(node_type)
        if value is None:
            return number, np.arange(graph.counts[number]), False
        return number, *node_list(value, graph.counts[number], "input_nodes")

    def __call__(self, index: Any) -> Any:
        raise TypeError(
            "graphmill's NeighborLoader cannot be called; make one with those input_nodes"
        )

    def enable_cpu_affinity(self, loader_cores: object = None) -> AbstractContextManager[None]:
        """Does nothing, since there are no worker processes to pin."""
        return nullcontext()

    def __iter__(self) -> Iterator[Any]:
        return _Batches(self)

    def _start(
        self, key: tuple[int, int], first: int
    ) -> tuple[_native.Epoch, list[Attribute], list[Attribute]]:
        """An epoch from step `first` on, the attributes that it gathers, and the others."""
        graph, old = graph_of(self.data), self._graph
        if (graph.counts, graph.relations) != (old.counts, old.relations):
            raise ValueError("data now has other nodes or relations than it had; make a new loader")
        self._graph = graph
        native: list[Attribute] = []
        others: list[Attribute] = []
        for it in graph.attributes():
            # A bidirectional subgraph's edges are only known once PyG has mirrored them.
            is_ready = it.rows_of == "nodes" or self._kind != "bidirectional"
            (native if it.raw is not None and is_ready else others).append(it)
        return (
            self._native.epoch(key, first, [it.column() for it in native], self._threads),
            native,
            others,
        )

    def _edges(
        self, sample: _native.Sample, nodes: list[torch.Tensor]
    ) -> tuple[list[torch.Tensor], list[Any]]:
        """Each relation's `edge_index` and edge ids."""
        pairs = [_indices(raw).view(2, -1) for raw in sample["edge_index"]]
        ids = [_indices(raw) for raw in sample["edge_ids"]]
        if self._kind != "bidirectional":
            return pairs, ids
        if not self._graph.is_typed:
            out = SamplerOutput(nodes[0], pairs[0][0], pairs[0][1], ids[0]).to_bidirectional()
            return [torch.stack([out.row, out.col])], [out.edge]
        relations = self._graph.relations
        lists = ([it[0] for it in pairs], [it[1] for it in pairs], ids)
        out = HeteroSamplerOutput(
            {}, *(dict(zip(relations, it, strict=True)) for it in lists)
        ).to_bidirectional()
        return [torch.stack([out.row[it], out.col[it]]) for it in relations], [
            out.edge[it] for it in relations
        ]

    def _batch(self, raw: _native.Batch, native: list[Attribute], others: list[Attribute]) -> Any:
        [sample], batch = raw["samples"], self._graph.blank()
        nodes = [_indices(it) for it in sample["nodes"]]
        pairs, edge_ids = self._edges(sample, nodes)
        stores = {"nodes": batch.node_stores, "edges": batch.edge_stores}
        ids = {"nodes": nodes, "edges": edge_ids}
        for it, column in zip(native, raw["columns"], strict=True):
            stores[it.rows_of][it.number][it.key] = it.of_gathered(
                column, len(ids[it.rows_of][it.number])
            )
        for it in others:
            index = ids[it.rows_of][it.number]
            stores[it.rows_of][it.number][it.key] = None if index is None else it.select(index)

        has_hops = self._kind == "directional"
        for number, store in enumerate(stores["nodes"]):
            if "num_nodes" in store:
                store.num_nodes = len(nodes[number])
            if "n_id" not in store:
                store.n_id = nodes[number]
            store.batch = (
                _indices(sample["owners"][number])
                if self._is_disjoint
                else store.get("batch")
                if self._graph.is_typed
                else None
            )
            store.num_sampled_nodes = sample["nodes_per_hop"][number] if has_hops else None
        for number, store in enumerate(stores["edges"]):
            if "edge_index" in store:
                store.edge_index = pairs[number].to(store.edge_index.device, store.edge_index.dtype)
            if "e_id" not in store:
                store.e_id = edge_ids[number]
            store.num_sampled_edges = sample["edges_per_hop"][number] if has_hops else None

        places, seeds = _indices(raw["places"]), stores["nodes"][self._type]
        seeds.input_id = self._input_id[places]
        seeds.seed_time = None if self._input_time is None else self._input_time[places]
        seeds.batch_size = len(places)
        if self._is_distributed:
            batch.loss_weight = raw["loss_weight"]
        batch = self.transform(batch) if self.transform else batch
        return batch.pin_memory() if self._pins and hasattr(batch, "pin_memory") else batch


class _Batches(Iterator[Any]):
    """One epoch. Its threads stop when it is dropped."""

    def __init__(self, loader: NeighborLoader) -> None:
        self._loader, self._key, self._taken = loader, loader._keys.next(), 0
        self._reader = Reader()
        self._start()

    def _start(self) -> None:
        self._reader.work, self._native, self._others = self._loader._start(self._key, self._taken)
        tensors = [it.value for it in self._native if torch.is_tensor(it.value)]
        self._reader.addresses = {it.untyped_storage().data_ptr() for it in tensors}

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        with self._reader.lock:
            if self._reader.work is None:
                self._start()
            raw = next(self._reader.work)
            self._taken += 1
        return self._loader._batch(raw, self._native, self._others)
