"""Using a trained model."""

from __future__ import annotations

import importlib
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from graphmill import _native, _notebook
from graphmill._arrays import Array, as_array, is_mask_of_numbers, is_tensor, whole_number
from graphmill._dataset import Dataset, PathLike, as_dataset, is_in_parts
from graphmill._progress import Progress
from graphmill._scores import Scores
from graphmill._temporary import TemporaryFolder
from graphmill._tuning import Tuning

NPY_HEADER_BYTES = 4096
# For each kind of frame, the module and the function that read a Parquet file into one.
FRAME_READERS = {
    "pandas": ("pandas", "read_parquet"),
    "polars": ("polars", "read_parquet"),
    "arrow": ("pyarrow.parquet", "read_table"),
}


def checked_threads(threads: int | None) -> int | None:
    return None if threads is None else whole_number(threads, "threads", 1)


def refuse_parts(data: Any, command: str) -> None:
    if is_in_parts(data):
        raise ValueError(
            "graphmill's own models use parts from the command line: give the whole data set as "
            f"`data`, or run `mpiexec -n RANKS graphmill {command}`"
        )


def _as_texts(ids: Iterable[Any], name: str = "ids") -> list[str]:
    if isinstance(ids, str):
        raise TypeError(f"{name} must be a list of ids, not the text {ids!r}")
    return [str(it) for it in (as_array(ids) if is_tensor(ids) else ids)]


def _as_time(time: Any) -> str | None:
    return None if time is None else str(time)


class _Triplet(NamedTuple):
    source: str
    name: str
    destination: str


class _Asked(NamedTuple):
    what: str
    ids: list[str] | None
    at: str | None


class _OpenedModel(NamedTuple):
    predictor: _native.Predictor
    # What tells the weights that it read from those that further training puts in their place.
    version: tuple[int, ...]
    # A fork must not use a predictor that another thread of its parent was using.
    process: int


