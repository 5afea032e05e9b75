"""Between PyG's inputs and outputs of a sampler, and those of the native loader."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from graphmill import _native
from graphmill._arrays import Array, Bytes, integers
from graphmill._examples import Candidates, Nodes, Pairs
from graphmill._times import times_of
from graphmill.pyg._graph import Graph, as_weights
from torch_geometric.sampler import (
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NodeSamplerInput,
    SamplerOutput,
)


def indices(raw: Bytes) -> torch.Tensor:
    return torch.from_numpy(raw.view(np.int64))


@dataclass(frozen=True)
class Sampling:
    """How one graph is sampled."""

    graph: Graph
    fanouts: list[list[int]]
    subgraph_type: str
    replace: bool
    disjoint: bool
    latest: bool
    time_attr: str | None
    keeps_original_edges: bool

    def native_options(self) -> dict[str, bool]:
        return {
            "replace": self.replace,
            "disjoint": self.disjoint,
            "latest": self.latest,
            "induced": self.subgraph_type == "induced",
        }

    def _seed_times(self, times: Any, argument: str) -> Array | None:
        if times is None or self.time_attr is None:
            return None
        return self.graph.stored_times(times, argument)

    def nodes(self, inputs: NodeSamplerInput) -> Nodes:
        node_type = self.graph.type_number(inputs.input_type, "input_nodes")
        nodes = integers(inputs.node, "input_nodes")
        times = self._seed_times(inputs.time, "input_time")
        if times is not None and len(times) != len(nodes):
            raise ValueError("input_time must have a time for each of input_nodes")
        own_times = self.graph.node_times(self.time_attr, node_type) if times is None else None
        if own_times is not None:
            times = times_of(nodes, own_times)
        return Nodes(node_type, nodes, times)

    def end_types(self, relation: Any) -> list[int]:
        names = [None, None] if relation is None else [relation[0], relation[-1]]
        return [self.graph.type_number(name, "edge_label_index") for name in names]

    def pairs(self, inputs: EdgeSamplerInput, negatives: _native.Negatives | None) -> Pairs:
        source_type, destination_type = self.end_types(inputs.input_type)
        times = self._seed_times(inputs.time, "edge_label_time")
        if self.time_attr is not None and (times is None or len(times) != len(inputs.row)):
            raise ValueError("with time_attr, edge_label_time must have a time for each pair")
        return Pairs(
            Nodes(source_type, integers(inputs.row, "edge_label_index"), times),
            Nodes(destination_type, integers(inputs.col, "edge_label_index"), None),
            negatives,
        )

    def negatives(self, wish: Any, relation: Any) -> _native.Negatives:
        """For PyG's `NegativeSampling`."""

        def candidates(node_type: int, weights: Any) -> Candidates:
            times = self.graph.node_times(self.time_attr, node_type)
            return Candidates(self.graph.counts[node_type], as_weights(weights), times)

        source_type, destination_type = self.end_types(relation)
        sources = candidates(source_type, wish.src_weight) if wish.is_binary() else None
        destinations = candidates(destination_type, wish.dst_weight)
        return _native.Negatives(wish.amount, sources, destinations)

    def output_of_nodes(self, raw: _native.Batch, inputs: NodeSamplerInput) -> Any:
        [sample] = raw["samples"]
        owners = [it.view(np.int64) for it in sample["owners"]]
        return self._output(sample, owners, (inputs.input_id, inputs.time))

    def output_of_pairs(self, raw: _native.Batch, inputs: EdgeSamplerInput, wish: Any) -> Any:
        [sample] = raw["samples"]
        sources, destinations = (indices(it) for it in raw["ends"])
        count = len(inputs.row)
        owners = [it.view(np.int64) for it in sample["owners"]]
        if self.disjoint and count:
            source_type, destination_type = self.end_types(inputs.input_type)
            if source_type > destination_type:
                # PyG numbers the sources first, and the native loader the earlier type.
                total = len(sources) + len(destinations)
                owners = [(it + len(sources)) % total for it in owners]
            owners = [it % count for it in owners]

        if wish is not None and wish.is_triplet():
            amount = len(destinations) // count - 1 if count else wish.amount
            negatives = destinations[count:].view(amount, count).t().contiguous().squeeze(-1)
            metadata = (inputs.input_id, sources, destinations[:count], negatives, inputs.time)
            return self._output(sample, owners, metadata)
        labels = inputs.label
        times = inputs.time
        if wish is not None:
            labels = torch.ones(count) if labels is None else labels
            labels = torch.cat([labels, labels.new_zeros(len(sources) - count, *labels.shape[1:])])
            times = None if times is None else times[torch.arange(len(sources)) % max(count, 1)]
        pairs = torch.stack([sources, destinations])
        return self._output(sample, owners, (inputs.input_id, pairs, labels, times))

    def _output(
        self, sample: _native.Sample, owners: list[Array], metadata: tuple[Any, ...]
    ) -> Any:
        graph = self.graph
        pairs = [torch.from_numpy(it.view(np.int64).reshape(2, -1)) for it in sample["edge_index"]]
        ids = [None if graph.is_part else indices(it) for it in sample["edge_ids"]]
        has_hops = self.subgraph_type != "induced"
        out = (HeteroSamplerOutput if graph.is_typed else SamplerOutput)(
            node=graph.by_type([indices(it) for it in sample["nodes"]]),
            row=graph.by_relation([it[0] for it in pairs]),
            col=graph.by_relation([it[1] for it in pairs]),
            edge=graph.by_relation(ids),
            batch=graph.by_type(list(map(torch.from_numpy, owners))) if self.disjoint else None,
            num_sampled_nodes=graph.by_type(sample["nodes_per_hop"]) if has_hops else None,
            num_sampled_edges=graph.by_relation(sample["edges_per_hop"]) if has_hops else None,
            metadata=metadata,
        )
        if self.subgraph_type != "bidirectional":
            return out
        # Releases of PyG before 2.7 take no such argument.
        return out.to_bidirectional(True) if self.keeps_original_edges else out.to_bidirectional()
