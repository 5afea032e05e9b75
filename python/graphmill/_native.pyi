from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from graphmill import _examples
from graphmill._epochs import NativeColumn, Settings
from graphmill._ingest import Edges, Nodes
from numpy.typing import NDArray

__all__ = [
    "VERSION",
    "Dataset",
    "Epoch",
    "Gatherer",
    "Graph",
    "Loader",
    "Negatives",
    "Predictor",
    "command_line",
    "end_job",
    "end_job_on_exit",
    "evaluate",
    "export",
    "fail_job",
    "import_arrays",
    "import_flags",
    "import_tables",
    "is_parts",
    "join_job",
    "launched_copies",
    "option_keywords",
    "prefer_cuda_libraries_in",
    "ranks_on_machine",
    "schema_as_toml",
    "share_of_cores",
    "storage_keywords",
    "train",
    "tune",
    "write_parquet",
]

_Bytes: TypeAlias = NDArray[np.uint8]
# Its bytes, the name of its type, and its width.
_Table: TypeAlias = tuple[_Bytes, str, int]
# Its name, the name of its type, its shape, and its bytes.
_Array: TypeAlias = tuple[str, str, Sequence[int], _Bytes]
# Gets each event as JSON.
_Observer: TypeAlias = Callable[[str], None]
# Its folder, other data, and the threads.
_Run: TypeAlias = tuple[Path, Path | None, int | None]
# Names and values that must be the same on all ranks.
_Facts: TypeAlias = Sequence[tuple[str, str]]

VERSION: str

def is_parts(path: Path) -> bool: ...
def launched_copies() -> tuple[int, int] | None: ...
def ranks_on_machine() -> int | None: ...
def share_of_cores() -> int: ...
def join_job(timeout: float | None) -> tuple[int, int, int | None]: ...
def fail_job(message: str) -> None: ...
def end_job(status: int) -> None: ...
def end_job_on_exit() -> bool: ...

@type_check_only
class EdgeData(TypedDict):
    weights: _Bytes | None
    rows: _Bytes | None
    features: _Table | None
    times: _Bytes | None

@type_check_only
class Target(TypedDict):
    relation: int
    reverse: int | None

@type_check_only
class LinkPairs(TypedDict):
    sources: NDArray[np.int64]
    destinations: NDArray[np.int64]
    times: NDArray[np.int64] | None

@final
class Dataset:
    def __new__(cls, path: Path, observer: _Observer) -> Dataset: ...
    @property
    def info(self) -> str: ...
    def fingerprint(self) -> str: ...
    def features(self, node_type: int) -> _Table | None: ...
    def labels(self) -> _Bytes: ...
    def class_names(self) -> list[str] | None: ...
    def split(self, name: str) -> _Bytes: ...
    def feature_names(self, node_type: int) -> list[str] | None: ...
    def has_dates(self) -> bool | None: ...
    def node_times(self, node_type: int) -> _Bytes | None: ...
    def edge_data(self, relation: int) -> EdgeData: ...
    def example_nodes(self) -> _Bytes | None: ...
    def example_times(self) -> _Bytes | None: ...
    def targets(self) -> list[Target]: ...
    def link_pairs(self, split: str, target: int) -> LinkPairs: ...
    def ids(self, node_type: int) -> NDArray[np.int64] | list[str]: ...
    def csc(self, relation: int) -> tuple[_Bytes, _Bytes]: ...

def import_arrays(
    out: Path,
    nodes: Sequence[Nodes],
    edges: Sequence[Edges],
    labelled: tuple[str, _Array, list[str] | None, str | None, Sequence[_Array]] | None,
    undirected: bool,
    observer: _Observer,
) -> None: ...

@type_check_only
class ImportFlag(TypedDict):
    name: str
    is_switch: bool
    is_list: bool

def import_flags() -> list[ImportFlag]: ...
def import_tables(words: Sequence[str], observer: _Observer) -> None: ...
def schema_as_toml(schema: str) -> str: ...
def write_parquet(stream: object, out: Path) -> None: ...

@final
class Graph:
    @staticmethod
    def of_dataset(dataset: Dataset, by_time: bool, by_weight: bool, threads: int) -> Graph: ...
    @staticmethod
    def of_edges(
        node_counts: Sequence[int], relations: Sequence[dict[str, Any]], threads: int
    ) -> Graph: ...

