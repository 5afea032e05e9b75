"""`graphmill.train`, and what a run does afterwards."""

import json
import shutil
import signal
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import graphmill
import numpy as np
import pytest
import torch
from graphmill.pyg import NeighborLoader
from graphs import random_graph
from torch_geometric.nn import GraphSAGE


def train(data, out=None, **options):
    return graphmill.train(data, out, **{"epochs": 3, "hidden": 8, "progress": False} | options)


def test_it_gives_the_run_of_the_command_line(tmp_path, python):
    run = train("demo", tmp_path / "ours", recipe="gat", fanout=np.array([2, 3]), weight_decay=0)
    flags = "train demo --out theirs --recipe gat --num-neighbors 3,2 --epochs 3 --hidden 8 --json"
    *epochs, done = map(json.loads, python("-m", "graphmill", *flags.split()).splitlines())
    assert (tmp_path / "ours/model.safetensors").read_bytes() == (
        tmp_path / "theirs/model.safetensors"
    ).read_bytes()
    stored = graphmill.Run(tmp_path / "theirs")
    assert (
        run.scores
        == stored.scores
        == stored.evaluate()
        == {it: done[it] for it in ("metric", "valid", "test")}
    )
    assert [it["loss"] for it in run.history] == [it["loss"] for it in epochs]


def test_predictions_carry_the_users_labels_and_ids():
    data = random_graph(0, False)
    names, ids = np.array(["ant", "bee", "cat"]), [f"n{it}" for it in range(50)]
    dataset = graphmill.Dataset.from_pyg(data, y=names[data.y], ids=ids, train=data.flag)
    run = train(dataset)
    probabilities = run.predict(probabilities=True)
    assert run.predict().tolist() == names[probabilities.argmax(1)].tolist()
    np.testing.assert_allclose(
        run.predict(["n7", "n2", "n7"], probabilities=True), probabilities[[7, 2, 7]], atol=1e-6
    )
    np.testing.assert_allclose(run.embeddings(["n3"]), run.embeddings()[[3]], atol=1e-6)
    np.testing.assert_allclose(
        run.predict(torch.tensor([4]), data=data, probabilities=True), probabilities[[4]], atol=1e-6
    )
    assert run.embeddings([]).shape == (0, 8)
    with pytest.raises(ValueError, match="n99"):
        run.predict(["n99"])


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        ("plain", {"model": "sage", "num_neighbors": [2, 0, 2]}),
        ("plain", {"model": "gcn", "norm": "layer"}),
        ("plain", {"model": "gat", "heads": 2, "standardize": "always"}),
        ("plain", {"model": "rgcn"}),
        ("bare", {"model": "gat"}),
        ("typed", {"model": "sage", "norm": "layer", "num_layers": 3, "standardize": "always"}),
        (
            "typed",
            {"model": "sage", "featureless": "embedding", "relation_neighbors": {"marks": [0, 5]}},
        ),
        (
            "typed",
            {"model": "sage", "featureless": "embedding", "relation_neighbors": {"marks": [0, 0]}},
        ),
        ("typed", {"model": "rgcn", "relation_neighbors": {("author", "writes", "paper"): [0, 5]}}),
        ("typed", {"model": "rgcn", "featureless": "embedding", "num_layers": 3}),
        ("plain", {"model": "sage", "recipe": "deep", "input_dropout": 0.2}),
        ("plain", {"model": "gcn", "recipe": "deep", "norm": "none"}),
        ("bare", {"model": "gat", "recipe": "deep", "linear_head": False}),
        ("plain", {"model": "sage", "aggr": "max", "degree_inputs": True, "label_inputs": True}),
        ("plain", {"model": "rgat"}),
        ("typed", {"model": "sage", "recipe": "deep", "aggr": "sum", "degree_inputs": True}),
        ("typed", {"model": "rgcn", "aggr": "max", "label_inputs": True, "activation": "elu"}),
        ("typed", {"model": "rgat", "featureless": "embedding", "num_layers": 3}),
        ("typed", {"model": "rgat", "recipe": "deep", "num_layers": 2}),
        ("typed", {"model": "rgat", "relation_neighbors": {"writes": [0, 5]}}),
    ],
    ids=str,
)
def test_to_pyg_gives_the_same_probabilities(graph, options):
    data = random_graph(0, typed=graph == "typed")
    papers = data["paper"] if graph == "typed" else data
    papers.train_mask = papers.flag
    for store in data.node_stores:
        store.num_nodes = len(store.x)
        if graph == "bare" or (graph == "typed" and store is not papers):
            del store.x
    run = train(data, **options)
    model, expected = run.to_pyg(), torch.from_numpy(run.predict(probabilities=True))
    whole = (data.x_dict, data.edge_index_dict) if graph == "typed" else (data.x, data.edge_index)
    torch.testing.assert_close(model(*whole).softmax(1), expected)
    if options["model"] != "gcn":  # GCNConv takes the degrees of a batch, not of the graph.
        [it] = NeighborLoader(
            data, [-1] * 3, ("paper", [5, 8]) if graph == "typed" else [5, 8], batch_size=2
        )
        sampled = (
            (it.x_dict, it.edge_index_dict, it.n_id_dict)
            if graph == "typed"
            else (it.x, it.edge_index, it.n_id)
        )
        torch.testing.assert_close(model(*sampled)[:2].softmax(1), expected[[5, 8]])


