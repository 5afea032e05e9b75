"""Training graphmill's own models, and searching for the best one."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from graphmill import _cuda, _native
from graphmill._arrays import whole_number
from graphmill._dataset import PathLike, as_dataset, is_in_parts
from graphmill._epochs import storage_settings
from graphmill._progress import Progress
from graphmill._run import Run, checked_threads, refuse_parts
from graphmill._temporary import TemporaryFolder

# Only parts have a remote cache, and `train` takes none.
STORAGE_KEYS = ({*_native.storage_keywords()} - {"remote_cache_size"}) | {"device", "precision"}
OPTIONS = dict(_native.option_keywords())
ALIASES = {alias.replace("-", "_"): name for name in OPTIONS for alias in OPTIONS[name]}
ALIASES["fanout"] = "num_neighbors"


def _plain(value: Any) -> Any:
    """What JSON can hold of a value, which may be an array or a tensor."""
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else ":".join(key): _plain(it) for key, it in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(it) for it in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _training_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are given, under their own names and as JSON can hold them."""
    given: dict[str, Any] = {}
    for spelled, value in keywords.items():
        key = ALIASES.get(spelled, spelled)
        value = _plain(value)
        if key in given:
            raise TypeError(f"{spelled} is another name for an option that is given already")
        if value is None:
            continue
        if key.replace("-", "_") not in OPTIONS:
            raise TypeError(f"there is no option {key}; there are {', '.join(OPTIONS)}")
        if isinstance(value, float) and not np.isfinite(value):
            raise ValueError(f"{key} must be a finite number, not {value}")
        if key == "num_neighbors" and isinstance(value, int):
            value = [value]
        given[key] = value[::-1] if spelled == "fanout" else value
    return given


def _settings(
    recipe: str | None, config: PathLike | None, options: dict[str, Any]
) -> dict[str, Any]:
    if recipe is not None and config is not None:
        raise ValueError("give recipe or config, not both")
    storage = storage_settings(**{key: options.pop(key, None) for key in STORAGE_KEYS})
    if storage.get("device", "cpu") != "cpu":
        _cuda.prepare()
    return {
        "recipe": recipe,
        "config": config,
        "options": json.dumps(_training_options(options)),
        "storage": storage,
    }


Callback = Callable[[dict[str, Any]], object]


class _Callbacks(NamedTuple):
    """Each takes a line of JSON, and says whether training is to end."""

    on_step: Callable[[str], bool] | None
    on_epoch: Callable[[str], bool] | None


def _of_lines(callback: Callback | None, name: str) -> Callable[[str], bool] | None:
    if callback is None:
        return None
    if not callable(callback):
        raise TypeError(f"{name} must be a function of one argument, not {callback!r}")

    def ends_training(line: str) -> bool:
        entry = json.loads(line)
        del entry["event"]
        answer = callback(entry)
        # Not any true value, since `lambda it: file.write(...)` returns a number.
        return _plain(answer) is True

    return ends_training


@dataclass(frozen=True)
class _Job:
    """The arguments that `train` and `tune` share."""

    data: Any
    out: PathLike | None
    resume: bool
    threads: int | None
    progress: bool

    def run(self, command: Callable[..., str], settings: dict[str, Any]) -> Run:
        if self.resume and self.out is None:
            raise ValueError("resume needs out, the folder of the run")
        dataset = None if isinstance(self.data, str | os.PathLike) else as_dataset(self.data)
        temporary = TemporaryFolder() if self.out is None else None
        folder = temporary.path / "run" if temporary else Path(self.out or "")
        threads = checked_threads(self.threads)
        with Progress(self.progress, self.progress) as shown:
            source = dataset._place() if dataset else Path(self.data)
            outcome = command(source, (folder, self.resume), settings, threads, shown)

        def opened(path: Path) -> Run:
            run = Run.__new__(Run)
            run._set_up(path, threads, keep=(dataset, temporary))
            return run

        run = opened(folder)
        run._outcome = json.loads(outcome)
        run._runs = [opened(folder / f"seed-{seed}") for seed in shown.seeds]
        return run


def train(
    data: Any,
    out: PathLike | None = None,
    *,
    recipe: str | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    threads: int | None = None,
    progress: bool = True,
    on_step: Callback | None = None,
    on_epoch: Callback | None = None,
    **options: Any,
) -> Run:
    """Train as `graphmill train` does. Ctrl-C saves a checkpoint, then raises KeyboardInterrupt.

    Args:
        data: A `Dataset`, a path for `graphmill.open`, or a PyG `Data` or `HeteroData`.
        out: The folder of the run. By default it is temporary, and lasts as long as the result.
        progress: Whether to show the settings, a progress bar and a line per epoch. The lines
            that `log_every` asks for are shown either way.
        on_step: Called after each step with a dict of `step`, `loss`, `train` and `seconds`, while
            training waits. If it returns True, training ends there, and the best model so far is
            kept and tested. If it raises, a checkpoint is saved and the exception goes on to you.
        on_epoch: The same after each epoch, with its entry of `Run.history`.
        **options: The flags of the command line, such as `model="gat", num_neighbors=[10, 5]`.
    """
    if copies := _native.launched_copies():
        raise ValueError(
            f"graphmill.train is the work of one process, and {copies[1]} copies were started; "
            f"to train together, run `mpiexec -n {copies[1]} graphmill train DATA --out RUN`, "
            "and open the result with graphmill.Run"
        )
    refuse_parts(data, "train")
    job = _Job(data, out, resume, threads, progress)
    callbacks = _Callbacks(_of_lines(on_step, "on_step"), _of_lines(on_epoch, "on_epoch"))
    return job.run(partial(_native.train, callbacks=callbacks), _settings(recipe, config, options))


def tune(
    data: Any,
    out: PathLike | None = None,
    *,
    trials: int | None = None,
    recipe: str | None = None,
    config: PathLike | None = None,
    resume: bool = False,
    threads: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Search as `graphmill tune` does, and return the best trial, whose `tuning` lists them all.

    Args:
        trials: How many models to try. By default, the size of the graph decides.
        **options: Those of `train`, like the other arguments. What they give stays fixed.
    """
    if copies := _native.launched_copies():
        raise ValueError(
            f"graphmill.tune is the work of one process, and {copies[1]} copies were started"
        )
    if is_in_parts(data):
        raise ValueError("graphmill.tune is the work of one process: give it the whole data set")
    trials = None if trials is None else whole_number(trials, "trials", 1)
    job = _Job(data, out, resume, threads, progress)
    return job.run(partial(_native.tune, trials=trials), _settings(recipe, config, options))