@type_check_only
class Sample(TypedDict):
    nodes: list[_Bytes]
    nodes_per_hop: list[list[int]]
    owners: list[_Bytes]
    times: list[_Bytes]
    edge_index: list[_Bytes]
    edge_ids: list[_Bytes]
    edges_per_hop: list[list[int]]

@type_check_only
class Lookup(TypedDict):
    slots: _Bytes
    missed: _Bytes

@type_check_only
class Batch(TypedDict):
    places: _Bytes
    loss_weight: float
    samples: list[Sample]
    ends: list[_Bytes]
    columns: list[_Bytes]
    lookups: list[Lookup]

@final
class Epoch:
    def __iter__(self) -> Epoch: ...
    def __next__(self) -> Batch: ...

@final
class Negatives:
    def __new__(
        cls,
        per_pair: float,
        sources: _examples.Candidates | None,
        destinations: _examples.Candidates,
    ) -> Negatives: ...

@final
class Loader:
    def __new__(
        cls,
        graph: Graph,
        examples: _examples.Nodes | _examples.Pairs,
        settings: Settings,
        facts: _Facts | None = None,
        observer: _Observer | None = None,
    ) -> Loader: ...
    def hit_rate(self) -> float | None: ...
    def remote_hit_rate(self) -> float | None: ...
    def tables(self) -> list[_Table | None]: ...
    def take_kept_rows(self) -> list[_Table | None]: ...
    def __len__(self) -> int: ...
    def epoch(
        self,
        key: tuple[int, int],
        columns: Sequence[NativeColumn],
        batches: Sequence[NDArray[np.int64]] | None = None,
        facts: _Facts | None = None,
    ) -> Epoch: ...

@final
class Gatherer:
    def __new__(cls) -> Gatherer: ...
    def gather(
        self, table: _Bytes, row_bytes: int, rows: NDArray[np.int64], threads: int
    ) -> _Bytes: ...

@type_check_only
class Module(TypedDict):
    path: str
    kind: str
    sizes: list[int]
    switches: dict[str, bool]
    role: str
    subject: int

@type_check_only
class Layer(TypedDict):
    modules: list[Module]
    summed: list[int]
    is_activated: bool
    is_residual: bool

@type_check_only
class Side(TypedDict):
    role: str
    node_type: int
    table: _Table
    index: NDArray[np.uint32]

@type_check_only
class Exported(TypedDict):
    parameters: list[tuple[str, list[int], NDArray[np.float32]]]
    layers: list[Layer]
    activation: str
    aggregation: str
    relations: list[str]
    inputs: list[_Table | None]
    sides: list[Side]
    dataset: Path

@final
class Predictor:
    def __new__(cls, run: _Run, observer: _Observer) -> Predictor: ...
    def predict(self, asked: object, observer: _Observer) -> _Bytes: ...
    def predict_table(self, asked: object, out: Path, observer: _Observer) -> None: ...
    def scores(
        self, pairs: Sequence[tuple[str, str]], relation: str | None, observer: _Observer
    ) -> NDArray[np.float32]: ...
    def top(
        self, ids: Sequence[str], length: int, relation: str | None, observer: _Observer
    ) -> list[list[tuple[int | str, float]]]: ...
    def embeddings(
        self, ids: Sequence[str], node_type: str | None, observer: _Observer
    ) -> NDArray[np.float32]: ...

def option_keywords() -> list[tuple[str, list[str]]]: ...
def storage_keywords() -> list[str]: ...
def prefer_cuda_libraries_in(folders: list[str]) -> None: ...
def command_line(program: Sequence[str], words: Sequence[str]) -> int: ...
def train(
    data: Path,
    output: tuple[Path, bool],
    settings: dict[str, Any],
    threads: int | None,
    observer: _Observer,
    callbacks: object,
) -> str: ...
def tune(
    data: Path,
    output: tuple[Path, bool],
    settings: dict[str, Any],
    threads: int | None,
    observer: _Observer,
    trials: int | None,
) -> str: ...
def evaluate(run: _Run, observer: _Observer, metric: str | None, as_of: str | None) -> str: ...
def export(run: _Run, observer: _Observer) -> Exported: ...
