"""What a loader goes through, as the native module takes it, and as a data set's splits hold it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from graphmill import _native
from graphmill._arrays import Array, Relation
from graphmill._dataset import Dataset

SPLITS = ("train", "valid", "test")


class Nodes(NamedTuple):
    node_type: int
    nodes: Array
    times: Array | None
    """How far each sees, as times are stored."""


class Pairs(NamedTuple):
    sources: Nodes
    destinations: Nodes
    negatives: _native.Negatives | None
    hidden_forward: Sequence[int] = ()
    """The relations from which a batch's own pairs are left out."""
    hidden_reverse: Sequence[int] = ()
    """Those from which their reverses are."""


class Candidates(NamedTuple):
    """The nodes of one type, as negatives."""

    size: int
    weights: Array | None
    times: Array | None


class TimedExamples(NamedTuple):
    numbers: Array
    """Their places among the labels."""
    nodes: Array
    times: Array


class StoredPairs(NamedTuple):
    relation: int
    ends: Array
    """[2, pairs]."""
    times: Array | None
    numbers: Array | None
    """If they are labelled, their places among the labels."""


def timed_examples(dataset: Dataset, split: str) -> TimedExamples | None:
    """Those of a split, unless the examples of the data set are simply its nodes."""
    if dataset._native.targets():
        raise ValueError(
            f"the split {split!r} of this data set holds pairs; give it to Loader as pairs=, "
            "or to LinkNeighborLoader as edge_label_index="
        )
    numbers = dataset.split(split)
    nodes = dataset._native.example_nodes()
    times = dataset._native.example_times()
    if nodes is None or times is None:
        return None
    own_nodes = nodes.view(np.uint32)[numbers].astype(np.int64)
    return TimedExamples(numbers, own_nodes, times.view(np.int64)[numbers])


def relation_number(relations: Sequence[Relation], given: Any, name: str) -> int:
    """Which of `relations` is `given`: as a triplet, as its two types, or by its name."""
    key = tuple(given) if isinstance(given, list | tuple) else (given,)
    named = [at for at, it in enumerate(relations) if key in ((None,), it, it[1:2], it[::2])]
    if len(named) != 1:
        raise ValueError(f"{name} must name one of {list(relations)}, not {given!r}")
    return named[0]


def stored_pairs(dataset: Dataset, split: str, relation: Any, name: str) -> StoredPairs:
    """The links or the labelled edges of a split. One `relation` among several must be named."""
    targets = [target["relation"] for target in dataset._native.targets()]
    if not targets:
        raise ValueError(
            f"the split {split!r} of this data set holds no pairs; give the pairs themselves, "
            "or import it with task='link'"
        )
    relations = dataset.relations
    target = relation_number([relations[it] for it in targets], relation, name)
    ends = dataset._native.example_nodes()
    if ends is None:
        links = dataset._native.link_pairs(split, target)
        pairs = np.stack([links["sources"], links["destinations"]])
        return StoredPairs(targets[target], pairs, links["times"], None)

    numbers = dataset.split(split)
    times = dataset._native.example_times()
    return StoredPairs(
        relation=targets[target],
        ends=np.array(ends.view(np.uint32).reshape(-1, 2)[numbers].T, np.int64, order="C"),
        times=None if times is None else times.view(np.int64)[numbers],
        numbers=numbers,
    )


def reverses_of(dataset: Dataset, number: int) -> list[int]:
    """The relations that may hold the edges of relation `number` the other way round."""
    for target in dataset._native.targets():
        if target["relation"] == number and target["reverse"] is not None:
            return [target["reverse"]]
    relations = dataset.relations
    source, name, destination = relations[number]
    opposite = [at for at, it in enumerate(relations) if (it[0], it[2]) == (destination, source)]
    names = {f"rev_{name}", name.removeprefix("rev_"), name}
    return [at for at in opposite if relations[at][1] in names] or opposite
