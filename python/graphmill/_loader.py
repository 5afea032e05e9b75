"""`Loader`: the engine's own blocks, for a model that the user writes."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from graphmill import _job, _native
from graphmill._arrays import (
    STORED_TYPES,
    Bytes,
    as_bytes,
    as_tensor,
    node_list,
    table_array,
    whole_number,
)
from graphmill._dataset import Dataset, as_dataset, is_in_parts
from graphmill._epochs import (
    EpochKeys,
    EpochLoader,
    Schedule,
    fanouts_by_hop,
    storage_settings,
    thread_count,
)

# By these the ranks tell whether they have begun an epoch of the same loader.
_numbers_on_parts = itertools.count(1)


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
            On parts, all ranks of `mpiexec` make the loader and begin each epoch together.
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
        distributed: Share each batch among the ranks of torch.distributed, torchrun, mpiexec or
            srun. By default, that is done on parts alone.
        threads: By default this process's share of the cores, up to 16.
        features_on: "cpu" reads rows from memory, "disk" from their files through a cache, and
            "auto" from memory if they fit there and no cache is asked for.
        cpu_cache_size: Like "512MiB"; a number is GiB. By default, a quarter of the free memory.
        cache_policy: "lookahead" (the default), "sieve", "s3-fifo", "lru" or "clock". On parts
            there is no "lookahead", and the default is "s3-fifo".
        remote_cache_size: On parts, room for the other ranks' rows that are most often sampled.
        timeout: On parts, the seconds within which a dead or stalled rank ends the job. It holds
            for the whole job from here on, and is 300 until it is given.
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
        distributed: bool | None = None,
        threads: int | None = None,
        features_on: str = "auto",
        cpu_cache_size: float | str | None = None,
        cache_policy: str | None = None,
        remote_cache_size: float | str | None = None,
        timeout: float | None = None,
    ) -> None:
        if sampler not in ("neighbor", "labor"):
            raise ValueError(f"sampler must be 'neighbor' or 'labor', not {sampler!r}")
        labor = (
            bool(layer_dependency),
            whole_number(batch_dependency, "batch_dependency", 1, 2**32 - 1),
        )
        if sampler != "labor" and labor != (False, 1):
            raise ValueError("layer_dependency and batch_dependency need sampler='labor'")
        is_on_parts = is_in_parts(data)
        if not is_on_parts and (remote_cache_size, timeout) != (None, None):
            raise ValueError("remote_cache_size and timeout are for a graph in parts")
        if is_on_parts and distributed is not None and not distributed:
            raise ValueError("distributed cannot be False on parts, which all ranks read together")
        place, distributed = _job.join(timeout) if is_on_parts else None, distributed or is_on_parts
        self._keys, self._threads = EpochKeys(seed, distributed), thread_count(threads, place)
        self._schedule = schedule = Schedule.of(batch_size, shuffle, drop_last, distributed, place)
        self._device = None
        if device is not None:
            import torch

            self._device = torch.device(device)

        self._dataset = dataset = as_dataset(data)
        self._type = dataset._type_number(node_type)
        self._has_labels = dataset.labelled_type == dataset.node_types[self._type]
        tables = map(dataset._native.features, range(len(dataset.node_types) if features else 0))
        self._tables = {number: table for number, table in enumerate(tables) if table is not None}
        if remote_cache_size is not None and not self._tables:
            raise ValueError("remote_cache_size has no effect: the loader reads no features")
        seeds = _seed_nodes(dataset, node_type, nodes)
        fanouts = fanouts_by_hop(num_neighbors, dataset.relations)
        meeting = None
        if is_on_parts:
            facts = _facts(
                num_neighbors=fanouts if dataset._is_typed else [n for hop in fanouts for n in hop],
                nodes=f"{len(seeds)} with the digest {_digest(seeds)}",
                node_type=dataset.node_types[self._type],
                batch_size=schedule.batch_size,
                shuffle=schedule.shuffle,
                drop_last=schedule.drop_last,
                sampler=sampler,
                layer_dependency=labor[0],
                batch_dependency=labor[1],
                features=bool(features),
                seed=seed or 0,
                remote_cache_size=remote_cache_size,
                timeout=timeout and float(timeout),
            )
            meeting = facts, self._threads
        self._native = _native.Loader(
            _native.Graph.of_dataset(dataset._native),
            (self._type, seeds, None),
            fanouts,
            {"labor": labor if sampler == "labor" else None},
            schedule,
            storage_settings(
                features_on=features_on,
                cpu_cache_size=cpu_cache_size,
                cache_policy=cache_policy,
                remote_cache_size=remote_cache_size,
            ),
            meeting,
        )
        self._number = next(_numbers_on_parts) if is_on_parts else None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._number:
            raise TypeError("a loader on parts cannot be pickled or copied; make another")
        return super().__reduce__()

    @property
    def rank(self) -> int:
        """This process among those that share the batches, from 0."""
        return self._schedule.rank

    @property
    def world_size(self) -> int:
        """The number of processes that share the batches."""
        return self._schedule.ranks

    @property
    def remote_hit_rate(self) -> float | None:
        """With `remote_cache_size`, the share of the latest pass's remote rows that were kept."""
        return self._native.remote_hit_rate()

    def __iter__(self) -> Iterator[Batch]:
        columns = [
            ("features", number, raw, width * np.dtype(STORED_TYPES[stored]).itemsize)
            for number, (raw, stored, width) in self._tables.items()
        ]
        if self._has_labels:
            labels = self._dataset.labels()
            columns.append(("seeds", 0, as_bytes(labels), labels[:1].nbytes))
        key = self._keys.next()
        facts = _facts(loader=f"number {self._number}", epoch=key[1]) if self._number else None
        batches = map(self._batch, self._native.epoch(key, 0, columns, self._threads, facts))
        if self._device is None:
            return batches
        from graphmill._transfer import one_ahead

        return one_ahead(batches, _mapped, self._device)

    def _features(self, raw: Bytes, stored: str, width: int) -> Any:
        if stored == "bf16" and self._device is not None:
            import torch

            return as_tensor(raw, torch.bfloat16, (len(raw) // (2 * width), width))
        return table_array((raw, stored, width))

    def _batch(self, raw: _native.Batch) -> Batch:
        dataset = self._dataset
        types, is_typed = dataset.node_types, dataset._is_typed

        def keyed(keys: Sequence[Any], values: Sequence[Any]) -> Any:
            return dict(zip(keys, values, strict=True)) if is_typed else next(iter(values), None)

        blocks = [
            Block(
                keyed(types, [nodes.view(np.int64) for nodes in sample["nodes"]]),
                keyed(types, [counts[0] for counts in sample["nodes_per_hop"]]),
                keyed(
                    dataset.relations,
                    [it.view(np.int64).reshape(2, -1) for it in sample["edge_index"]],
                ),
            )
            for sample in raw["samples"]
        ]
        columns = zip(raw["columns"], self._tables.values(), strict=False)
        x = keyed(
            [types[it] for it in self._tables],
            [self._features(rows, *table[1:]) for rows, table in columns],
        )
        last = raw["samples"][-1]
        seeds = last["nodes"][self._type].view(np.int64)[: last["nodes_per_hop"][self._type][0]]
        y = None
        if self._has_labels:
            stored = dataset.labels()
            y = raw["columns"][-1].view(stored.dtype).reshape(len(seeds), *stored.shape[1:])
            y = y.astype(np.int64 if stored.dtype == np.int32 else np.float32)
        return Batch(blocks, x, y, seeds, raw["loss_weight"])


def _facts(**values: object) -> list[tuple[str, str]]:
    return [(name, str(value)) for name, value in values.items()]


def _digest(nodes: Any) -> str:
    return hashlib.blake2b(np.ascontiguousarray(nodes).data, digest_size=6).hexdigest()


def _seed_nodes(dataset: Dataset, node_type: str | None, nodes: Any) -> Any:
    if nodes is None:
        return np.arange(dataset.num_nodes(node_type))
    if not isinstance(nodes, str):
        return node_list(nodes, dataset.num_nodes(node_type), "nodes")[0]
    if node_type not in (None, dataset.labelled_type):
        raise ValueError(
            f"the split {nodes!r} is of {dataset.labelled_type!r} nodes, not of {node_type!r}"
        )
    return dataset.split(nodes)
