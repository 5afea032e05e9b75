"""The arguments of `Loader` that say what it goes through."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from graphmill import _native
from graphmill._arrays import Array, edge_pairs, integers, node_list, whole_number
from graphmill._dataset import Dataset
from graphmill._examples import (
    Candidates,
    Nodes,
    Pairs,
    StoredPairs,
    relation_number,
    reverses_of,
    stored_pairs,
    timed_examples,
)
from graphmill._times import times_of


@dataclass(frozen=True)
class Examples:
    native: Nodes | Pairs
    labels: Array | None
    """All of the data set's, if these examples have any."""
    numbers: Array | None
    """The place of each among those, unless that is its node."""


def _given_times(dataset: Dataset, time: Any, count: int) -> Array:
    if dataset._clock is None:
        raise ValueError("time has no effect: the data set has no times")
    times = dataset._clock.stored(time, "time")
    if times.shape not in ((), (count,)):
        raise ValueError(f"time must be one time, or one for each of the {count} examples")
    return np.full(count, times)


def _default_times(dataset: Dataset, node_type: int, nodes: Array) -> Array | None:
    """A labelled node is seen at its own time, and any other at the end of the data."""
    if dataset._clock is None:
        return None
    own = dataset._node_times(node_type)
    if own is None or not dataset._has_labels(node_type):
        return np.full(len(nodes), dataset._clock.last)
    return np.minimum(times_of(nodes, own), dataset._clock.last)


def of_nodes(dataset: Dataset, nodes: Any, node_type: str | None, time: Any) -> Examples:
    timed = timed_examples(dataset, nodes) if isinstance(nodes, str) else None
    number = dataset._type_number(node_type)
    if nodes is None:
        seeds = np.arange(dataset.num_nodes(node_type))
    elif not isinstance(nodes, str):
        seeds = node_list(nodes, dataset.num_nodes(node_type), "nodes")[0]
    elif node_type not in (None, dataset.labelled_type):
        raise ValueError(
            f"the split {nodes!r} is of {dataset.labelled_type!r} nodes, not of {node_type!r}"
        )
    else:
        seeds = timed.nodes if timed else dataset.split(nodes)

    if time is not None:
        times: Array | None = _given_times(dataset, time, len(seeds))
    else:
        times = timed.times if timed else _default_times(dataset, number, seeds)
    labels = dataset.labels() if timed or dataset._has_labels(number) else None
    return Examples(Nodes(number, seeds, times), labels, timed.numbers if timed else None)


def of_pairs(dataset: Dataset, pairs: Any, relation: Any, negatives: int, time: Any) -> Examples:
    if isinstance(pairs, str):
        found = stored_pairs(dataset, pairs, relation, "relation")
    else:
        number = relation_number(dataset.relations, relation, "relation")
        found = StoredPairs(number, integers(edge_pairs(pairs, "pairs"), "pairs"), None, None)
    times = found.times if time is None else _given_times(dataset, time, found.ends.shape[1])
    if times is None and dataset._clock is not None:
        raise ValueError("on a graph with times, pairs need a time, before which they see")

    source, _, destination = dataset.relations[found.relation]
    destination_type = dataset._type_number(destination)
    drawn = None
    if whole_number(negatives, "negatives", 0):
        arrivals = dataset._node_times(destination_type)
        candidates = Candidates(dataset.num_nodes(destination), None, arrivals)
        drawn = _native.Negatives(negatives, None, candidates)
    # A pair sees only what is strictly earlier, and so never itself.
    sights = None if times is None else times - 1
    native = Pairs(
        sources=Nodes(dataset._type_number(source), found.ends[0], sights),
        destinations=Nodes(destination_type, found.ends[1], None),
        negatives=drawn,
        hidden_forward=[found.relation],
        hidden_reverse=reverses_of(dataset, found.relation),
    )
    return Examples(native, None if found.numbers is None else dataset.labels(), found.numbers)
