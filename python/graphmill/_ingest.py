"""The arguments of `Dataset.from_arrays`, in the form that the importer takes."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from graphmill._arrays import (
    Array,
    Bytes,
    Relation,
    as_array,
    as_bytes,
    edge_pairs,
    integers,
    is_bfloat16,
    node_list,
    whole_number,
)

Described: TypeAlias = tuple[str, str, Sequence[int], Bytes]

ONLY_TYPE = "node"
ONLY_RELATION = (ONLY_TYPE, "to", ONLY_TYPE)
MASKS = {"train": ["train_mask"], "valid": ["val_mask", "valid_mask"], "test": ["test_mask"]}

# What PyG calls the data of edges and the times, by the keyword of `from_arrays` that takes each.
EDGE_DATA = {
    "edge_attr": ["edge_attr"],
    "edge_weight": ["edge_weight"],
    "edge_time": ["edge_time", "time"],
}
NODE_TIMES = ["node_time", "time"]


class Nodes(NamedTuple):
    name: str
    size: int
    features: Described | None
    ids: Array | list[str] | None
    times: Described | None


class Edges(NamedTuple):
    names: Relation
    ends: Described
    features: Described | None
    weights: Described | None
    times: Described | None


def _described(name: str, value: Any) -> Described:
    if is_bfloat16(value):
        words = as_array(value.detach().contiguous().view(sys.modules["torch"].int16))
        return name, "bf16", words.shape, as_bytes(words)
    array = as_array(value)
    if array.dtype.kind == "M":
        microseconds = array.astype("datetime64[us]").astype(np.int64)
        array = np.where(np.isnat(array), np.nan, microseconds)
    kind, bits = array.dtype.kind, 8 * array.dtype.itemsize
    if kind not in "biuf" or bits > 64:
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return name, "bool" if kind == "b" else f"{kind}{bits}", array.shape, as_bytes(native)


def _ids(value: Any) -> Array | list[str]:
    array = as_array(value)
    if array.ndim == 1 and all(isinstance(item, str) for item in array):
        return list(map(str, array))
    if array.ndim != 1 or (array.dtype.kind == "u" and array.max() >= 2**63):
        raise ValueError("ids must be a list of text, or of integers that fit 64 bits")
    return integers(array, "ids")


def _holds_text(labels: Array) -> bool:
    return labels.dtype.kind in "OUT" and any(isinstance(item, str) for item in labels.flat)


def _numbered(labels: Array, class_names: Sequence[str] | None) -> tuple[Array, list[str] | None]:
    """Turn text labels into class numbers, in the order of `class_names` or else sorted."""
    names = None if class_names is None else [str(name) for name in class_names]
    if names is not None and len(set(names)) < len(names):
        raise ValueError("class_names has a name twice")
    if labels.dtype.kind not in "OUT":
        return labels, names
    if not _holds_text(labels):
        return labels.astype(np.float64), names
    items = labels.reshape(-1).tolist()
    if others := [it for it in items if isinstance(it, int | float) and it == it]:
        raise ValueError(f"y holds both text and numbers, such as {others[0]!r}")
    texts = {item for item in items if isinstance(item, str) and item}
    names = sorted(texts) if names is None else names
    if unknown := texts - set(names):
        raise ValueError(f"y holds {min(unknown)!r}, which is not among class_names")
    numbers = {name: number for number, name in enumerate(names)}
    classes = [numbers.get(item, -1) if isinstance(item, str) else -1 for item in items]
    return np.array(classes).reshape(labels.shape), names


class Graph:
    """The arrays of a graph by node type and relation, whether or not it is typed."""

    def __init__(self, edge_index: Any, x: Any, y: Any, ids: Any, num_nodes: Any) -> None:
        self._is_typed = isinstance(edge_index, Mapping)
        relations = edge_index if self._is_typed else {ONLY_RELATION: edge_index}
        for relation in relations:
            if not (isinstance(relation, tuple) and len(relation) == 3):
                raise ValueError(
                    f"a relation is (source type, name, destination type), not {relation!r}"
                )
        self._edges: dict[Relation, Array] = {
            relation: edge_pairs(pairs, self._name("edge_index", relation))
            for relation, pairs in relations.items()
        }
        self._x = {
            name: it if is_bfloat16(it) else as_array(it)
            for name, it in self._by_type("x", x).items()
        }
        self._y = {name: as_array(it) for name, it in self._by_type("y", y).items()}
        self._ids = {name: _ids(it) for name, it in self._by_type("ids", ids).items()}

        given = self._by_type("num_nodes", num_nodes)
        self._counts = {name: whole_number(count, "num_nodes", 0) for name, count in given.items()}
        per_node: list[Mapping[str, Any]] = [self._x, self._y, self._ids]
        for name, rows in (entry for arrays in per_node for entry in arrays.items()):
            self._counts.setdefault(name, len(rows))
        fixed = set(self._counts)
        for (source, _, destination), pairs in self._edges.items():
            for name, ends in zip((source, destination), pairs, strict=True):
                if name not in fixed:
                    self._counts[name] = max(
                        self._counts.get(name, 0), int(ends.max(initial=-1)) + 1
                    )

    def _name(self, argument: str, key: object) -> str:
        return f"{argument}[{key!r}]" if self._is_typed else argument

    def _by_type(self, argument: str, value: Any) -> dict[str, Any]:
        if value is not None and isinstance(value, Mapping) != self._is_typed:
            raise TypeError(
                f"{argument} must be a dict by node type if, and only if, edge_index is a dict"
            )
        by_type = value or {} if self._is_typed else {ONLY_TYPE: value}
        return {name: entry for name, entry in by_type.items() if entry is not None}

    def _optional(
        self, argument: str, value: Any, known: Mapping[Any, Any], only: object
    ) -> dict[Any, Described]:
        """The array of `argument` for each `known` node type or relation that has one."""
        if value is not None and isinstance(value, Mapping) != self._is_typed:
            raise TypeError(f"{argument} must be a dict if, and only if, edge_index is one")
        given = value or {} if self._is_typed else {only: value}
        if unknown := [key for key in given if key not in known]:
            raise ValueError(f"{argument} has {unknown[0]!r}, which is not among {list(known)}")
        return {
            key: _described(self._name(argument, key), it)
            for key, it in given.items()
            if it is not None
        }

    def nodes(self, node_time: Any) -> list[Nodes]:
        features = {name: _described(self._name("x", name), it) for name, it in self._x.items()}
        times = self._optional("node_time", node_time, self._counts, ONLY_TYPE)
        return [
            Nodes(name, count, features.get(name), self._ids.get(name), times.get(name))
            for name, count in self._counts.items()
        ]

    def edges(self, edge_attr: Any, edge_weight: Any, edge_time: Any) -> list[Edges]:
        features = self._optional("edge_attr", edge_attr, self._edges, ONLY_RELATION)
        weights = self._optional("edge_weight", edge_weight, self._edges, ONLY_RELATION)
        times = self._optional("edge_time", edge_time, self._edges, ONLY_RELATION)
        return [
            Edges(
                it,
                _described(self._name("edge_index", it), pairs),
                features.get(it),
                weights.get(it),
                times.get(it),
            )
            for it, pairs in self._edges.items()
        ]

    def labelled(
        self, splits: Mapping[str, Any], class_names: Sequence[str] | None, task: str | None
    ) -> tuple[str, Described, list[str] | None, str | None, list[Described]] | None:
        if not self._y:
            if any(it is not None for it in (*splits.values(), class_names, task)):
                raise ValueError("train, valid, test, task and class_names need labels; give y")
            return None
        if len(self._y) > 1:
            raise ValueError(f"y must have the labels of one node type, not of {list(self._y)}")
        [(node_type, labels)] = self._y.items()
        if task == "regression" and _holds_text(labels):
            raise ValueError("y holds text, and the labels of a regression are numbers")
        labels, names = _numbered(labels, class_names)
        lists = [
            _described(split, node_list([] if nodes is None else nodes, len(labels), split)[0])
            for split, nodes in splits.items()
        ]
        return node_type, _described(self._name("y", node_type), labels), names, task, lists


def one_split(splits: Mapping[str, Any], number: int | None) -> dict[str, Any]:
    """Of each mask that has a column for each of several splits, the column of that `number`."""
    arrays = {name: as_array(it) for name, it in splits.items() if it is not None}
    widths = {name: it.shape[1] for name, it in arrays.items() if it.ndim == 2}
    if number is None:
        for name, width in widths.items():
            if width > 1 and arrays[name].dtype == np.bool_:
                raise ValueError(
                    f"{name} has masks for {width} splits; choose one, from split=0 to "
                    f"split={width - 1}"
                )
        return dict(splits)
    if not widths:
        raise ValueError("split has no effect: no mask has a column for each of several splits")
    column = whole_number(number, "split", 0, min(widths.values()) - 1)
    return dict(splits) | {name: arrays[name][:, column] for name in widths}


def arguments_of_pyg(data: Any) -> dict[str, Any]:
    if not hasattr(data, "node_stores"):
        raise TypeError(
            f"expected a graphmill data set, a path, or PyG's Data or HeteroData, "
            f"not {type(data).__name__}"
        )
    if any("edge_index" not in store for store in data.edge_stores):
        raise ValueError(
            "graphmill reads edges from edge_index, which is missing; adj_t is not supported"
        )

    def masks(store: Any) -> dict[str, Any]:
        return {split: store[key] for split, keys in MASKS.items() for key in keys if key in store}

    if not hasattr(data, "node_types"):
        arrays = {key: data[key] for key in ("edge_index", "x", "y") if key in data}
        return arrays | {"num_nodes": data.num_nodes} | (masks(data) if "y" in data else {})
    stores = dict(data.node_items())
    labelled = [name for name, store in stores.items() if "y" in store]
    labelled = [name for name in labelled if masks(stores[name])] or labelled
    return {
        "edge_index": {relation: store.edge_index for relation, store in data.edge_items()},
        "x": {name: store.get("x") for name, store in stores.items()},
        "y": {name: stores[name].y for name in labelled},
        "num_nodes": {name: store.num_nodes for name, store in stores.items()},
    } | (masks(stores[labelled[0]]) if labelled else {})


def edge_data_of_pyg(data: Any) -> dict[str, Any]:
    """The data of the edges and the times that `data` has, as arguments of `from_arrays`."""
    found: dict[str, dict[Any, Any]] = {}
    for store in data.edge_stores:
        for argument, keys in EDGE_DATA.items():
            for key in keys:
                if key in store and store.is_edge_attr(key):
                    found.setdefault(argument, {}).setdefault(store._key, store[key])
    for store in data.node_stores:
        for key in NODE_TIMES:
            if key in store and store.is_node_attr(key):
                found.setdefault("node_time", {}).setdefault(store._key, store[key])
    if hasattr(data, "node_types"):
        return found
    return {argument: arrays[None] for argument, arrays in found.items()}