@pytest.mark.parametrize("featureless", ["mean", "embedding"])
def test_to_pyg_refuses_a_sampled_batch_without_the_ids_of_a_featureless_type(featureless):
    data = random_graph(0, typed=True)
    data["paper"].train_mask = data["paper"].flag
    data["author"].num_nodes = len(data["author"].pop("x"))
    model = train(data, featureless=featureless).to_pyg()
    # The second batch has every paper in its own place, so only the edges give it away.
    for seeds in ([5, 8], range(40)):
        [batch] = NeighborLoader(data, [-1] * 2, ("paper", seeds), batch_size=40)
        for n_id in (None, {"paper": batch["paper"].n_id}):
            with pytest.raises(ValueError, match=r"'author' has no features.*n_id_dict"):
                model(batch.x_dict, batch.edge_index_dict, n_id)


def test_to_pyg_refuses_a_sampled_batch_of_a_graph_without_any_features():
    data = random_graph(0, typed=False)
    data.train_mask, data.num_nodes = data.flag, len(data.pop("x"))
    [batch] = NeighborLoader(data, [-1] * 2, [5, 8], batch_size=2)
    with pytest.raises(ValueError, match=r"batch\.n_id "):
        train(data).to_pyg()(None, batch.edge_index)


def test_to_pyg_keeps_apart_relations_whose_names_join_alike():
    torch.manual_seed(0)
    x = {name: torch.randn(9, 3) for name in ("a", "b", "x__b")}
    relations = [("a", "r__x", "b"), ("a", "r", "x__b"), ("x__b", "to", "b")]
    edges = {relation: torch.randint(9, (2, 20)) for relation in relations}
    labels = {"b": torch.arange(9) % 2}
    run = train(graphmill.Dataset.from_arrays(edges, x=x, y=labels, train=range(6)))
    expected = torch.from_numpy(run.predict(probabilities=True))
    torch.testing.assert_close(run.to_pyg()(x, edges).softmax(1), expected)


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8])
def test_a_mask_held_as_integers_is_never_read_as_node_ids(dtype):
    data = random_graph(0, typed=False)
    mask = data.flag.to(dtype)
    dataset = graphmill.Dataset.from_pyg(data, train=data.flag)
    data.train_mask = mask
    for name, attempt in {
        "train": lambda: graphmill.Dataset.from_pyg(data),
        "valid": lambda: graphmill.Dataset.from_arrays(
            data.edge_index, y=data.y, train=[3], valid=mask.numpy()
        ),
        "input_nodes": lambda: NeighborLoader(data, [2], mask),
        "nodes": lambda: graphmill.Loader(dataset, [2], mask.tolist()),
    }.items():
        with pytest.raises(ValueError, match=f"^{name} looks like a mask of 0 and 1"):
            attempt()
    with pytest.raises(TypeError, match="not a mask"):
        train(dataset).predict(mask)
    [batch] = NeighborLoader(data, [2], [1, 0, 1], batch_size=3)
    assert batch.n_id[:3].tolist() == [1, 0, 1]


