"""`graphmill.pyg.NeighborLoader` as a loader: order, seeds, arrays of all kinds, and errors."""

import pickle

import graphmill
import numpy as np
import pytest
import torch
from graphmill.pyg import NeighborLoader
from graphs import random_graph, small
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE


def seeds(loader):
    return [batch.n_id[: batch.batch_size].tolist() for batch in loader]


def samples(loader):
    return [batch.e_id.tolist() for batch in loader]


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_prefetching_keeps_the_order(threads):
    loader = NeighborLoader(random_graph(0, False), [2], range(10), batch_size=3, threads=threads)
    assert (seeds(loader), len(loader)) == ([[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]], 4)


def test_shuffle_drop_last_and_input_id():
    data, nodes = random_graph(0, False), torch.arange(10, 20)
    loader = NeighborLoader(
        data, [2], nodes, batch_size=3, shuffle=True, drop_last=True, num_workers=9, pin_memory=True
    )
    assert [len(it) for it in seeds(loader)] == [3] * len(loader) == [3, 3, 3]
    assert all(torch.equal(nodes[it.input_id], it.n_id[:3]) for it in loader)
    assert all(
        torch.equal(it.input_id, it.n_id[: it.batch_size])
        for it in NeighborLoader(data, [2], data.flag, batch_size=7)
    )


def test_each_pass_is_a_new_epoch_and_seeds_repeat_them_at_any_thread_count():
    data = random_graph(0, False)

    def two_epochs(**arguments):
        loader = NeighborLoader(data, [2, 2], batch_size=8, shuffle=True, **arguments)
        return samples(loader), samples(loader)

    first, second = two_epochs(seed=3, threads=1)
    assert first != second
    assert two_epochs(seed=3, threads=8) == (first, second) != two_epochs(seed=4)
    resumed = NeighborLoader(data, [2, 2], batch_size=8, shuffle=True, seed=3)
    resumed.set_epoch(1)
    assert samples(resumed) == second

    torch.manual_seed(1)
    first, second = two_epochs()
    torch.manual_seed(1)
    assert two_epochs() == (first, second) == two_epochs(generator=torch.Generator().manual_seed(1))
    assert first != second


def test_attributes_of_any_type_and_layout():
    frozen = np.arange(12, dtype=np.float32).reshape(6, 2)
    frozen.flags.writeable = False
    attributes = {
        "frozen": frozen,
        "strided": torch.arange(36.0).view(6, 6)[:, ::2],
        "transposed": torch.arange(18).view(3, 6).t(),
        "fortran": np.asfortranarray(frozen),
        "no_columns": torch.empty(6, 0),
        "complex": torch.randn(6, dtype=torch.complex128),
        "small": torch.arange(6, dtype=torch.uint8),
        "node_index": torch.arange(12).view(2, 6),
        "words": list("abcdef"),
        "texts": np.array(list("abcdef")),
        "sparse": torch.eye(6).to_sparse(),
        "learned": torch.randn(6, 2, requires_grad=True),
    }
    edge_index = torch.tensor([[5, 2], [3, 5], [0, 4]], dtype=torch.int32).t()
    [batch] = NeighborLoader(
        Data(edge_index=edge_index, num_nodes=6, **attributes),
        [-1, -1],
        np.array([2, 9], np.int32)[:1],
    )
    assert (batch.n_id.tolist(), batch.num_nodes, batch.edge_index.dtype) == (
        [2, 5, 3],
        3,
        torch.int32,
    )
    assert (batch.words, batch.texts.tolist()) == (list("cfd"), list("cfd"))
    assert batch.node_index.tolist() == [[2, 5, 3], [8, 11, 9]]
    for key in attributes.keys() - {"words", "texts", "node_index"}:
        whole = (
            attributes[key].to_dense()
            if torch.is_tensor(attributes[key])
            else torch.tensor(attributes[key])
        )
        torch.testing.assert_close(batch[key].to_dense(), whole[[2, 5, 3]], rtol=0, atol=0)
    batch.learned.sum().backward()
    assert attributes["learned"].grad[:, 0].tolist() == [0, 0, 1, 1, 0, 1]


def test_empty_graphs_and_empty_inputs():
    data = small(nodes=2, x=torch.ones(2, 3), edge_attr=torch.empty(0, 4))
    [batch] = NeighborLoader(data, [3, 3], batch_size=5)
    assert (batch.x.shape, batch.edge_index.shape, batch.edge_attr.shape) == (
        (2, 3),
        (2, 0),
        (0, 4),
    )
    for nothing in ([], torch.zeros(2, dtype=torch.bool), np.empty(0, np.int32)):
        assert list(NeighborLoader(data, [3], nothing)) == []
    assert list(NeighborLoader(small(nodes=0), [3])) == []
    assert seeds(NeighborLoader(data, [])) == [[0], [1]]


def test_transform_applies_and_each_epoch_sees_the_current_attributes():
    data = small((0, 1), nodes=2, x=torch.zeros(2, 1), n_id=torch.tensor([70, 80]))
    loader = NeighborLoader(
        data, [1], [1], transform=lambda batch: (batch.n_id.tolist(), batch.x.sum().item())
    )
    assert list(loader) == [([80, 70], 0)]
    data.x = torch.ones(2, 1)
    assert list(loader) == [([80, 70], 2)]
    data.x, data.num_nodes = torch.ones(1, 1), 1
    with pytest.raises(ValueError, match="make a new loader"):
        list(loader)


