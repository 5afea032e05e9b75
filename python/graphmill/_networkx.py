"""A NetworkX graph as two tables in JSON Lines."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np


def _cell(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_cell(it) for it in value]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return value if isinstance(value, str | int | None) else str(value)


def _id(node: Any) -> int | str:
    return int(node) if isinstance(node, Integral) else str(node)


def _free_name(name: str, attributes: Iterable[Mapping[Any, Any]]) -> str:
    """For a column that must not take the place of any attribute."""
    taken = {str(key).lower() for row in attributes for key in row}
    while name in taken:
        name += "_"
    return name


def _line(keys: Mapping[str, Any], attributes: Mapping[Any, Any]) -> str:
    return json.dumps({**keys, **{str(key): _cell(it) for key, it in attributes.items()}}) + "\n"


def as_tables(graph: Any, folder: Path) -> dict[str, Any]:
    """Writes them in `folder`, and returns the arguments of `from_tables`."""
    if not hasattr(graph, "is_multigraph"):
        raise TypeError(f"graph must be a NetworkX graph, not {type(graph).__name__}")
    nodes = graph.nodes(data=True)
    edges = graph.edges(data=True)
    if not len(edges):
        raise ValueError("the graph has no edges")
    own_id = _free_name("id", (attributes for _, attributes in nodes))
    src = _free_name("src", (attributes for *_, attributes in edges))
    dst = _free_name("dst", (attributes for *_, attributes in edges))
    with (folder / "nodes.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(_line({own_id: _id(node)}, attributes) for node, attributes in nodes)
    with (folder / "edges.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(_line({src: _id(a), dst: _id(b)}, attributes) for a, b, attributes in edges)
    tables = {"nodes": folder / "nodes.jsonl", "edges": folder / "edges.jsonl"}
    direction = {"directed": True} if graph.is_directed() else {}
    return tables | {"id": own_id, "src": src, "dst": dst} | direction
