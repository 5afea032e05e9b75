"""`graphmill.Loader`, and layer-wise inference on top of it."""

import graphmill
import numpy as np
import pytest
import torch
from graphs import random_graph
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GATConv, HeteroConv, SAGEConv


@pytest.fixture(scope="module")
def demo():
    return graphmill.open("demo")


def test_blocks_are_edges_of_the_graph_and_chain_from_the_input_to_the_seeds(demo):
    known = set(map(tuple, demo.edge_index().T.tolist()))
    batch = next(iter(graphmill.Loader(demo, [2, 5], [9, 9, 4], batch_size=3)))
    first, last = batch.blocks
    assert isinstance(batch.x, np.ndarray)
    assert not batch.x.flags.owndata
    assert (batch.seeds.tolist(), batch.batch_size, batch.loss_weight) == ([9, 9, 4], 3, 1 / 3)
    assert np.array_equal(first.n_id[: first.num_dst], last.n_id)
    assert np.array_equal(batch.x, demo.features()[first.n_id])
    assert (batch.y.dtype, batch.y.tolist()) == (np.int64, demo.labels()[[9, 9, 4]].tolist())
    for block, fanout in [(last, 2), (first, 5)]:
        assert set(map(tuple, block.n_id[block.edge_index].T.tolist())) <= known
        assert np.bincount(block.edge_index[1]).max() == fanout


@pytest.mark.parametrize("sampler", ["neighbor", "labor"])
def test_it_draws_the_batches_that_train_does(demo, sampler):
    """With weights that do not move, each epoch's loss is the same in PyG's layers."""
    shared = {"batch_size": 700, "sampler": sampler, "seed": 5}
    run = graphmill.train(
        demo, num_neighbors=[3, 2], lr=1e-30, dropout=0, epochs=2, progress=False, **shared
    )
    convs = run.to_pyg().convs.children()
    first, last = convs
    loader = graphmill.Loader(demo, [3, 2], "train", shuffle=True, device="cpu", **shared)
    for epoch in run.history:
        total = 0
        for batch in loader:
            x, (outer, inner) = batch.x, batch.blocks
            x = first((x, x[: outer.num_dst]), outer.edge_index).relu()
            total += cross_entropy(
                last((x, x[: inner.num_dst]), inner.edge_index), batch.y, reduction="sum"
            ).item()
        assert total / 5000 == pytest.approx(epoch["loss"], abs=2e-6)


def test_a_typed_graph_gives_dicts_and_half_precision_stays():
    x = {"a": torch.randn(3, 2).to(torch.bfloat16), "b": torch.randn(2, 5).half()}
    edges = {("b", "to", "a"): [[0, 1], [2, 2]], ("c", "to", "b"): [[0], [1]]}
    dataset = graphmill.Dataset.from_arrays(edges, x, {"a": [[0, 1], [1, 1], [1, -1]]})
    [batch] = graphmill.Loader(
        dataset, {("b", "to", "a"): [-1, 0], ("c", "to", "b"): [0, 1]}, [2], device="cpu"
    )
    assert batch.blocks[0].num_dst == {"a": 1, "b": 2, "c": 0}
    assert batch.blocks[0].edge_index["c", "to", "b"].tolist() == [[0], [1]]
    torch.testing.assert_close(batch.x, {"a": x["a"][[2]], "b": x["b"]}, rtol=0, atol=0)
    torch.testing.assert_close(batch.y, torch.tensor([[1.0, -1.0]]))
    [batch] = graphmill.Loader(dataset, [1], [2])
    assert np.array_equal(batch.x["a"], x["a"][[2]].float())


ACCELERATORS = [it for it in ("cuda", "xpu", "mps") if getattr(torch, it).is_available()]


