"""What both loaders do: they are torch's `DataLoader`, and make their batches on native threads."""

from __future__ import annotations

import itertools
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from graphmill import _job, _native
from graphmill._arrays import Bytes, integers
from graphmill._epochs import EpochKeys, Schedule, Settings, storage_settings, thread_count
from graphmill._examples import Nodes, Pairs
from graphmill._meetings import Meetings
from graphmill.pyg._attributes import Attribute, Gatherer, Slot
from graphmill.pyg._batches import FromEpoch, Gathered, batch_of, listed
from graphmill.pyg._graph import Graph
from graphmill.pyg._mapped_graph import MappedGraph
from graphmill.pyg._sampler import NeighborSampler
from graphmill.pyg._sampling import Sampling, indices
from graphmill.pyg._snapshot import Snapshot
from graphmill.pyg._stores import graph_of
from torch.utils.data import DataLoader, DistributedSampler

# They tune worker processes, which only a sampler that is not graphmill's runs in.
WORKER_ARGUMENTS = (
    "in_order",
    "multiprocessing_context",
    "num_workers",
    "persistent_workers",
    "pin_memory_device",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)
# A sampler of the user's is asked for this many batches at a time, since it may never end.
BATCHES_AT_ONCE = 256


@dataclass
class Options:
    """The keywords of both loaders beyond those of their sampling and their inputs."""

    batch_size: int
    shuffle: bool | None
    drop_last: bool
    pin_memory: bool
    generator: torch.Generator | None
    seed: int | None
    distributed: bool
    threads: int | None
    features_on: str
    cpu_cache_size: float | str | None
    cache_policy: str | None
    remote_cache_size: float | str | None
    others: dict[str, Any]


class _Prepared(NamedTuple):
    sampling: Sampling
    inputs: Snapshot
    native: _native.Loader


class _Shares(DistributedSampler[Any]):
    """Says that a loader divides its batches itself. Lightning would replace any other sampler."""

    def __init__(self, places: Any, schedule: Schedule, keys: EpochKeys) -> None:
        super().__init__(places, schedule.ranks, schedule.rank, schedule.shuffle)
        self._keys = keys

    def set_epoch(self, epoch: int) -> None:
        self._keys.set_epoch(epoch)