def test_a_batch_stays_valid_for_as_long_as_it_is_held():
    # Large enough for buffers that are reused.
    data = small(nodes=40_000, x=torch.arange(40_000.0)[:, None].repeat(1, 256))
    held = [
        batch.x
        for at, batch in enumerate(NeighborLoader(data, [1], batch_size=2000))
        if at % 5 == 0
    ]
    assert [(it.min().item(), it.max().item()) for it in held] == [
        (at, at + 1999) for at in range(0, 40_000, 10_000)
    ]


@pytest.mark.parametrize("typed", [False, True])
def test_a_data_set_gives_what_its_pyg_object_does(typed):
    data = random_graph(0, typed)
    if typed:
        del data["author"].y, data["tag"].y, data["tag"].x
        data["tag"].num_nodes = 6
    dataset = graphmill.Dataset.from_pyg(data, train=[4, 9])
    [ours] = NeighborLoader(dataset, [-1, -1], "train", batch_size=2)
    [other] = NeighborLoader(data, [-1, -1], ("paper", [4, 9]) if typed else [4, 9], batch_size=2)
    for found, expected in zip(ours.node_stores, other.node_stores, strict=True):
        assert (found.num_nodes, found.num_sampled_nodes) == (
            expected.num_nodes,
            expected.num_sampled_nodes,
        )
        for key in {"n_id", "x", "y"} & set(expected.keys()):
            torch.testing.assert_close(
                found[key][found.n_id.argsort()], expected[key][expected.n_id.argsort()]
            )
    store, nodes = (ours["cites"], ours["paper"].n_id) if typed else (ours, ours.n_id)
    assert (
        nodes[store.edge_index].tolist()
        == dataset.edge_index(dataset.relations[0])[:, store.e_id].tolist()
    )


@pytest.mark.parametrize("node", [9, -1])
def test_an_id_out_of_range_is_given_with_the_range(node):
    with pytest.raises(ValueError, match=f"seed node {node} .* from 0 to 7"):
        NeighborLoader(small(nodes=8, time=torch.arange(8)), [1], [0, node], time_attr="time")
    for edge in [(0, node), (node, 0)]:
        with pytest.raises(ValueError, match=f"edge_index: node {node} of edge 1 .* from 0 to 7"):
            NeighborLoader(small((0, 1), edge, nodes=8), [1])


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"sampler": [3, 50]}, ValueError, "the index 50, and the loader has 50 inputs"),
        ({"sampler": range(3), "distributed": True}, ValueError, "takes no sampler"),
        ({"sampler": range(3), "shuffle": True}, ValueError, "shuffle"),
        ({"neighbor_sampler": object(), "seed": 1}, ValueError, "graphmill's own sampler"),
        ({"collate_fn": print}, TypeError, "collate_fn"),
        ({"batchsize": None}, TypeError, "'batchsize'"),
        ({"distributed": True}, ValueError, "torchrun"),
        ({"data": (1, 2)}, TypeError, "FeatureStore"),
        ({"data": Data(adj_t=torch.eye(2), num_nodes=2)}, ValueError, "must be sparse"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"batch_size": None}, TypeError, "batch_size"),
        ({"num_neighbors": 5}, TypeError, "num_neighbors"),
        ({"num_neighbors": [-2]}, ValueError, "num_neighbors"),
        (
            {"num_neighbors": [2**31], "replace": True, "batch_size": 50},
            MemoryError,
            "num_neighbors",
        ),
        ({"input_nodes": [0.5]}, TypeError, "input_nodes"),
        ({"input_nodes": [True]}, ValueError, "mask of 1 nodes"),
        ({"subgraph_type": "all"}, ValueError, "subgraph_type"),
        ({"subgraph_type": "induced", "disjoint": True}, ValueError, "disjoint"),
        ({"temporal_strategy": "first"}, ValueError, "temporal_strategy"),
        ({"input_time": torch.zeros(50)}, ValueError, "time_attr"),
        ({"time_attr": "edge_time"}, ValueError, "input_time"),
        ({"time_attr": "time", "input_time": [1]}, ValueError, "input_time"),
        ({"time_attr": "edge_weight"}, TypeError, "time_attr must hold integers"),
        ({"time_attr": "when"}, ValueError, "'when'"),
        ({"weight_attr": "mass"}, ValueError, "'mass'"),
        ({"weight_attr": "edge_attr"}, ValueError, "300 weights"),
        (
            {"data": small((0, 1), nodes=2, w=torch.tensor([-1.0])), "weight_attr": "w"},
            ValueError,
            "weight of edge 0",
        ),
        ({"data": random_graph(0, True)}, ValueError, "input_nodes must name"),
        (
            {"data": random_graph(0, True), "num_neighbors": {"cites": [1]}},
            ValueError,
            "no fan-outs for",
        ),
    ],
)
def test_what_is_wrong_or_unsupported_is_named(arguments, kind, words):
    with pytest.raises(kind, match=words):
        list(NeighborLoader(**{"data": random_graph(0, False), "num_neighbors": [2]} | arguments))


def test_it_serves_where_pygs_loader_is_expected():
    data, model = random_graph(0, False), GraphSAGE(3, 4, 2).eval()
    loader = NeighborLoader(data, [-1], batch_size=7)
    with loader.enable_cpu_affinity():
        torch.testing.assert_close(model.inference(loader), model(data.x, data.edge_index))
    loader.data = data.clone().apply(torch.zeros_like, "x")
    assert not next(iter(loader)).x.any()

    loader = NeighborLoader(data, [2], data.flag.nonzero(), batch_size=7, shuffle=True, seed=1)
    samples(loader)
    assert samples(pickle.loads(pickle.dumps(loader))) == samples(loader)