@pytest.mark.parametrize("device", ["meta", *ACCELERATORS])
def test_batches_move_to_a_device_in_order(demo, device):
    here, there = (
        graphmill.Loader(demo, [3], "train", device=it, seed=0) for it in ("cpu", device)
    )
    for expected, found in zip(here, there, strict=True):
        for a, b in [
            (expected.x, found.x),
            (expected.y, found.y),
            (expected.blocks[0].edge_index, found.blocks[0].edge_index),
        ]:
            assert (b.device.type, b.shape, b.dtype) == (device, a.shape, a.dtype)
            assert device == "meta" or torch.equal(a, b.cpu())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"nodes": [20_000]}, "20000 .* from 0 to 19999"),
        ({"nodes": "val"}, "'train', 'valid' and 'test'"),
        ({"node_type": "user"}, "'user'"),
        ({"num_neighbors": []}, "num_neighbors"),
        ({"sampler": "saint"}, "sampler"),
        ({"batch_dependency": 4}, "sampler='labor'"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_wrong_argument_is_named(demo, arguments, words):
    with pytest.raises(ValueError, match=words):
        graphmill.Loader(demo, **{"num_neighbors": [2]} | arguments)


def test_layerwise_inference_equals_the_whole_graph_at_once():
    data = random_graph(0, False)
    dataset, data.y = graphmill.Dataset.from_pyg(data), torch.rand(50)
    first, last = GATConv(3, 4, heads=2), SAGEConv(8, 2)
    expected = last(first(data.x, data.edge_index).relu(), data.edge_index).detach()
    for graph, x in [(data, None), (dataset, None), (dataset, data.x)]:
        found = graphmill.layerwise_inference(
            [first, last], graph, x, activation=torch.relu, batch_size=7
        )
        torch.testing.assert_close(found, expected)


def test_layerwise_inference_on_a_typed_graph():
    data = random_graph(0, True)
    del data["author"].y, data["tag"].y
    first = HeteroConv({it: SAGEConv(3, 4) for it in data.edge_types})
    last = HeteroConv({it: SAGEConv(4, 2) for it in data.edge_types if it[0] != "tag"})
    with torch.no_grad():
        expected = last(
            {k: v.relu() for k, v in first(data.x_dict, data.edge_index_dict).items()},
            data.edge_index_dict,
        )
    torch.testing.assert_close(
        graphmill.layerwise_inference([first, last], data, activation=torch.relu, batch_size=7),
        expected,
    )


@pytest.mark.parametrize("policy", ["lookahead", "sieve", "s3-fifo", "lru", "clock"])
def test_features_on_disk_give_the_same_batches_and_the_cache_lasts(demo, policy):
    def loader(**storage):
        return graphmill.Loader(demo, [5, 5], "train", shuffle=True, seed=1, **storage)

    memory = loader()
    small = loader(cpu_cache_size="256KiB", cache_policy=policy)
    large = loader(cpu_cache_size=0.01, cache_policy=policy)
    for _ in range(2):
        for expected, *others in zip(memory, small, large, strict=True):
            assert all(np.array_equal(it.x, expected.x) for it in others)
    assert memory.hit_rate is None
    assert small.hit_rate < 0.5 < 0.95 < large.hit_rate


def test_the_pyg_loader_reads_a_data_set_from_disk_and_refuses_to_for_tensors(demo):
    batches = graphmill.pyg.NeighborLoader(demo, [3], "valid", batch_size=900, features_on="disk")
    for batch in batches:
        assert np.array_equal(batch.x.numpy(), demo.features()[batch.n_id.numpy()])
    assert batches.hit_rate > 0
    with pytest.raises(ValueError, match="Dataset"):
        graphmill.pyg.NeighborLoader(random_graph(0, False), [3], features_on="disk")
    with pytest.raises(ValueError, match="cache_policy is for features on disk"):
        graphmill.Loader(demo, [3], features_on="cpu", cache_policy="lru")
    with pytest.raises(ValueError, match="cpu_cache_size"):
        graphmill.Loader(demo, [3], cpu_cache_size="plenty")
