"""The arguments of `Dataset.from_tables`, as the files and the flags of an import."""

from __future__ import annotations

import difflib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from graphmill import _native
from graphmill._progress import Progress
from graphmill._temporary import TemporaryFolder

FLAGS = {it["name"].replace("-", "_"): it for it in _native.import_flags() if it["name"] != "out"}
# The flags, and the keys of a schema, that take a table.
TABLE_KEYS = ("file", "nodes", "edges", "negatives", "node_features")
# The parts of a schema that no flag stands for.
SECTIONS = ("forecast", "examples")
OPPOSITES = {"directed": "undirected", "undirected": "directed"}
NAME_LENGTH = 40


def _exportable(frame: Any) -> Any:
    """polars exports two types of column in ways of its own, which Arrow's readers do not take."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(frame, polars.DataFrame):
        return frame
    for name, dtype in frame.schema.items():
        if dtype == polars.Object:
            raise ValueError(f"the column {name!r} holds Python objects")
    return frame.cast({polars.Null: polars.String})


class _Files:
    """The importer reads a table several times, so each frame is written to a Parquet file."""

    def __init__(self) -> None:
        self._folder = TemporaryFolder()
        self._written: dict[int, Path] = {}

    def new(self, name: str) -> Path:
        """A place in a folder of its own, so that no two names collide."""
        folder = self._folder.path / str(len(list(self._folder.path.iterdir())))
        folder.mkdir()
        return folder / (re.sub(r"[^\w-]", "_", name)[:NAME_LENGTH] or "table")

    def path_of(self, table: Any, name: str) -> str:
        if isinstance(table, str | os.PathLike):
            return os.path.abspath(table)
        if not hasattr(table, "__arrow_c_stream__"):
            raise TypeError(
                f"{name} must be a path, or a frame of pandas (from 2.2), polars or Arrow, "
                f"not {type(table).__name__}"
            )
        # One frame may be the table of both nodes and edges, and is then one file.
        if id(table) not in self._written:
            self._written[id(table)] = self._write(table, name)
        return str(self._written[id(table)])

    def _write(self, frame: Any, name: str) -> Path:
        path = self.new(name)
        try:
            _native.write_parquet(_exportable(frame).__arrow_c_stream__(), path)
        except (ValueError, TypeError, NotImplementedError, OverflowError) as problem:
            cause = "; ".join(map(str, reversed(problem.args)))
            raise ValueError(
                f"{name} cannot be read as a table ({cause}); a column that mixes types, or whose "
                "type Parquet lacks, must first be converted or dropped, even if it is ignored"
            ) from None
        return path

    def without_folders(self, message: str) -> str:
        """So that a message names a frame as its user did."""
        return re.sub(re.escape(str(self._folder.path)) + r"/\d+/", "", message)


def _plain(value: Any) -> Any:
    """What TOML can hold of a value, which is text if nothing else."""
    if isinstance(value, Mapping):
        return {str(key): _plain(it) for key, it in value.items() if it is not None}
    if isinstance(value, np.integer | np.floating | np.bool_):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return [_plain(it) for it in value] if hasattr(value, "__iter__") else str(value)


def _words_of(keyword: str, value: Any) -> Iterator[str]:
    flag = FLAGS[keyword]
    if flag["is_switch"]:
        if not isinstance(value, bool):
            raise TypeError(f"{keyword} must be True or False, not {value!r}")
        if value or keyword in OPPOSITES:
            yield f"--{flag['name'] if value else OPPOSITES[keyword]}"
        return
    if isinstance(value, dict):
        raise TypeError(f"{keyword} cannot be a dict")
    items = [str(it) for it in (value if isinstance(value, list) else [value])]
    if keyword == "features" and not items:
        raise ValueError("features must name a column; to have none, list them all in ignore")
    for item in items if flag["is_list"] else [",".join(items)]:
        yield f"--{flag['name']}={item}"


def _flags(options: Mapping[str, Any], files: _Files) -> list[str]:
    words: list[str] = []
    for keyword, value in options.items():
        if value is not None:
            given = files.path_of(value, keyword) if keyword in TABLE_KEYS else _plain(value)
            words += _words_of(keyword, given)
    return words


def _check_keywords(options: Mapping[str, Any]) -> None:
    known = [*FLAGS, *SECTIONS]
    for keyword in options:
        if keyword not in known:
            alike = difflib.get_close_matches(keyword, known, 1)
            advice = f"did you mean {alike[0]}?" if alike else f"there are {', '.join(known)}"
            raise TypeError(f"from_tables has no option {keyword}; {advice}")


def _entry(given: Any, name: str, files: _Files) -> dict[str, Any]:
    """One table of a schema."""
    entry = {}
    for key, value in (given if isinstance(given, Mapping) else {"table": given}).items():
        key = "file" if key == "table" else str(key).replace("-", "_")
        if value is not None:
            title = name if key == "file" else f"{name}-{key}"
            is_table = key in TABLE_KEYS
            entry[key.replace("_", "-")] = (
                files.path_of(value, title) if is_table else _plain(value)
            )
    return entry


def _entries(tables: Any, argument: str, files: _Files) -> list[dict[str, Any]]:
    if tables is None:
        return []
    if not isinstance(tables, Mapping):
        return [_entry(tables, argument, files)]
    entries = []
    for key, given in tables.items():
        names = [str(it) for it in (key if isinstance(key, tuple) else [key])]
        entries.append(_entry(given, "-".join(names), files) | {"type": ":".join(names)})
    return entries


def _schema(nodes: Any, edges: Any, sections: Mapping[str, Any], files: _Files) -> Path:
    schema: dict[str, Any] = {name: _entry(it, name, files) for name, it in sections.items()}
    schema["nodes"] = _entries(nodes, "nodes", files)
    schema["edges"] = _entries(edges, "edges", files)
    text = _native.schema_as_toml(json.dumps(schema))
    path = files.new("tables").with_suffix(".toml")
    path.write_text(text, encoding="utf-8")
    return path


def import_tables(
    nodes: Any, edges: Any, options: Mapping[str, Any], out: Path, progress: bool
) -> None:
    _check_keywords(options)
    files = _Files()
    sections = {name: options[name] for name in SECTIONS if options.get(name) is not None}
    flags = {keyword: it for keyword, it in options.items() if keyword not in SECTIONS}
    if sections or isinstance(nodes, Mapping) or isinstance(edges, Mapping):
        words = [*_flags(flags, files), str(_schema(nodes, edges, sections, files))]
    elif edges is None:
        raise ValueError("there is no table of edges; give edges, or nodes with foreign_keys")
    else:
        words = _flags({"nodes": nodes, "edges": edges} | flags, files)
    with Progress(progress, progress) as shown:
        try:
            _native.import_tables(
                [f"--out={out}", *words], lambda line: shown(files.without_folders(line))
            )
        except ValueError as problem:
            raise ValueError(files.without_folders(str(problem))) from None