class Loading(DataLoader[Any]):
    """Comes before PyG's class among the bases of a loader.

    Lightning makes a loader again from its public attributes, so each argument is kept as one.
    """

    data: Any
    dataset: Any
    input_data: Any
    transform: Any
    transform_sampler_output: Any
    custom_cls: Any

    @abstractmethod
    def _sampler(self) -> Any:
        """PyG has it under a name for each loader."""

    @abstractmethod
    def _examples(self, sampling: Sampling) -> Nodes | Pairs:
        """All of `input_data`."""

    @abstractmethod
    def _output(self, sampling: Sampling, raw: _native.Batch, inputs: Any) -> Any:
        """What the sampler would have returned for `inputs`."""

    @abstractmethod
    def filter_fn(self, out: Any) -> Any:
        """A sampler's output as a batch."""

    def _set_up(self, count: int, options: Options, plain_collate_fn: Any) -> None:
        """Once `data`, `input_data` and the sampler are set. There are `count` inputs."""
        others = self._checked(options.others)
        self.custom_cls = others.pop("custom_cls", None)
        orders = {name: others.pop(name, None) for name in ("sampler", "batch_sampler")}
        if isinstance(getattr(orders["batch_sampler"], "sampler", None), _Shares):
            # To predict, Lightning wraps the loader's own order in a `batch_sampler`.
            options.batch_size = orders.pop("batch_sampler").batch_size
        self._has_own_order = all(order is None for order in orders.values())
        collates_plainly = getattr(self.collate_fn, "__func__", None) is plain_collate_fn
        self._is_native = collates_plainly and _is_ours(self._sampler())
        self._keep(options)
        self._place_among_ranks(options, others.get("timeout"))
        self._gatherer = Gatherer(self._thread_count)
        self._prepared: _Prepared | None = None

        places: Any = range(count)
        shuffle = options.shuffle
        if self._is_shared:
            orders["sampler"] = _Shares(places, self._schedule, self._keys)
            shuffle = False
        DataLoader.__init__(
            self,
            places,
            batch_size=options.batch_size,
            shuffle=bool(shuffle and count),
            drop_last=options.drop_last,
            pin_memory=options.pin_memory,
            generator=options.generator,
            collate_fn=self.collate_fn,
            **orders,
            **(others if others.get("num_workers") else {}),
        )
        if self._is_native:
            self._prepare()  # Now, so that what is wrong is said now.

    def _checked(self, others: dict[str, Any]) -> dict[str, Any]:
        """Without what Lightning hands back of the loader that it makes again."""
        others = {name: it for name, it in others.items() if name != "dataset"}
        collate_fn = others.pop("collate_fn", None)
        if collate_fn is not None and not isinstance(getattr(collate_fn, "__self__", 0), Loading):
            raise TypeError("collate_fn has no effect on this loader; give a transform")
        for name in others:
            if name not in (*WORKER_ARGUMENTS, "custom_cls", "sampler", "batch_sampler"):
                raise TypeError(f"{type(self).__name__} has no argument {name!r}")
        return others

    def _keep(self, options: Options) -> None:
        # So that Lightning's loader sorts no edges again.
        self.neighbor_sampler = self._sampler()
        self.seed = options.seed
        self.distributed = options.distributed
        self.threads = options.threads
        self.features_on = options.features_on
        self.cpu_cache_size = options.cpu_cache_size
        self.cache_policy = options.cache_policy
        self.remote_cache_size = options.remote_cache_size
        graph = self._graph()
        caches = (self.cpu_cache_size, self.cache_policy)
        is_for_disk = self.features_on == "disk" or caches != (None, None)
        if is_for_disk and not isinstance(graph, MappedGraph):
            raise ValueError("features on disk need a graphmill.Dataset; see Dataset.from_pyg")
        if self.remote_cache_size is not None and not graph.is_part:
            raise ValueError("remote_cache_size is for a graph in parts")
        needs_native = is_for_disk or graph.is_part or self.distributed or self.seed is not None
        if needs_native and not self._is_native:
            raise ValueError(
                "seed, distributed, parts and features on disk need graphmill's own sampler and "
                "collate_fn"
            )

    def _place_among_ranks(self, options: Options, timeout: float | None) -> None:
        is_part = self._graph().is_part
        self._is_shared = options.distributed or is_part
        if self._is_shared and not self._has_own_order:
            raise ValueError(
                "with distributed=True, and on parts, the loader divides each batch among the "
                "ranks itself, and takes no sampler or batch_sampler"
            )
        place = _job.join(timeout or None) if is_part else None
        self._meetings = Meetings() if is_part else None
        self._keys = EpochKeys(options.seed, self._is_shared, options.generator)
        self._thread_count = thread_count(options.threads, place)
        self._schedule = Schedule.of(
            options.batch_size, options.shuffle, options.drop_last, self._is_shared, place
        )

    def __getstate__(self) -> dict[str, Any]:
        if self._meetings:
            raise TypeError("a loader on parts cannot be pickled or copied; make another")
        return vars(self) | {"_prepared": None, "_seen": None}

    def _graph(self) -> Graph:
        """That of `data`, which the user may replace."""
        seen = vars(self).get("_seen")
        if seen is None or seen[0] is not self.data:
            seen = vars(self)["_seen"] = self.data, graph_of(self.data)
        return seen[1]

    def _prepare(self) -> _Prepared:
        """The native loader, which is made anew if the sampler or the inputs have changed."""
        sampling = self._sampler()._sampling()
        inputs = Snapshot(self.input_data, getattr(self, "neg_sampling", None))
        known = self._prepared
        if known is not None and known.sampling == sampling and known.inputs == inputs:
            return known
        examples = self._examples(sampling)
        storage = storage_settings(
            features_on=self.features_on,
            cpu_cache_size=self.cpu_cache_size,
            cache_policy=self.cache_policy,
            remote_cache_size=self.remote_cache_size,
        )
        options = sampling.native_options()
        settings = Settings(sampling.fanouts, options, self._schedule, self._thread_count, storage)
        facts = None
        if self._meetings:
            facts = self._meetings.of_loader(examples, settings, seed=self.seed or 0)
        native = _native.Loader(self._sampler()._topology, examples, settings, facts)
        if self._meetings:
            self._meetings.have_met()
        prepared = _Prepared(sampling, inputs, native)
        # Past `__setattr__`, which Lightning records in order to repeat it on its own loader.
        vars(self)["_prepared"] = prepared
        return prepared

    def __len__(self) -> int:
        if self._is_native and self._has_own_order:
            return len(self._prepare().native)
        return super().__len__()

    @property
    def rank(self) -> int:
        """This process among those that share the batches, from 0."""
        return self._schedule.rank

    @property
    def world_size(self) -> int:
        """The number of processes that share the batches."""
        return self._schedule.ranks

    @property
    def hit_rate(self) -> float | None:
        """With features on disk, the share of the latest pass's rows that came from the cache."""
        return self._prepared.native.hit_rate() if self._prepared else None

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch of `seed`, as when resuming. Otherwise each is the next."""
        self._keys.set_epoch(epoch)

    def check_worker_number_rationality(self) -> None:
        if not self._is_native:
            super().check_worker_number_rationality()

    @contextmanager
    def enable_cpu_affinity(self, loader_cores: Any = None) -> Iterator[None]:
        """Pins worker processes. A loop over graphmill's own sampler has none, and needs none."""
        with ExitStack() as stack:
            with suppress(*([ValueError] if self._is_native else [])):
                stack.enter_context(super().enable_cpu_affinity(loader_cores))  # type: ignore[misc]
            yield

    def _transformed(self, out: Any) -> Any:
        if self.transform_sampler_output is None:
            return out
        from_epoch = getattr(out, "from_epoch", None)
        out = self.transform_sampler_output(out)
        out.from_epoch = from_epoch
        return out

    def _batch_of(self, out: Any) -> Any:
        """With all fields but those of the inputs."""
        permutation = self._sampler().edge_permutation
        return batch_of(self._graph(), out, permutation, self._gatherer, self.custom_cls)

    def __iter__(self) -> Any:
        if not self._is_native:
            return super().__iter__()
        sampling, _, native = self._prepare()
        vars(self)["_seen"] = None
        graph = self._graph()
        if (graph.counts, graph.relations) != (sampling.graph.counts, sampling.graph.relations):
            raise ValueError("data now has other nodes or relations than it had; make a new loader")
        return _Epoch(self, sampling, native, graph.attributes())


