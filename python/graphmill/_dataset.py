"""Data sets: opening one, making one, and reading its arrays."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from graphmill import _ingest, _job, _native, _networkx, _notebook, _tables
from graphmill._arrays import Array, Relation, table_array
from graphmill._progress import Progress
from graphmill._temporary import TemporaryFolder
from graphmill._times import Clock
from numpy.typing import NDArray

PathLike: TypeAlias = str | os.PathLike[str]


class Dataset:
    """A memory-mapped graph with its features, labels and splits.

    Get one from `graphmill.open`, or from a method whose name starts with `from_`. Processes that
    open the same folder share its memory, and pickling one passes its path, not its arrays. Nodes
    are numbered from 0 within their type. Where a method takes a node type, the default is the
    labelled one, or the only one.

    Of a graph in parts it is this rank's part. Counts, labels, splits and ids are then those of the
    whole graph, and only a loader gives features and edges.
    """

    def __init__(self, path: PathLike) -> None:
        self._is_part = is_in_parts(path)
        if self._is_part:
            _job.join()
        with Progress() as progress:
            self._native = _native.Dataset(Path(path), progress)
        self._info: dict[str, Any] = json.loads(self._native.info)
        self._path = Path(self._info["path"]).resolve()
        # A run remembers the source and not its copy in the cache, which may be cleared.
        self._source = Path(path).resolve() if Path(path).exists() else self._path
        self._temporary: TemporaryFolder | None = None

    @classmethod
    def from_arrays(
        cls,
        edge_index: Any,
        x: Any = None,
        y: Any = None,
        *,
        train: Any = None,
        valid: Any = None,
        test: Any = None,
        split: int | None = None,
        num_nodes: int | Mapping[str, int] | None = None,
        ids: Any = None,
        class_names: Sequence[str] | None = None,
        task: str | None = None,
        edge_attr: Any = None,
        edge_weight: Any = None,
        edge_time: Any = None,
        node_time: Any = None,
        undirected: bool = False,
        path: PathLike | None = None,
    ) -> Dataset:
        """Copy NumPy arrays, torch tensors or lists into a data set.

        Args:
            edge_index: [2, edges], sources over destinations. For a typed graph, a dict from
                (source type, name, destination type); `x`, `y`, `ids` and `num_nodes` are then
                dicts from node type, and `y` has one entry.
            x: A row of features per node. float16 and bfloat16 are kept; others become float32.
            y: A class per node, as a number or as text, or a row of 0 and 1 per node. NaN, None
                and negative numbers mean unknown. If any number has a fraction, they are the
                amounts of a regression, one or a row per node, and only NaN is unknown.
            train: The nodes of that split, as a list or a mask; likewise `valid` and `test`.
            split: Where masks have a column for each of several splits, which to take, from 0.
            num_nodes: Needed only if nothing else has a row per node and the last has no edge.
            ids: Your own id for each node, all integers or all text, for predictions.
            class_names: A name for each class number, or for each column of `y`.
            task: "regression" takes whole numbers as amounts too.
            edge_attr: A row of features per edge, which its messages carry. For a typed graph,
                this and the next two are dicts from relation, and need not have every one.
            edge_weight: How much each edge counts in a sum; none may be negative.
            edge_time: When each edge came to be: datetime64 from 1971 on, Unix times, or any
                other numbers. No example sees a later edge.
            node_time: The same for each node. A labelled node is predicted at its own time.
            undirected: Add the missing reverse edges. By default they are taken as given.
            path: Where to keep it, in place of any data set there. By default it is temporary,
                and lasts as long as the object.
        """
        graph = _ingest.Graph(edge_index, x, y, ids, num_nodes)
        splits = _ingest.one_split({"train": train, "valid": valid, "test": test}, split)
        labelled = graph.labelled(splits, class_names, task)
        nodes = graph.nodes(node_time)
        edges = graph.edges(edge_attr, edge_weight, edge_time)

        def write(folder: Path) -> None:
            with Progress() as progress:
                _native.import_arrays(folder, nodes, edges, labelled, undirected, progress)

        return cls._written(write, path, "arrays")

    @classmethod
    def _written(cls, write: Callable[[Path], None], path: PathLike | None, name: str) -> Dataset:
        """The data set that `write` puts at `path`, or else in a temporary folder, as `name`."""
        temporary = TemporaryFolder() if path is None else None
        folder = temporary.path / name if temporary else Path(path or "")
        write(folder)
        dataset = cls(folder)
        dataset._temporary = temporary
        return dataset

    @classmethod
    def from_tables(
        cls,
        nodes: Any = None,
        edges: Any = None,
        *,
        path: PathLike | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Dataset:
        """Import tables as `graphmill import` does. A table is a path, or a frame of pandas, polars
        or Arrow, which gives the data set that its Parquet file would.

        Args:
            nodes: A table with a row per node; or, as in a schema, a dict with one for each node
                type. In place of a table that may hold a dict of the schema's keys for it, with the
                table under "table".
            edges: A table with a row per edge; or such a dict, by (source type, name, destination
                type).
            path: As for `from_arrays`.
            progress: Whether to show what was made of each column.
            **options: The flags of `graphmill import`, such as `label="churned", ignore=["notes"]`.
                With dicts of tables, `forecast` and `examples` take dicts of the schema's keys.
        """
        if isinstance(options.get("like"), Dataset):
            options = options | {"like": options["like"].path}

        def write(folder: Path) -> None:
            _tables.import_tables(nodes, edges, options, folder, progress)

        return cls._written(write, path, "tables")

    @classmethod
    def from_networkx(cls, graph: Any, **options: Any) -> Dataset:
        """Import a NetworkX graph as two tables, whose columns are its attributes.

        Its nodes are the ids; those that are neither text nor whole numbers go by `str`. It takes
        the keywords of `from_tables`, such as `label="club"` or `edge_weight="weight"`.
        """
        folder = TemporaryFolder()
        tables = _networkx.as_tables(graph, folder.path)
        if "undirected" in options:
            tables.pop("directed", None)
        return cls.from_tables(**tables | options)

    @classmethod
    def from_pyg(cls, data: Any, *, edge_data: bool | None = None, **arguments: Any) -> Dataset:
        """Copy `edge_index`, `x`, `y` and the three masks of a PyG `Data` or `HeteroData`.

        With `edge_data=True` it copies `edge_attr`, `edge_weight` and the times too, which changes
        the model that is trained. Unless that is said either way, it warns of any that it leaves.
        The keyword arguments of `from_arrays` add to those, or replace them.
        """
        arrays = _ingest.arguments_of_pyg(data)
        carried = _ingest.edge_data_of_pyg(data)
        left_out = [name for name in carried if name not in arguments]
        if edge_data is None and left_out:
            warnings.warn(
                f"this graph has data that will not be used ({', '.join(left_out)}); "
                "Dataset.from_pyg(data, edge_data=True) takes that, and edge_data=False is quiet",
                stacklevel=2,
            )
        return cls.from_arrays(**arrays | (carried if edge_data else {}) | arguments)

    def __reduce__(self) -> tuple[Any, tuple[Path, str]]:
        if self._is_part:
            raise TypeError("a part cannot be pickled: only its own rank can read it")
        return _open_again, (self.path, self._native.fingerprint())

    def __deepcopy__(self, _: object) -> Dataset:
        return self  # It never changes, and a copy would not keep a temporary folder.

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{key}={self._info[key]}" for key in ("nodes", "edges", "features", "classes")
        )
        return f"Dataset({self._info['name']!r}, {counts})"

    def _repr_html_(self) -> str:
        return _notebook.dataset_html(self._info)

    @property
    def path(self) -> Path:
        """Its folder."""
        return self._path

    @property
    def node_types(self) -> list[str]:
        """A homogeneous graph has the one type "node"."""
        return [entry["name"] for entry in self._info["node_types"]]

    @property
    def relations(self) -> list[Relation]:
        """Each as (source type, name, destination type)."""
        return [tuple(entry["name"].split(":")) for entry in self._info["relations"]]

    @property
    def labelled_type(self) -> str | None:
        return self._info["labelled_type"]

    @property
    def num_classes(self) -> int:
        """Classes, or labels of a multi-label task; 0 without labels, and in a regression."""
        return self._info["classes"]

    @property
    def task(self) -> str | None:
        """One of "classification", "multilabel", "regression" and "link", if there is any."""
        return self._info["task"]

    @property
    def class_names(self) -> list[str] | None:
        """The name of each class, or of each target of a regression, if they have any."""
        return self._native.class_names()

    def num_nodes(self, node_type: str | None = None) -> int:
        return self._info["node_types"][self._type_number(node_type)]["nodes"]

    def num_features(self, node_type: str | None = None) -> int:
        return self._info["node_types"][self._type_number(node_type)]["features"]

    def features(self, node_type: str | None = None) -> Array | None:
        """The mapped, read-only features, if the type has any. bfloat16 is copied to float32."""
        self._need_whole("features()")
        table = self._native.features(self._type_number(node_type))
        return None if table is None else table_array(table)

    def feature_names(self, node_type: str | None = None) -> list[str] | None:
        """What each column of `features` is, such as "age" or "plan=team", if it came of tables."""
        return self._native.feature_names(self._type_number(node_type))

    def times(self, node_type: str | None = None) -> Array | None:
        """When each node came to be, if the type has times. Dates are given as Unix seconds."""
        stored = self._node_times(self._type_number(node_type))
        return None if stored is None or self._clock is None else self._clock.shown(stored)

    def labels(self) -> Array:
        """The mapped, read-only class of each node, or its row of flags. Negative is unknown.

        In a regression it is each node's amount, or its row of them, and NaN is unknown. Where
        timed examples or edges are labelled, they take the place of nodes, here and in `split`.
        """
        if targets := self._info["targets"]:
            amounts: Array = self._native.labels().view(np.float64)
            return amounts if targets == 1 else amounts.reshape(-1, targets)
        if self._info["multilabel"]:
            return self._native.labels().view(np.int8).reshape(-1, self.num_classes)
        return self._native.labels().view(np.int32)

    def split(self, name: str) -> NDArray[np.int64]:
        """The nodes of "train", "valid" or "test", ascending."""
        return self._native.split(name).view(np.uint32).astype(np.int64)

    def ids(self, node_type: str | None = None) -> Array:
        """Your own id of each node, or its number if it has none."""
        ids = self._native.ids(self._type_number(node_type))
        return np.array(ids, dtype=object) if isinstance(ids, list) else ids

    def edge_index(self, relation: Relation | None = None) -> NDArray[np.int64]:
        """A copy of a relation's edges as [2, edges], by destination. `e_id` is a column of it."""
        self._need_whole("edge_index()")
        known = self.relations
        if relation not in known and not (relation is None and len(known) == 1):
            raise ValueError(f"relation must be one of {known}, not {relation!r}")
        offsets, sources = self._native.csc(known.index(relation) if relation else 0)
        degrees: Array = np.diff(offsets.view(np.int64))
        return np.stack([sources.view(np.uint32), np.repeat(np.arange(len(degrees)), degrees)])

    @property
    def _is_typed(self) -> bool:
        return (self.node_types, self.relations) != ([_ingest.ONLY_TYPE], [_ingest.ONLY_RELATION])

    def _has_labels(self, node_type: int) -> bool:
        """Whether the labels are of these nodes themselves, and not of timed examples or edges."""
        return "labelled" not in self._info and self.labelled_type == self.node_types[node_type]

    def _node_times(self, node_type: int) -> Array | None:
        raw = self._native.node_times(node_type)
        return None if raw is None else raw.view(np.int64)

    @cached_property
    def _clock(self) -> Clock | None:
        has_dates = self._native.has_dates()
        if has_dates is None:
            return None
        native = self._native
        columns = [native.node_times(number) for number in range(len(self.node_types))]
        columns += [native.edge_data(number)["times"] for number in range(len(self.relations))]
        columns.append(native.example_times())
        return Clock.of(has_dates, (it.view(np.int64) for it in columns if it is not None))

    def _need_whole(self, what: str) -> None:
        if self._is_part:
            raise ValueError(
                f"{what} needs the whole graph, and {self.path} is in parts; "
                "read those with a loader, or open the whole data set"
            )

    def _place(self) -> Path:
        """Where the library can open this very graph again."""
        for place in (self._source, self._path):
            if (
                place.exists()
                and Dataset(place)._native.fingerprint() == self._native.fingerprint()
            ):
                return place
        raise ValueError(f"{self._path} has been replaced or removed since it was opened")

    def _type_number(self, node_type: str | None) -> int:
        known = self.node_types
        name = node_type or self.labelled_type or (known[0] if len(known) == 1 else None)
        if name not in known:
            raise ValueError(f"the node type must be one of {known}, not {name!r}")
        return known.index(name)


def open(path: PathLike) -> Dataset:
    """Open a data set, or any source or name that `graphmill import` knows, imported once.

    For the output of `graphmill partition`, every rank of `mpiexec` calls it and gets its own part.
    """
    return Dataset(path)


def _open_again(path: Path, fingerprint: str) -> Dataset:
    """Unpickle a data set, which must not turn into another that has taken its folder."""
    dataset = Dataset(path)
    if dataset._native.fingerprint() != fingerprint:
        raise ValueError(f"{path} has been replaced since it was opened; open it again")
    return dataset


def is_in_parts(data: Any) -> bool:
    """Whether `data` is a part, or the path of a graph in parts."""
    if isinstance(data, Dataset):
        return data._is_part
    return isinstance(data, str | os.PathLike) and _native.is_parts(Path(data))


def as_dataset(data: Any) -> Dataset:
    if isinstance(data, Dataset):
        return data
    return Dataset(data) if isinstance(data, str | os.PathLike) else Dataset.from_pyg(data)
