"""Times and the data of edges, from Python."""

import datetime

import graphmill
import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCNConv

NODES, EDGES = 120, 900
QUICK = {"hidden": 16, "progress": False}


def arrays():
    random = np.random.default_rng(0)
    return {
        "edge_index": random.integers(0, NODES, (2, EDGES)),
        "x": random.normal(size=(NODES, 3)).astype(np.float32),
        "y": np.arange(NODES) % 2,
        "train": range(80),
        "valid": range(80, 100),
        "test": range(100, NODES),
    }


def test_features_of_edges_reach_the_model():
    given = arrays()
    telling = given["y"][given["edge_index"][1], None].astype(np.float32)
    dataset = graphmill.Dataset.from_arrays(**given, edge_attr=telling)
    assert graphmill.train(dataset, **QUICK).scores["test"] > 0.9


def test_weights_count_as_in_pygs_gcn():
    from safetensors.torch import load_file

    given = arrays()
    edge_index = given["edge_index"][:, given["edge_index"][0] != given["edge_index"][1]]
    weights = np.random.default_rng(1).random(edge_index.shape[1]).astype(np.float32)
    dataset = graphmill.Dataset.from_arrays(
        **given | {"edge_index": edge_index}, edge_weight=weights
    )
    settings = {"model": "gcn", "num_neighbors": [2], "standardize": "never", "epochs": 2}
    run = graphmill.train(dataset, progress=False, **settings)
    stored = load_file(run.path / "model.safetensors")
    conv = GCNConv(3, 2)
    conv.load_state_dict({name.removeprefix("convs.0."): it for name, it in stored.items()})
    logits = conv(*map(torch.tensor, (given["x"], edge_index, weights)))
    expected = logits.softmax(1).detach()
    np.testing.assert_allclose(run.predict(probabilities=True), expected, atol=1e-5)


def test_a_prediction_at_a_time_sees_no_later_edge():
    given = arrays()
    times = np.datetime64("2024-01-01") + np.arange(EDGES) % 100
    run = graphmill.train(
        graphmill.Dataset.from_arrays(**given, edge_time=times), **QUICK, epochs=1
    )
    day = datetime.date(2024, 2, 1)
    is_seen = times <= np.datetime64(day)
    earlier = graphmill.Dataset.from_arrays(
        given["edge_index"][:, is_seen], given["x"], edge_time=times[is_seen]
    )
    expected = run.predict(at=day, probabilities=True)
    assert np.array_equal(run.predict(at=day, data=earlier, probabilities=True), expected)
    assert not np.array_equal(run.predict(probabilities=True), expected)
    assert run.evaluate(as_of=day, metric="roc-auc") != run.evaluate(metric="roc-auc")
    with pytest.raises(ValueError, match="each example sees its own past"):
        graphmill.layerwise_inference([], earlier)


def test_from_pyg_takes_the_data_of_edges_when_asked_and_else_warns():
    edge_index = torch.tensor([[0, 1, 2], [1, 0, 1]])
    plain = Data(torch.ones(4, 1), edge_index, torch.ones(3, 2), time=torch.arange(3))
    typed = HeteroData(user={"num_nodes": 3, "time": torch.arange(3)}, item={"num_nodes": 2})
    typed["user", "buys", "item"].update({"edge_index": edge_index, "edge_weight": torch.ones(3)})
    for data, names, carried in [
        (plain, "edge_attr, edge_time", {"features", "times"}),
        (typed, "edge_weight, node_time", {"weighted"}),
    ]:
        with pytest.warns(UserWarning, match=names):
            without = graphmill.Dataset.from_pyg(data)
        taken = graphmill.Dataset.from_pyg(data, edge_data=True)
        [more], [usual] = taken._info["relations"], without._info["relations"]
        assert set(more) - set(usual) == carried


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"edge_weight": -np.ones(EDGES)}, "is no weight"),
        ({"edge_attr": np.ones((5, 2))}, "5 rows, but there are 900 edges"),
        ({"edge_time": np.full(EDGES, np.inf)}, "is no time"),
        ({"edge_time": np.arange(EDGES), "node_time": np.full(NODES, 1.7e9)}, "write them alike"),
    ],
)
def test_wrong_data_of_edges_is_refused(keywords, complaint):
    with pytest.raises(ValueError, match=complaint):
        graphmill.Dataset.from_arrays(**arrays(), **keywords)
