"""`LinkNeighborLoader`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch_geometric.loader
from graphmill import _native
from graphmill._arrays import Array, Relation, as_array, as_targets, edge_pairs
from graphmill._examples import SPLITS, Pairs, relation_number, stored_pairs
from graphmill.pyg._graph import Graph
from graphmill.pyg._loading import Loading, Options, checked_input_id
from graphmill.pyg._mapped_graph import MappedGraph
from graphmill.pyg._sampler import NeighborSampler
from graphmill.pyg._sampling import Sampling
from torch_geometric.loader.utils import infer_filter_per_worker
from torch_geometric.sampler import EdgeSamplerInput, NegativeSampling


class _Named(NamedTuple):
    """The two halves of an `edge_label_index`, of which either may be missing."""

    relation: Any
    pairs: Any


class _Inputs(NamedTuple):
    relation: Relation | None
    ends: Array
    labels: Any
    times: torch.Tensor | None


def _taken_apart(given: Any, graph: Graph) -> _Named:
    is_stored = isinstance(graph, MappedGraph)
    if isinstance(given, str):
        return _Named(None, given) if is_stored and given in SPLITS else _Named(given, None)
    if not isinstance(given, list | tuple) or not given:
        return _Named(None, given)
    first, last = given[0], given[-1]
    if isinstance(first, str):
        is_split = is_stored and isinstance(last, str) and last in SPLITS
        is_named_pairs = len(given) == 2 and (is_split or not isinstance(last, str))
        return _Named(first, last) if is_named_pairs else _Named(tuple(given), None)
    is_relation = isinstance(first, list | tuple) and any(isinstance(it, str) for it in first)
    return _Named(first, last) if is_relation or first is None else _Named(None, given)


def _triplet(graph: Graph, given: Any, needs_edges: bool) -> Relation:
    """Pairs may be of a relation that the graph lacks. Two types alone then mean its name "to"."""
    if not needs_edges and isinstance(given, list | tuple):
        if len(given) == 3:
            return given[0], given[1], given[2]
        if not any((it[0], it[2]) == tuple(given) for it in graph.relations):
            return given[0], "to", given[-1]
    return graph.relations[relation_number(graph.relations, given, "edge_label_index")]


class LinkNeighborLoader(Loading, torch_geometric.loader.LinkNeighborLoader):
    """PyG's `LinkNeighborLoader`, with its arguments, its sampling and the fields of its batches.

    As in PyG, a batch's pairs stay among its edges, and negatives are not checked against those.
    It takes the further arguments of `NeighborLoader`. With a `graphmill.Dataset` of links or of
    labelled edges, `edge_label_index` may name a split, as "train" or as (relation, "train"). That
    brings its labels, and as `edge_label_time` the last moment before each pair.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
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
        self.data = data
        self.num_neighbors = num_neighbors
        self.time_attr = time_attr
        self.transform = transform
        self.transform_sampler_output = transform_sampler_output
        self.filter_per_worker = (
            infer_filter_per_worker(data) if filter_per_worker is None else filter_per_worker
        )
        self.input_id = input_id
        self.edge_label_index = edge_label_index
        self.edge_label = edge_label
        self.edge_label_time = edge_label_time
        if neg_sampling_ratio:
            neg_sampling = NegativeSampling("binary", neg_sampling_ratio)
        self.neg_sampling = NegativeSampling.cast(neg_sampling)
        self.input_data = self._inputs()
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
        self.link_sampler = neighbor_sampler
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
        plain_collate_fn = torch_geometric.loader.LinkLoader.collate_fn
        self._set_up(len(self.input_data.row), options, plain_collate_fn)

    def _sampler(self) -> Any:
        return self.link_sampler

    def _inputs(self) -> EdgeSamplerInput:
        graph = self._graph()
        named = _taken_apart(self.edge_label_index, graph)
        if isinstance(named.pairs, str) and isinstance(graph, MappedGraph):
            inputs = self._of_split(graph, named)
        else:
            inputs = self._of_pairs(graph, named)
        if (inputs.times is None) != (self.time_attr is None):
            missing = "time_attr" if self.time_attr is None else "edge_label_time"
            raise ValueError(
                f"sampling in time needs both 'time_attr' and 'edge_label_time', and '{missing}' "
                "is not set"
            )
        count = inputs.ends.shape[1]
        return EdgeSamplerInput(
            input_id=checked_input_id(self.input_id, count),
            row=torch.tensor(inputs.ends[0]),
            col=torch.tensor(inputs.ends[1]),
            label=self._labels(inputs.labels, count),
            time=inputs.times,
            input_type=inputs.relation if graph.is_typed else None,
        )

    def _of_pairs(self, graph: Graph, named: _Named) -> _Inputs:
        relation = graph.relations[0] if not graph.is_typed else None
        relation = relation or _triplet(graph, named.relation, named.pairs is None)
        if named.pairs is None:
            ends = graph.edges(graph.relations.index(relation))
        else:
            ends = edge_pairs(named.pairs, "edge_label_index")
        times = self.edge_label_time
        shown = None if times is None else graph.time_tensor(times, "edge_label_time")
        return _Inputs(relation, ends, self.edge_label, shown)

    def _of_split(self, graph: MappedGraph, named: _Named) -> _Inputs:
        if self.edge_label is not None or self.edge_label_time is not None:
            raise ValueError("a split brings its own edge_label and edge_label_time")
        found = stored_pairs(graph.dataset, named.pairs, named.relation, "edge_label_index")
        # PyG admits edges of that very time, among which a pair would find itself.
        times = None if found.times is None else graph.shown(found.times - 1)
        labels = (
            None if found.numbers is None else as_targets(graph.dataset.labels()[found.numbers])
        )
        return _Inputs(graph.relations[found.relation], found.ends, labels, times)

    def _labels(self, given: Any, count: int) -> torch.Tensor | None:
        if given is None:
            return None
        if self.neg_sampling is not None and self.neg_sampling.is_triplet():
            raise ValueError(
                "with triplets there is no edge_label; src_index, dst_pos_index and "
                "dst_neg_index tell a batch's pairs from its negatives"
            )
        labels = given if torch.is_tensor(given) else torch.tensor(as_array(given))
        if labels.shape[:1] != (count,):
            raise ValueError(f"edge_label must have a row for each of the {count} pairs")
        # As in PyG, 0 is left to the negatives.
        is_shifted = self.neg_sampling is not None and labels.numel() and labels.min() == 0
        return labels + 1 if is_shifted else labels

    def _examples(self, sampling: Sampling) -> Pairs:
        negatives = self.link_sampler._prepared(self.neg_sampling, self.input_data.input_type)
        return sampling.pairs(self.input_data, negatives)

    def _output(self, sampling: Sampling, raw: _native.Batch, inputs: Any) -> Any:
        return sampling.output_of_pairs(raw, inputs, self.neg_sampling)

    def filter_fn(self, out: Any) -> Any:
        """A sampler's output as a batch."""
        out = self._transformed(out)
        batch = self._batch_of(out)
        relation = self.input_data.input_type
        edges = batch if relation is None else batch[relation]
        edges.input_id = out.metadata[0]
        if self.neg_sampling is None or self.neg_sampling.is_binary():
            edges.edge_label_index, edges.edge_label, edges.edge_label_time = out.metadata[1:4]
        else:
            sources = batch if relation is None else batch[relation[0]]
            destinations = batch if relation is None else batch[relation[-1]]
            sources.src_index = out.metadata[1]
            destinations.dst_pos_index, destinations.dst_neg_index = out.metadata[2:4]
            sources.seed_time = destinations.seed_time = out.metadata[4]
            # Those of the whole graph, if it has any, mean nothing in this batch.
            del edges.edge_label_index
            del edges.edge_label_time
        return batch if self.transform is None else self.transform(batch)
