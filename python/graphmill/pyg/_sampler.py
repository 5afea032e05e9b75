"""graphmill's sampling behind PyG's `BaseSampler`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from graphmill import _native
from graphmill._epochs import EpochKeys, Schedule, Settings, fanouts_by_hop, thread_count
from graphmill._examples import Nodes, Pairs
from graphmill.pyg._graph import Graph
from graphmill.pyg._sampling import Sampling
from graphmill.pyg._snapshot import Snapshot
from graphmill.pyg._stores import graph_of
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    NegativeSampling,
    NodeSamplerInput,
)


def _choice(name: str, value: Any, choices: Sequence[str]) -> str:
    value = getattr(value, "value", value)  # PyG has enums for some.
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
    return str(value)


class _PreparedNegatives(NamedTuple):
    wish: Snapshot
    relation: Any
    native: _native.Negatives


class NeighborSampler(BaseSampler):
    """PyG's `NeighborSampler`, for PyG's own `NodeLoader`, `LinkLoader` and Lightning data modules.

    It samples one batch in each call, with randomness from torch's generator. It keeps the edges,
    weights and times that it was made with. `is_sorted` and `share_memory` change nothing.

    Args:
        data: May also be a `graphmill.Dataset`.
        threads: By default this process's share of the cores, up to 16; in a worker process, 1.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: str = "forward",
        *,
        threads: int | None = None,
    ) -> None:
        _choice("sample_direction", sample_direction, ["forward"])
        self.num_neighbors = num_neighbors
        self.subgraph_type = subgraph_type if directed else "induced"
        self.replace = replace
        self.disjoint = disjoint or time_attr is not None
        self.temporal_strategy = temporal_strategy
        self.keep_orig_edges = False
        self._data = data
        self._time_attr = time_attr
        self._weight_attr = weight_attr
        self._threads = threads
        self._negatives: _PreparedNegatives | None = None
        # Both now, so that what is wrong with them is said now.
        self._sampling()
        _ = self._topology

    def __copy__(self) -> NeighborSampler:
        """A copy shares the sorted edges."""
        copied = object.__new__(type(self))
        copied.__dict__.update(vars(self))
        return copied

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves them out, and they are sorted again when they are needed."""
        state = vars(self) | {"_negatives": None}
        return {key: it for key, it in state.items() if key not in ("_graph", "_topology")}

    @cached_property
    def _graph(self) -> Graph:
        return graph_of(self._data)

    @cached_property
    def _topology(self) -> _native.Graph:
        return self._graph.native(self._weight_attr, self._time_attr, thread_count(self._threads))

    @property
    def num_nodes(self) -> Any:
        return self._graph.by_type(self._graph.counts)

    @property
    def is_temporal(self) -> bool:
        return self._time_attr is not None

    def _sampling(self) -> Sampling:
        """By the attributes as they are now: Lightning's data modules set them on a copy."""
        kinds = ["directional", "bidirectional", "induced"]
        strategy = _choice("temporal_strategy", self.temporal_strategy, ["uniform", "last"])
        return Sampling(
            graph=self._graph,
            fanouts=fanouts_by_hop(self.num_neighbors, self._graph.relations),
            subgraph_type=_choice("subgraph_type", self.subgraph_type, kinds),
            replace=bool(self.replace),
            disjoint=bool(self.disjoint) or self.is_temporal,
            latest=strategy == "last",
            time_attr=self._time_attr,
            keeps_original_edges=self.keep_orig_edges,
        )

    def _prepared(self, wish: NegativeSampling | None, relation: Any) -> _native.Negatives | None:
        """Preparing weights or times takes a pass over all nodes, so the latest result is kept."""
        if wish is None:
            return None
        known = self._negatives
        state = Snapshot(wish)
        if known is None or known.wish != state or known.relation != relation:
            known = _PreparedNegatives(state, relation, self._sampling().negatives(wish, relation))
            self._negatives = known
        return known.native

    def _sample(self, sampling: Sampling, examples: Nodes | Pairs, count: int) -> _native.Batch:
        """One batch of all `count` examples."""
        if self._graph.is_part:
            raise ValueError("on parts, all ranks sample together; iterate over the loader")
        is_in_worker = torch.utils.data.get_worker_info() is not None
        settings = Settings(
            fanouts=sampling.fanouts,
            sampling=sampling.native_options(),
            schedule=Schedule.of(1, False, False, False),
            threads=thread_count(self._threads or (1 if is_in_worker else None)),
            storage={"features_on": "cpu"},
        )
        loader = _native.Loader(self._topology, examples, settings)
        key = EpochKeys(None, False).next()
        return next(loader.epoch(key, [], [np.arange(count)]))

    def sample_from_nodes(self, inputs: NodeSamplerInput, **kwargs: Any) -> Any:
        sampling = self._sampling()
        raw = self._sample(sampling, sampling.nodes(inputs), len(inputs.node))
        return sampling.output_of_nodes(raw, inputs)

    def sample_from_edges(
        self, inputs: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> Any:
        sampling = self._sampling()
        pairs = sampling.pairs(inputs, self._prepared(neg_sampling, inputs.input_type))
        raw = self._sample(sampling, pairs, len(inputs.row))
        return sampling.output_of_pairs(raw, inputs, neg_sampling)
