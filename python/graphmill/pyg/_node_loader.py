"""`NeighborLoader`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch_geometric.loader
from graphmill import _native
from graphmill._arrays import as_targets, node_list
from graphmill._examples import Nodes, timed_examples
from graphmill.pyg._loading import Loading, Options, checked_input_id
from graphmill.pyg._mapped_graph import MappedGraph
from graphmill.pyg._sampler import NeighborSampler
from graphmill.pyg._sampling import Sampling
from torch_geometric.loader.utils import infer_filter_per_worker
from torch_geometric.sampler import NodeSamplerInput


class NeighborLoader(Loading, torch_geometric.loader.NeighborLoader):
    """PyG's `NeighborLoader`, with its arguments, its sampling and the fields of its batches.

    Batches are made ahead of their use on native threads, so `num_workers` and its kin are accepted
    and change nothing. `docs/migrating.md` lists the few differences. Beyond PyG's arguments:

    Args:
        data: May also be a `graphmill.Dataset`, whole or in parts. `input_nodes` may then name a
            split. If its examples are nodes at given times, `y` has a row for each seed node alone.
        seed: Fixes every epoch. By default each `iter()` draws from `generator` or from torch's
            own; with `distributed` the default is 0.
        distributed: Share each batch among the ranks of torch.distributed or torchrun, with
            `batch_size` per rank; on parts that is always done. A share can be empty. Batches then
            carry `loss_weight`: multiply the *sum* of the seed nodes' losses by it.
        threads: By default this process's share of the cores, up to 16.
        features_on: As for `graphmill.Loader`, like `cpu_cache_size`, `cache_policy` and
            `remote_cache_size`.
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
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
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
        remote_cache_size: float | str | None = None,
        **others: Any,
    ) -> None:
        if input_time is not None and time_attr is None:
            raise ValueError("input_time needs time_attr")
        if neighbor_sampler is None:
            neighbor_sampler = NeighborSampler(
                data,
                num_neighbors,
                subgraph_type,
                replace,
                disjoint,
                temporal_strategy,
                time_attr,
                weight_attr,
                directed=directed,
                threads=threads,
            )
        self.data = data
        self.num_neighbors = num_neighbors
        self.time_attr = time_attr
        self.transform = transform
        self.transform_sampler_output = transform_sampler_output
        self.filter_per_worker = (
            infer_filter_per_worker(data) if filter_per_worker is None else filter_per_worker
        )
        self.input_id = input_id
        self.node_sampler = neighbor_sampler
        self.input_nodes = input_nodes
        self.input_time = input_time
        # Of timed examples, which a batch finds by their `input_id`.
        self._has_example_labels = False
        self.input_data = self._inputs()
        options = Options(
            batch_size,
            shuffle,
            drop_last,
            pin_memory,
            generator,
            seed,
            distributed,
            threads,
            features_on,
            cpu_cache_size,
            cache_policy,
            remote_cache_size,
            others,
        )
        plain_collate_fn = torch_geometric.loader.NodeLoader.collate_fn
        self._set_up(len(self.input_data.node), options, plain_collate_fn)

    def _sampler(self) -> Any:
        return self.node_sampler

    def _inputs(self) -> NodeSamplerInput:
        graph = self._graph()
        node_type = None
        given = self.input_nodes
        is_other_name = isinstance(given, str) and given not in graph.node_types
        if is_other_name and isinstance(graph, MappedGraph):
            if examples := self._timed_examples(graph, given):
                return examples
            given = graph.dataset.labelled_type, graph.dataset.split(given)
        if isinstance(given, str):
            node_type, given = given, None
        elif isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[0], str):
            node_type, given = given
        count = graph.counts[graph.type_number(node_type, "input_nodes")]
        nodes, is_mask = (
            (np.arange(count), False) if given is None else node_list(given, count, "input_nodes")
        )
        input_id = checked_input_id(self.input_id, len(nodes))
        times = self.input_time
        return NodeSamplerInput(
            input_id=torch.tensor(nodes) if is_mask and input_id is None else input_id,
            node=torch.tensor(nodes),
            time=None if times is None else graph.time_tensor(times, "input_time"),
            input_type=node_type if graph.is_typed else None,
        )

    def _timed_examples(self, graph: MappedGraph, split: str) -> NodeSamplerInput | None:
        examples = timed_examples(graph.dataset, split)
        if examples is None:
            return None
        if self.time_attr is None or self.input_time is not None or self.input_id is not None:
            raise ValueError(
                f"the examples of {split!r} have times and ids of their own; give "
                "time_attr='time', and neither input_time nor input_id"
            )
        self._has_example_labels = True
        return NodeSamplerInput(
            input_id=torch.from_numpy(examples.numbers),
            node=torch.from_numpy(examples.nodes),
            time=graph.shown(examples.times),
            input_type=graph.dataset.labelled_type if graph.is_typed else None,
        )

    def _examples(self, sampling: Sampling) -> Nodes:
        return sampling.nodes(self.input_data)

    def _output(self, sampling: Sampling, raw: _native.Batch, inputs: Any) -> Any:
        return sampling.output_of_nodes(raw, inputs)

    def filter_fn(self, out: Any) -> Any:
        """A sampler's output as a batch."""
        out = self._transformed(out)
        batch = self._batch_of(out)
        graph = self._graph()
        seeds = batch[self.input_data.input_type] if graph.is_typed else batch
        input_id, seed_time = out.metadata[:2]
        seeds.input_id = input_id
        seeds.seed_time = seed_time
        seeds.batch_size = len(input_id)
        if self._has_example_labels and isinstance(graph, MappedGraph):
            seeds.y = torch.from_numpy(as_targets(graph.dataset.labels()[input_id.tolist()]))
        return batch if self.transform is None else self.transform(batch)
