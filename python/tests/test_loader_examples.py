"""`graphmill.Loader` beyond plain nodes: pairs, times, derived features and a device's cache."""

import graphmill
import numpy as np
import pyarrow as pa
import pytest
import torch
from graphmill import Dataset, Loader

BUYS = ("user", "buys", "item")


def edges_of(block, relation=None):
    """As pairs of node numbers."""
    if relation is None:
        return set(map(tuple, block.n_id[block.edge_index].T.tolist()))
    sources, destinations = block.edge_index[relation]
    ends = block.n_id[relation[0]][sources], block.n_id[relation[2]][destinations]
    return set(zip(*(it.tolist() for it in ends), strict=True))


def test_a_pair_and_its_reverse_carry_no_message():
    path = Dataset.from_arrays([[0, 1], [1, 2]], undirected=True)
    [batch] = Loader(path, [-1, -1], pairs=[[0], [1]])
    assert [edges_of(block) for block in batch.blocks] == [{(2, 1), (1, 2)}, {(2, 1)}]

    shop = Dataset.from_arrays({BUYS: [[0, 0, 1], [0, 1, 0]]}, undirected=True)
    [batch] = Loader(shop, [-1], pairs=[[0], [0]], relation="buys")
    assert edges_of(batch.blocks[0], BUYS) == {(1, 0)}
    assert edges_of(batch.blocks[0], ("item", "rev_buys", "user")) == {(1, 0)}


def test_pairs_and_negatives_are_rows_of_the_output():
    dataset = graphmill.open("demo-links")
    source, _, destination = dataset._info["target_relations"][0].split(":")
    loader = Loader(dataset, [3, 3], pairs="train", negatives=4, batch_size=500, shuffle=True)
    seen = []
    for batch in loader:
        last = batch.blocks[-1]
        assert batch.pairs[0].max() < last.num_dst[source]
        assert max(batch.pairs[1].max(), batch.negatives.max()) < last.num_dst[destination]
        assert np.array_equal(last.n_id[source][batch.pairs[0]], batch.seeds[:, 0])
        assert np.array_equal(last.n_id[destination][batch.pairs[1]], batch.seeds[:, 1])
        assert (batch.negatives.shape, batch.y) == ((batch.batch_size, 4), None)
        seen += map(tuple, batch.seeds.tolist())
    edges = dataset.edge_index(tuple(dataset._info["target_relations"][0].split(":")))
    assert sorted(seen) == sorted(map(tuple, edges.T.tolist()))


