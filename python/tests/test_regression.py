"""Labels that are amounts, from arrays to predictions."""

import copy
import pickle

import graphmill
import numpy as np
import pytest
import torch
from graphmill.pyg import NeighborLoader
from graphs import random_graph

NODES = np.arange(50)
SPLITS = {"train": NODES[:30], "valid": NODES[30:40], "test": NODES[40:]}


def train(data, **options):
    return graphmill.train(data, **{"epochs": 3, "hidden": 8, "progress": False} | options)


def with_amounts(targets):
    data = random_graph(0, False)
    y = (data.x[:, :targets].double() * torch.tensor([100.0, 0.01])[:targets] - 7).numpy()
    y[[3, 45], 0] = np.nan
    y = y[:, 0] if targets == 1 else y
    return data, y, graphmill.Dataset.from_arrays(data.edge_index, data.x, y, **SPLITS)


@pytest.mark.parametrize("targets", [1, 2])
def test_amounts_come_back_in_their_own_units_from_every_door(targets):
    data, y, dataset = with_amounts(targets)
    assert (dataset.task, dataset.num_classes) == ("regression", 0)
    np.testing.assert_array_equal(dataset.labels(), y)

    run = train(dataset, metric="mae")
    predicted = run.predict()
    assert (predicted.shape, predicted.dtype) == (y.shape, np.float64)
    np.testing.assert_array_equal(run.predict([7, 2]), predicted[[7, 2]])
    errors = np.abs(predicted - y)[SPLITS["test"]]
    assert run.scores["test"] == pytest.approx(np.nanmean(errors, axis=0).mean())

    of_torch = run.to_pyg()(data.x, data.edge_index).detach().numpy()
    np.testing.assert_allclose(of_torch, predicted.reshape(50, targets), rtol=1e-4, atol=1e-4)
    with pytest.raises(ValueError, match="needs classes"):
        run.predict(probabilities=True)


@pytest.mark.parametrize("targets", [1, 2])
def test_the_loaders_give_amounts_as_floats(targets):
    _, y, dataset = with_amounts(targets)
    batch = next(iter(NeighborLoader(dataset, [2], input_nodes="test", batch_size=4)))
    assert batch.y.dtype == torch.float32
    np.testing.assert_array_equal(batch.y, y[batch.n_id].astype(np.float32))
    batch = next(iter(graphmill.Loader(dataset, [2], "test", batch_size=4)))
    np.testing.assert_array_equal(batch.y, y[40:44].astype(np.float32))


def test_whole_numbers_are_amounts_only_if_the_task_says_so():
    edges, y = [[0, 1], [1, 2]], [3.0, -1.0, 2.0]
    assert graphmill.Dataset.from_arrays(edges, y=y).labels().tolist() == [3, -1, 2]
    assert graphmill.Dataset.from_arrays(edges, y=y).task == "classification"
    assert graphmill.Dataset.from_arrays(edges, y=y, task="regression").labels().tolist() == y
    for wrong, task, cause in [
        (y, "ranking", "not one of"),
        (y, "multilabel", "are for classification"),
        (["a", "b", "c"], "regression", "holds text"),
        ([0.5, np.inf, 1], None, "infinite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            graphmill.Dataset.from_arrays(edges, y=wrong, task=task)


def test_scores_carry_the_baseline_and_every_metric():
    _, y, dataset = with_amounts(1)
    run = train(dataset)
    scores = run.evaluate(metric="mae")
    known = np.sort(y[SPLITS["train"]])[:29]
    assert scores.baseline == pytest.approx(np.nanmean(np.abs(y[SPLITS["test"]] - known[14])))
    assert scores.by_metric == run.scores.by_metric
    assert (run.scores["metric"], scores["test"]) == ("r2", scores.by_metric["mae"])
    for copied in (copy.deepcopy(scores), pickle.loads(pickle.dumps(scores))):
        assert (copied, copied.baseline) == (scores, scores.baseline)
    with pytest.raises(ValueError, match="choose from mae, rmse, r2"):
        run.evaluate(metric="accuracy")
