"""`Loader`: the engine's own blocks, for a model that the user writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from graphmill import _native
from graphmill._arrays import (
    STORED_TYPES,
    Bytes,
    as_bytes,
    as_tensor,
    node_list,
    whole_number,
    widened,
)
from graphmill._dataset import Dataset, as_dataset
from graphmill._epochs import (
    EpochKeys,
    EpochLoader,
    Schedule,
    fanouts_by_hop,
    storage_settings,
    thread_count,
)


@dataclass
class Block:
    """The bipartite graph of one layer. On a typed graph each field is a dict, by node type or,
    for `edge_index`, by relation.

    Attributes:
        n_id: The source nodes. The destination nodes are the first of them.
        num_dst: The number of destination nodes.
        edge_index: [2, edges], as positions in `n_id`, grouped by destination.
    """

    n_id: Any
    num_dst: Any
    edge_index: Any


@dataclass
class Batch:
    """One batch. Its arrays stay valid and unchanged for as long as you hold them.

    Attributes:
        blocks: A block per layer, the input layer's first.
        x: The features of `blocks[0].n_id`; on a typed graph, a dict of the types that have any.
        y: The seed nodes' classes as int64, or their flags as float32; negative is unknown.
        seeds: The seed nodes, which are the destinations of the last block.
        loss_weight: Multiply the *sum* of the seed nodes' losses by it. That gives their mean, and
            under DistributedDataParallel the gradient of the mean over all ranks' nodes.
    """

    blocks: list[Block]
    x: Any
    y: Any
    seeds: Any
    loss_weight: float

    @property
    def batch_size(self) -> int:
        """The number of seed nodes. With `distributed`, it can be 0."""
        return len(self.seeds)


def _mapped(batch: Batch, convert: Callable[[Any], Any]) -> Batch:
    def each(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: convert(array) for key, array in value.items()}
        return None if value is None else convert(value)

    blocks = [Block(each(it.n_id), it.num_dst, each(it.edge_index)) for it in batch.blocks]
    return Batch(blocks, each(batch.x), each(batch.y), each(batch.seeds), batch.loss_weight)


class Loader(EpochLoader):
    """Batches as `graphmill train` samples them, made ahead of their use on native threads.

    Args:
        data: A `Dataset`, a path for `graphmill.open`, or a PyG object, which is copied to disk.
        num_neighbors: A fan-out per layer, from the seed nodes outwards; -1 is every neighbour.
            On a typed graph, it may be a dict with such a list per relation.
        nodes: The seed nodes: "train", "valid" or "test", a list, a mask, or None for all.
        node_type: Their type; by default the labelled one.
        batch_size: Seed nodes per batch, and with `distributed` per rank.
        sampler: "neighbor", or "labor", which takes `layer_dependency` and `batch_dependency`.
        features: Whether to gather `x`.
        device: None gives NumPy arrays. A torch device gives tensors there; they are not copied
            for "cpu", and otherwise move one batch ahead.
        seed: Fixes every epoch. By default each `iter()` draws from torch's generator, or from
            NumPy's if torch is not imported; with `distributed` the default is 0.
        distributed: Share each batch among the ranks of torch.distributed or torchrun.
        threads: By default this process's share of the cores, up to 16.
        features_on: "cpu" reads rows from memory, "disk" from their files through a cache, and
            "auto" from memory if they fit there and no cache is asked for.
        cpu_cache_size: Like "512MiB"; a number is GiB. By default, a quarter of the free memory.
        cache_policy: "lookahead" (the default), "sieve", "s3-fifo", "lru" or "clock".
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Sequence[int] | Mapping[Any, Sequence[int]],
        nodes: Any = None,
        *,
        node_type: str | None = None,
        batch_size: int = 1024,
        shuffle: bool = False,
        drop_last: bool = False,
        sampler: str = "neighbor",
        layer_dependency: bool = False,
        batch_dependency: int = 1,
        features: bool = True,
        device: Any = None,
        seed: int | None = None,
        distributed: bool = False,
        threads: int | None = None,
        features_on: str = "auto",
        cpu_cache_size: float | str | None = None,
        cache_policy: str | None = None,
    ) -> None:
        if sampler not in ("neighbor", "labor"):
            raise ValueError(f"sampler must be 'neighbor' or 'labor', not {sampler!r}")
        labor = (
            bool(layer_dependency),
            whole_number(batch_dependency, "batch_dependency", 1, 2**32 - 1),
        )
        if sampler != "labor" and labor != (False, 1):
            raise ValueError("layer_dependency and batch_dependency need sampler='labor'")
        self._keys, self._threads = EpochKeys(seed, distributed), thread_count(threads)
        schedule = Schedule.of(batch_size, shuffle, drop_last, distributed)
        self._device = None
        if device is not None:
            import torch

            self._device = torch.device(device)

        self._dataset = dataset = as_dataset(data)
        self._type = dataset._type_number(node_type)
        self._has_labels = dataset.labelled_type == dataset.node_types[self._type]
        self._native = _native.Loader(
            _native.Graph.of_dataset(dataset._native),
            (self._type, seed_nodes(dataset, node_type, nodes), None),
            fanouts_by_hop(num_neighbors, dataset.relations),
            {"labor": labor if sampler == "labor" else None},
            schedule,
            storage_settings(
                features_on=features_on, cpu_cache_size=cpu_cache_size, cache_policy=cache_policy
            ),
        )
        tables = map(dataset._native.features, range(len(dataset.node_types) if features else 0))
        self._tables = {number: table for number, table in enumerate(tables) if table is not None}

    def __iter__(self) -> Iterator[Batch]:
        columns = [
            ("features", number, raw, width * np.dtype(STORED_TYPES[stored]).itemsize)
            for number, (raw, stored, width) in self._tables.items()
        ]
        if self._has_labels:
            labels = self._dataset.labels()
            columns.append(("seeds", 0, as_bytes(labels), labels[:1].nbytes))
        batches = map(self._batch, self._native.epoch(self._keys.next(), 0, columns, self._threads))
        if self._device is None:
            return batches
        from graphmill._transfer import one_ahead

        return one_ahead(batches, _mapped, self._device)

    def _features(self, raw: Bytes, stored: str, width: int) -> Any:
        if stored == "bf16" and self._device is not None:
            import torch

            return as_tensor(raw, torch.bfloat16, (len(raw) // (2 * width), width))
        return widened(raw.view(STORED_TYPES[stored]).reshape(-1, width), stored)

    def _batch(self, raw: _native.Batch) -> Batch:
        dataset = self._dataset
        types, is_typed = dataset.node_types, dataset._is_typed

        def keyed(keys: Sequence[Any], values: Sequence[Any]) -> Any:
            return dict(zip(keys, values, strict=True)) if is_typed else next(iter(values), None)

        blocks = [
            Block(
                keyed(types, [nodes.view(np.int64) for nodes in part["nodes"]]),
                keyed(types, [counts[0] for counts in part["nodes_per_hop"]]),
                keyed(
                    dataset.relations,
                    [it.view(np.int64).reshape(2, -1) for it in part["edge_index"]],
                ),
            )
            for part in raw["parts"]
        ]
        columns = zip(raw["columns"], self._tables.values(), strict=False)
        x = keyed(
            [types[it] for it in self._tables],
            [self._features(rows, *table[1:]) for rows, table in columns],
        )
        last = raw["parts"][-1]
        seeds = last["nodes"][self._type].view(np.int64)[: last["nodes_per_hop"][self._type][0]]
        y = None
        if self._has_labels:
            stored = dataset.labels()
            y = raw["columns"][-1].view(stored.dtype).reshape(len(seeds), *stored.shape[1:])
            y = y.astype(np.int64 if stored.ndim == 1 else np.float32)
        return Batch(blocks, x, y, seeds, raw["loss_weight"])


def seed_nodes(dataset: Dataset, node_type: str | None, nodes: Any) -> Any:
    if nodes is None:
        return np.arange(dataset.num_nodes(node_type))
    if not isinstance(nodes, str):
        return node_list(nodes, dataset.num_nodes(node_type), "nodes")[0]
    if node_type not in (None, dataset.labelled_type):
        raise ValueError(
            f"the split {nodes!r} is of {dataset.labelled_type!r} nodes, not of {node_type!r}"
        )
    return dataset.split(nodes)