def test_the_weights_fit_pygs_own_model():
    data = random_graph(0, False)
    data.train_mask = data.flag
    run, model = train(data), GraphSAGE(3, 8, 2, 3)
    model.load_state_dict(run.to_pyg().state_dict())
    np.testing.assert_allclose(
        model(data.x, data.edge_index).softmax(1).detach(),
        run.predict(probabilities=True),
        atol=1e-6,
    )


def test_several_runs():
    run = train("demo", runs=2, epochs=1)
    assert run.scores["test"] == np.mean([it.scores["test"] for it in run.runs])
    assert run.scores["test_std"] > 0


def test_a_notebook_gets_a_bar_that_redraws_one_line(monkeypatch, capsys):
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setattr("graphmill._progress.REDRAW_SECONDS", 0)
    train("demo", epochs=1, progress=True)
    printed = capsys.readouterr()
    assert "\repoch 1/1 [" in printed.out
    assert "batches/s" in printed.out
    assert "\repoch   1  loss" in printed.out
    assert printed.err == ""


def test_other_threads_run_meanwhile_and_ctrl_c_saves_a_checkpoint(tmp_path):
    def interrupt():
        while not (tmp_path / "run/checkpoint.safetensors").exists():
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    # A shell starts its background jobs with SIGINT ignored, and training would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        train("demo", tmp_path / "run", epochs=10**6)
    epochs = len(graphmill.Run(tmp_path / "run").history) + 2
    assert (
        train("demo", tmp_path / "run", resume=True, epochs=epochs).scores
        == train("demo", epochs=epochs).scores
    )


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"data": "nowhere"}, FileNotFoundError, "nowhere"),
        ({"data": 5}, TypeError, "not int"),
        ({"hiden": 3}, TypeError, "hiden.*num_neighbors"),
        ({"epochs": "a"}, TypeError, "epochs"),
        ({"num_epochs": 2}, TypeError, "given already"),
        ({"model": "gin"}, ValueError, "gin"),
        ({"dropout": 2}, ValueError, "dropout"),
        ({"lr": float("nan")}, ValueError, "lr"),
        ({"lr": 1e30}, FloatingPointError, "NaN"),
        ({"recipe": "fast"}, ValueError, "sage-wide"),
        ({"resume": True}, ValueError, "out"),
        ({"threads": -1}, ValueError, "threads"),
    ],
)
def test_errors_arrive_as_fitting_exceptions(arguments, kind, words):
    with pytest.raises(kind, match=words):
        train(**{"data": "demo"} | arguments)


def test_storage_keywords_change_no_result():
    memory = graphmill.train("demo", epochs=1, progress=False)
    disk = graphmill.train("demo", epochs=1, progress=False, cpu_cache_size="1MiB", memory=64)
    assert disk.history[0]["train_hit_rate"] > 0
    assert (disk.scores, disk.history[0]["loss"]) == (memory.scores, memory.history[0]["loss"])


def test_a_run_stays_open_between_predictions_and_threads_share_it(tmp_path):
    shutil.copytree(graphmill.open("demo").path, tmp_path / "data")
    run = train(tmp_path / "data", tmp_path / "run")
    everything = run.predict(probabilities=True)
    shutil.rmtree(tmp_path / "data")

    ids = graphmill.open("demo").ids()

    def ask(node):
        return run.predict(ids[[node, 0]], probabilities=True)

    with ThreadPoolExecutor(8) as pool:
        for node, answer in enumerate(pool.map(ask, range(200))):
            assert np.array_equal(answer, everything[[node, 0]])


def test_a_run_that_is_open_sees_the_weights_of_further_training(tmp_path):
    run = train("demo", tmp_path / "run", epochs=1, eval_every=0)
    before = run.embeddings()
    longer = train("demo", tmp_path / "run", epochs=2, eval_every=0, resume=True)
    assert np.array_equal(run.embeddings(), longer.embeddings())
    assert not np.array_equal(run.embeddings(), before)