class Run:
    """A trained model: the result of `train` or `tune`, or `Run(folder)` for one that is stored.

    Where a method takes `data`, that is another graph with the same types and features, in any form
    that `train` takes; the default is the graph of training.

    The first call that predicts anything opens the model and the graph of training, and they
    stay open. After that a few ids cost only their neighbourhood, and threads may share the run.
    """

    def __init__(self, path: PathLike, *, threads: int | None = None) -> None:
        self._set_up(Path(path), threads, keep=None)
        if not (self.path / "run.json").is_file():
            raise FileNotFoundError(f"{self.path} is not a run: there is no run.json")

    def _set_up(self, path: Path, threads: int | None, keep: object) -> None:
        # `keep` holds the temporary folders that the run lies in and reads.
        self._path, self._threads, self._keep = path.resolve(), checked_threads(threads), keep
        self._outcome: dict[str, Any] | None = None
        self._runs: list[Run] = []
        self._opened: _OpenedModel | None = None

    def __reduce__(self) -> tuple[type[Run], tuple[Path]]:
        return Run, (self.path,)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, scores={self.scores}, baseline={self.scores.baseline})"

    def _repr_html_(self) -> str:
        return _notebook.run_html(self.path, self.scores, len(self.history))

    def _lines(self, event: str) -> list[dict[str, Any]]:
        path = self.path / "metrics.jsonl"
        lines = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [line for line in lines if line.pop("event") == event]

    @property
    def path(self) -> Path:
        """Its folder."""
        return self._path

    @property
    def scores(self) -> Scores:
        """The scores as training ended. Empty if it has not ended."""
        return Scores(self._outcome or next(iter(self._lines("done")), {}))

    @property
    def history(self) -> list[dict[str, Any]]:
        """Per epoch: `epoch`, `loss`, `train`, `valid` and `seconds`; where they were taken,
        `valid_loss` and `test`."""
        return self._lines("epoch")

    @property
    def runs(self) -> list[Run]:
        """After `runs=N`, the run of each seed."""
        return self._runs or [self]

    @property
    def tuning(self) -> Tuning | None:
        """After `tune`: its trials, the winner's command, and the scores without edges."""
        return Tuning.read(self.path)

    def _call(self, function: Any, data: Any, *more: Any) -> tuple[Any, Dataset | None]:
        """Returns the data set too: a temporary one lasts only while it is held."""
        command = "evaluate" if function is _native.evaluate else "predict"
        refuse_parts(self._trained_on() if data is None else data, command)
        dataset = None if data is None else as_dataset(data)
        with Progress(shows_notes=False) as shown:
            run = (self.path, dataset and dataset._place(), self._threads)
            return function(run, shown, *more), dataset

    def _model_version(self) -> tuple[int, ...]:
        try:
            status = (self.path / "model.safetensors").stat()
        except OSError:
            return ()  # The library says what is wrong with the run.
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _own_predictor(self) -> _native.Predictor:
        """The model on the graph of training, opened again only if its weights were replaced."""
        opened = self._opened
        version = self._model_version()
        if opened is None or opened.version != version or opened.process != os.getpid():
            predictor, _ = self._call(_native.Predictor, None)
            opened = self._opened = _OpenedModel(predictor, version, os.getpid())
        return opened.predictor

    def _predictor(self, data: Any) -> tuple[_native.Predictor, Dataset | None]:
        """The model on `data`, and that data set if it is not the run's own."""
        if data is None:
            return self._own_predictor(), None
        return self._call(_native.Predictor, data)

    def _record(self) -> dict[str, Any]:
        return json.loads((self.path / "run.json").read_text(encoding="utf-8"))

    def _trained_on(self) -> Any:
        try:
            return self._record()["data"]
        except (OSError, ValueError, LookupError, TypeError):
            return None  # The library says what is wrong with the run.

    def evaluate(self, data: Any = None, *, metric: str | None = None, as_of: Any = None) -> Scores:
        """Score the validation and test splits, by default under the run's own metric.

        On a graph with times, `as_of` ends the data at a date or a number, so that a later example
        is answered as it would have been then.
        """
        return Scores(json.loads(self._call(_native.evaluate, data, metric, _as_time(as_of))[0]))

    def _is_mask(self, ids: Any, texts: list[str]) -> bool:
        """Whether `ids`, which read as `texts`, have a truth value or a 0 or 1 for each node."""
        if set(texts) <= {"True", "False"}:
            return bool(as_array(ids).dtype == np.bool_)
        if not set(texts) <= {"0", "1"}:
            return False
        record = self._record()
        if "task" not in record:
            return False
        counts = {entry["name"]: entry["count"] for entry in record["node_types"]}
        return is_mask_of_numbers(as_array(ids), counts[record["task"]["node_type"]])

    def _asked(self, what: str, ids: Iterable[Any] | None, at: Any = None) -> _Asked:
        texts = None if ids is None else _as_texts(ids)
        if texts and self._is_mask(ids, texts):
            raise TypeError("ids must be a list of ids, not a mask; index the result with the mask")
        return _Asked(what, texts, _as_time(at))

    def _frame(self, asked: _Asked, data: Any, kind: str) -> Any:
        if kind not in FRAME_READERS:
            raise ValueError(f"frame must be one of {list(FRAME_READERS)}, not {kind!r}")
        module, function = FRAME_READERS[kind]
        read = getattr(importlib.import_module(module), function)
        predictor, _held = self._predictor(data)
        folder = TemporaryFolder()
        file = folder.path / "predictions.parquet"
        with Progress(shows_notes=False) as shown:
            predictor.predict_table(asked, file, shown)
        # From memory, since a frame could otherwise keep a mapping of the file.
        return read(io.BytesIO(file.read_bytes()))

    def _output(self, asked: _Asked, data: Any) -> Array:
        predictor, _held = self._predictor(data)
        with Progress(shows_notes=False) as shown:
            raw = predictor.predict(asked, shown)
        header = io.BytesIO(raw[:NPY_HEADER_BYTES].tobytes())
        np.lib.format.read_magic(header)
        shape, _, dtype = np.lib.format.read_array_header_1_0(header)
        return raw[NPY_HEADER_BYTES:].view(dtype).reshape(shape)

    def predict(
        self,
        ids: Iterable[Any] | None = None,
        *,
        data: Any = None,
        probabilities: bool = False,
        at: Any = None,
        frame: str | None = None,
    ) -> Any:
        """The label of each node of the labelled type, or of those with your own `ids`.

        Labels are the class names where there are any, else class numbers; in a multi-label task,
        a row of 0 and 1. With `probabilities`, it is a column per class. A regression gives amounts
        in the label's own units, with a column per target if there are several.

        A forecast is made `at` a date or a number, by default the end of the data. A model of
        labelled edges answers for each edge of the data set.

        With `frame="pandas"`, `"polars"` or `"arrow"`, the result is such a table, with the columns
        that `graphmill predict` writes: your ids, the prediction, its confidence and the split.
        """
        asked = self._asked("probabilities" if probabilities else "labels", ids, at)
        if frame is not None:
            return self._frame(asked, data, frame)
        output = self._output(asked, data)
        are_classes = output.dtype == np.int64
        names = self._record()["task"]["class_names"] if are_classes else None
        return np.array(names, dtype=object)[output] if names else output

    def embeddings(
        self, ids: Iterable[Any] | None = None, *, data: Any = None, node_type: str | None = None
    ) -> Array:
        """The output of the last hidden layer, for the same nodes as `predict`.

        For a model of links, these are the rows that its decoder scores, of the nodes of
        `node_type`. That may be left out if the links join only one.
        """
        record = self._record()
        if "links" not in record:
            if node_type not in (None, record["task"]["node_type"]):
                raise ValueError(f"this model embeds {record['task']['node_type']!r} nodes only")
            return self._output(self._asked("embeddings", ids), data)

        predictor, held = self._predictor(data)
        if ids is None:
            ends = {end for it in self._link_relations() for end in (it.source, it.destination)}
            if node_type is None and len(ends) > 1:
                raise ValueError(f"give a node_type; the links join {sorted(ends)}")
            ids = (held or as_dataset(self._trained_on())).ids(node_type or ends.pop())
        with Progress(shows_notes=False) as shown:
            rows = predictor.embeddings(_as_texts(ids), node_type, shown)
        return rows.reshape(-1, record["settings"]["hidden"])

    def _link_relations(self) -> list[_Triplet]:
        relations = self._record()["links"]["relations"]
        return [_Triplet(*relation["triplet"].split(":")) for relation in relations]

    def score_pairs(
        self,
        src: Iterable[Any],
        dst: Iterable[Any],
        *,
        relation: str | None = None,
        data: Any = None,
    ) -> Array:
        """Under a model of links, the score of each pair of your own ids in `src` and `dst`.

        A higher score is a likelier link; it is no probability. A task on several relations needs
        the name of a `relation`.
        """
        sources = _as_texts(src, "src")
        destinations = _as_texts(dst, "dst")
        if len(sources) != len(destinations):
            raise ValueError(f"src has {len(sources)} ids, and dst has {len(destinations)}")
        predictor, _held = self._predictor(data)
        with Progress(shows_notes=False) as shown:
            return predictor.scores(list(zip(sources, destinations, strict=True)), relation, shown)

    def recommend(
        self, ids: Iterable[Any], k: int, *, relation: str | None = None, data: Any = None
    ) -> list[list[tuple[Any, float]]]:
        """Under a model of links, for each of the sources `ids`, its `k` best destinations.

        Each is its id and its score, the best first. The pairs of the training and validation
        splits are left out, so a list may be shorter. `relation` is as for `score_pairs`.
        """
        length = whole_number(k, "k", 1)
        predictor, _held = self._predictor(data)
        with Progress(shows_notes=False) as shown:
            return predictor.top(_as_texts(ids), length, relation, shown)

    def to_pyg(self, data: Any = None) -> Any:
        """The model as a torch module of PyG layers, in evaluation mode.

        `model(x, edge_index)` gives the logits, or a regression's amounts with a column per target.
        On a typed graph it takes dicts, and gives those of the labelled type. It standardises as
        training did, and holds the inputs that graphmill made for node types without features:
        leave those out of `x` (or pass None). Unless the edges are those of the whole graph, as on
        a sampled batch, pass `n_id` (or `n_id_dict`) too. The same goes for a model that reads
        degrees or training labels, which it also holds.
        """
        from graphmill._pyg_model import TrainedModel

        exported, _held = self._call(_native.export, data)
        return TrainedModel(self._record(), exported, Dataset(exported["dataset"])).eval()