def test_labelled_edges_bring_their_labels():
    rows = np.arange(60)
    table = pa.table({"src": rows % 10, "dst": rows // 10 + 10, "stars": rows % 3})
    dataset = Dataset.from_tables(None, table, edge_label="stars", progress=False)
    [batch] = Loader(dataset, [-1], pairs="train", shuffle=True)
    sources, destinations = dataset.ids()[batch.seeds].T
    assert batch.y.tolist() == ((sources + 10 * (destinations - 10)) % 3).tolist()
    # All training edges are in the batch, and the graph lacks the others.
    assert batch.batch_size == len(dataset.split("train")) > 0
    assert not any(it.size for it in batch.blocks[0].edge_index.values())


def timed_graph(later_destination=None):
    random = np.random.default_rng(0)
    ends, times = random.integers(30, size=(2, 600)), random.integers(100, size=600)
    if later_destination is not None:
        ends[1, times > 50] = later_destination
    x = random.random((30, 2))
    return Dataset.from_arrays(ends, x, edge_time=times), ends, times


@pytest.mark.parametrize("given", [{"nodes": range(30)}, {"pairs": [range(30), range(29, -1, -1)]}])
def test_ranks_get_the_negatives_and_the_neighbours_of_one_process(given, monkeypatch):
    given = (
        given | {"time": np.arange(30) % 7 + 60} | ({"negatives": 2} if "pairs" in given else {})
    )

    def drawn(**more):
        [batch] = Loader(timed_graph()[0], [2], seed=3, **given, **more)
        [block] = batch.blocks
        sources, destinations = block.edge_index
        columns = block.n_id[sources], block.n_id[destinations], batch.time[destinations]
        return set(zip(*(it.tolist() for it in columns), strict=True))

    alone = drawn(batch_size=30)
    shares = []
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "3")
        shares.append(drawn(batch_size=10, distributed=True))
    assert set.union(*shares) == alone != shares[0]


def test_a_node_sees_up_to_its_time_and_a_pair_only_what_is_earlier():
    dataset, ends, times = timed_graph()
    for loader, last in [
        (Loader(dataset, [-1, -1], [7], time=50), 50),
        (Loader(dataset, [-1, -1], pairs=[[7], [7]], time=50), 49),
    ]:
        [batch] = loader
        assert set(batch.time.tolist()) == {last}
        for block in batch.blocks:
            is_seen = (times <= last) & np.isin(ends[1], block.n_id[: block.num_dst])
            assert edges_of(block) == set(map(tuple, ends[:, is_seen].T.tolist()))
        assert np.array_equal(batch.x, dataset.features()[batch.blocks[0].n_id])

    [batch] = Loader(dataset, [1], [7], time=50, sampler="latest")
    earlier = np.flatnonzero((ends[1] == 7) & (times <= 50))
    assert edges_of(batch.blocks[0]) == {(ends[0, earlier[times[earlier].argmax()]], 7)}


def test_what_comes_later_changes_no_sample():
    def sample(dataset):
        [batch] = Loader(dataset, [2, 2], time=np.arange(30) + 21, seed=0)
        return [(it.n_id.tolist(), it.edge_index.tolist()) for it in batch.blocks]

    assert sample(timed_graph()[0]) == sample(timed_graph(later_destination=3)[0])


def test_timed_examples_bring_their_times_and_labels():
    dataset = graphmill.open("demo-shop")
    batch = next(iter(Loader(dataset, [5, 5], "test", batch_size=50, device="cpu")))
    assert batch.y.tolist() == dataset.labels()[dataset.split("test")[:50]].tolist()
    timed = [name for name in dataset.node_types if dataset.times(name) is not None]
    nodes = batch.blocks[0].n_id
    ages = [batch.time[name].numpy() - dataset.times(name)[nodes[name]] for name in timed]
    assert np.concatenate(ages).min() >= 0

    [batch] = Loader(dataset, [1], [0], time=np.datetime64("2031-01-01"))
    assert (batch.time[dataset.labelled_type][0], batch.y) == (1_924_992_000, None)


def shop_with_featureless_users():
    random = np.random.default_rng(0)
    buys = random.integers([200, 50], size=(2000, 2)).T
    x = torch.tensor(random.random((50, 4))).to(torch.bfloat16)
    counts = {"user": 200, "item": 50}
    return Dataset.from_arrays({BUYS: buys}, {"item": x}, num_nodes=counts, undirected=True)


@pytest.mark.parametrize("features_on", ["cpu", "disk"])
def test_a_type_without_features_takes_the_mean_of_its_neighbours(features_on):
    dataset = shop_with_featureless_users()
    given = {"node_type": "user", "features_on": features_on}
    assert list(next(iter(Loader(dataset, [2], **given))).x) == ["item"]
    loader = Loader(dataset, [2], featureless="mean", **given)
    [batch] = loader
    users, items = dataset.edge_index(BUYS)
    expected = [dataset.features("item")[items[users == user]].mean(0) for user in range(200)]
    np.testing.assert_allclose(batch.x["user"], expected, rtol=1e-2)
    assert loader.num_features("user") == 4


@pytest.mark.parametrize("features_on", ["cpu", "disk"])
@pytest.mark.parametrize(("size", "least", "most"), [(0, 0, 0), ("1KiB", 0.3, 0.9), (1, 1, 1)])
def test_a_cache_on_the_device_changes_no_batch(features_on, size, least, most):
    def loader(**more):
        given = {"node_type": "user", "featureless": "mean", "device": "cpu", "batch_size": 16}
        return Loader(dataset, [2, 2], seed=1, features_on=features_on, **given, **more)

    dataset = shop_with_featureless_users()
    cached = loader(gpu_cache_size=size)
    for found, expected in zip(cached, loader(), strict=True):
        torch.testing.assert_close(found.x, expected.x, rtol=0, atol=0)
    assert least <= cached.gpu_hit_rate <= most


def test_the_cache_lies_on_the_device():
    loader = Loader("demo", [2], "train", device="meta", gpu_cache_size="100KiB")
    batch = next(iter(loader))
    assert (batch.x.device.type, len(batch.x)) == ("meta", len(batch.blocks[0].n_id))
    assert loader.gpu_hit_rate > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"negatives": 1}, "need pairs"),
        ({"pairs": [[0], [1]], "nodes": [0]}, "either pairs"),
        ({"pairs": "train"}, "holds no pairs"),
        ({"pairs": [[0], [10**6]]}, "out of range"),
        ({"pairs": [[0], [1]], "relation": "buys"}, "relation must name one of"),
        ({"data": "demo-links", "nodes": "train"}, "holds pairs"),
        ({"time": 3}, "has no times"),
        ({"sampler": "latest"}, "a data set with times"),
        ({"gpu_cache_size": 1}, "needs a device"),
        ({"featureless": "embedding"}, "torch.nn.Embedding"),
        ({"featureless": "mean", "features": False}, "reads no features"),
        (
            {"data": shop_with_featureless_users(), "pairs": [[0], [0]], "relation": BUYS}
            | {"featureless": "mean"},
            "each 'user' would hold",
        ),
        ({"data": "demo-shop", "sampler": "labor"}, "a data set without times"),
        ({"data": "demo-shop", "featureless": "mean"}, "later rows"),
        ({"data": "demo-shop", "nodes": [0], "time": "soon"}, "must hold dates"),
        ({"data": "demo-shop", "nodes": [0], "time": 1.7e12}, "seconds since 1970"),
        ({"data": "demo-shop", "nodes": [0], "time": [1, 2]}, "one for each of the 1"),
    ],
)
def test_what_is_wrong_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        Loader(**{"data": "demo", "num_neighbors": [2]} | arguments)
