"""Callbacks of training, and what a notebook shows."""

import json
from pathlib import Path

import graphmill
import nbformat
import numpy as np
import pytest
import torch
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"
STEPS = 5


@pytest.fixture(scope="module")
def dataset():
    random = np.random.default_rng(0)
    x = random.random((100, 4))
    splits = {"train": range(50), "valid": range(50, 75), "test": range(75, 100)}
    edges = random.integers(100, size=(2, 300))
    return graphmill.Dataset.from_arrays(edges, x, x[:, 0] > 0.5, **splits)


def train(dataset, out=None, **more):
    options = {"epochs": 4, "batch_size": 50 // STEPS, "hidden": 8, "progress": False}
    return graphmill.train(dataset, out, **options | more)


def weights(run):
    return (run.path / "model.safetensors").read_bytes()


def test_callbacks_see_every_step_and_epoch_and_change_nothing(dataset, capsys):
    steps, epochs = [], []
    run = train(dataset, on_step=steps.append, on_epoch=lambda it: epochs.append(it) or 1)
    assert [it["step"] for it in steps] == list(range(1, 4 * STEPS + 1))
    assert np.mean([it["loss"] for it in steps[:STEPS]]) == pytest.approx(epochs[0]["loss"])
    assert epochs == run.history
    assert capsys.readouterr().err == ""
    plain = train(dataset)
    assert weights(run) == weights(plain)
    assert (run.path / "config.toml").read_text() == (plain.path / "config.toml").read_text()


@pytest.mark.parametrize(
    ("callback", "key", "number", "steps"),
    [("on_step", "step", 7, 7), ("on_step", "step", 10, 10), ("on_epoch", "epoch", 2, 10)],
)
def test_a_callback_ends_training_as_max_steps_would(
    dataset, tmp_path, callback, key, number, steps
):
    run = train(dataset, tmp_path, **{callback: lambda it: torch.tensor(it[key]) == number})
    limited = train(dataset, max_steps=steps)
    assert (weights(run), run.scores) == (weights(limited), limited.scores)
    assert [it["loss"] for it in run.history] == [it["loss"] for it in limited.history]
    assert graphmill.Run(tmp_path).scores == run.scores
    assert weights(train(dataset, tmp_path, resume=True)) == weights(train(dataset))


def test_each_of_several_runs_is_ended_by_itself(dataset):
    runs = train(dataset, runs=2, on_epoch=lambda it: it["epoch"] == 2).runs
    assert [len(run.history) for run in runs] == [2, 2]


@pytest.mark.parametrize(
    ("callback", "key", "number", "steps"),
    [("on_step", "step", 7, 7), ("on_epoch", "epoch", 2, 10), ("on_epoch", "epoch", 4, 20)],
)
def test_an_exception_reaches_the_caller_and_leaves_the_run_whole(
    dataset, tmp_path, callback, key, number, steps
):
    def fail(entry):
        if entry[key] == number:
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        train(dataset, tmp_path, **{callback: fail})
    assert graphmill.Run(tmp_path).predict().shape == (100,)
    later = []
    resumed = train(dataset, tmp_path, resume=True, on_step=later.append)
    assert [it["step"] for it in later] == list(range(steps + 1, 4 * STEPS + 1))
    assert weights(resumed) == weights(train(dataset))


def test_a_callback_that_is_none_of_that_is_refused_before_anything_is_written(dataset, tmp_path):
    with pytest.raises(TypeError, match="on_epoch must be a function"):
        train(dataset, tmp_path / "run", on_epoch=[print])
    assert not (tmp_path / "run").exists()


def test_the_users_text_stays_text(tmp_path):
    name = "<b onclick=x>"
    edges = {(name, "<i>", name): [[0, 1], [1, 0]]}
    dataset = graphmill.Dataset.from_arrays(edges, y={name: ["<u>", "b"]}, train=[0, 1])
    run = graphmill.train(dataset, tmp_path / "<s>", epochs=1, progress=False)
    page = dataset._repr_html_() + run._repr_html_()
    assert "&lt;b onclick=x&gt;" in page
    assert not any(tag in page for tag in (name, "<i>", "<u>", "<s>"))


def test_the_notebook_runs_and_shows_a_data_set_and_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": EXAMPLES}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    _, dataset, run, predictions = (it["data"]["text/html"] for it in outputs if "data" in it)
    assert ("4,000" in dataset, "Trivial predictor" in run, "p_yes" in predictions) == (True,) * 3
    assert "epoch   1" in json.dumps(outputs)
    assert [it for it in outputs if it.get("name") == "stderr"] == []


def test_the_tensorboard_example(python, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    python(EXAMPLES / "watch_in_tensorboard.py", "--epochs", 2)
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    losses = logs.Scalars("loss")
    assert [it.step for it in losses] == list(range(1, len(losses) + 1))
    assert losses[-1].value < losses[0].value
    assert [it.step for it in logs.Scalars("valid")] == [1, 2]


def test_the_optuna_example(python):
    printed = python(EXAMPLES / "prune_with_optuna.py", "--trials", 6, "--epochs", 3)
    assert 1 <= int(printed.split()[0]) <= 4