def checked_input_id(given: Any, count: int) -> torch.Tensor | None:
    if given is None:
        return None
    input_id = torch.tensor(integers(given, "input_id"))
    if input_id.shape != (count,):
        raise ValueError(f"input_id must have an entry for each of the {count} inputs")
    return input_id


def _is_ours(sampler: Any) -> bool:
    """Whether it is graphmill's, and no subclass has changed how it samples."""
    methods = ("sample_from_nodes", "sample_from_edges")
    return all(getattr(type(sampler), it, None) is getattr(NeighborSampler, it) for it in methods)


def _has_accelerator() -> bool:
    return torch.cuda.is_available() or (hasattr(torch, "xpu") and torch.xpu.is_available())


def _in_given_order(
    native: _native.Loader, key: tuple[int, int], columns: Any, batch_sampler: Any
) -> Iterator[_native.Batch]:
    lists = (integers(it, "what a sampler yields").reshape(-1).copy() for it in batch_sampler)
    for number in itertools.count():
        batches = list(itertools.islice(lists, BATCHES_AT_ONCE))
        if not batches:
            return
        [seed] = np.random.SeedSequence([*key, number]).generate_state(1, np.uint64)
        yield from native.epoch((int(seed), 0), columns, batches)


class _Epoch(Iterator[Any]):
    """One pass. Its threads stop when it is dropped."""

    def __init__(
        self,
        loader: Loading,
        sampling: Sampling,
        native: _native.Loader,
        attributes: list[Attribute],
    ) -> None:
        self._loader = loader
        self._sampling = sampling
        self._attributes = attributes
        self._lock = threading.Lock()
        # Code of the user's may write to an output before it becomes a batch.
        filters_plainly = loader.filter_fn.__module__.startswith(f"{__package__}.")
        self._is_exposed = loader.transform_sampler_output is not None or not filters_plainly

        # A bidirectional subgraph's edges are only known once PyG has mirrored them.
        has_final_edges = sampling.subgraph_type != "bidirectional"
        ready = [it for it in attributes if has_final_edges or it.slot.rows_of == "nodes"]
        self._ahead = [it for it in ready if it.column() is not None]
        columns: Any = [it.column() for it in self._ahead]
        key = loader._keys.next()
        if loader._has_own_order:
            facts = loader._meetings.of_epoch(key[1]) if loader._meetings else None
            self._raw: Iterator[_native.Batch] = native.epoch(key, columns, None, facts)
        else:
            self._raw = _in_given_order(native, key, columns, loader.batch_sampler)

    def __len__(self) -> int:
        return len(self._loader)

    def _gathered(self, out: Any, columns: list[Bytes]) -> dict[Slot, Gathered]:
        graph = self._sampling.graph
        ids = {
            "nodes": listed(graph, out.node, graph.node_types),
            "edges": listed(graph, out.edge, graph.relations),
        }
        gathered = {}
        for attribute, column in zip(self._ahead, columns, strict=True):
            own = ids[attribute.slot.rows_of][attribute.slot.number]
            rows = attribute.of_gathered(column, len(own))
            gathered[attribute.slot] = Gathered(own.clone() if self._is_exposed else own, rows)
        return gathered

    def __next__(self) -> Any:
        loader = self._loader
        with self._lock:
            raw = next(self._raw)
        out = loader._output(self._sampling, raw, loader.input_data[indices(raw["places"])])
        out.from_epoch = FromEpoch(
            attributes=self._attributes,
            gathered=self._gathered(out, raw["columns"]),
            loss_weight=raw["loss_weight"] if loader._is_shared else None,
        )
        batch = loader.filter_fn(out)
        pins = loader.pin_memory and hasattr(batch, "pin_memory") and _has_accelerator()
        return batch.pin_memory() if pins else batch
