"""Against PyG's own loaders, which needs pyg-lib and torch-sparse (`bench/install_peers.sh`)."""

import graphmill.pyg
import pytest
import torch
import torch_geometric
from graphs import canonical, random_graph, seeds_of, stores
from torch_geometric.sampler import NegativeSampling

pytestmark = pytest.mark.skipif(
    not (torch_geometric.typing.WITH_PYG_LIB and torch_geometric.typing.WITH_TORCH_SPARSE),
    reason="pyg-lib and torch-sparse are not installed",
)
LOADERS = [graphmill.pyg.NeighborLoader, torch_geometric.loader.NeighborLoader]
LINK_LOADERS = [graphmill.pyg.LinkNeighborLoader, torch_geometric.loader.LinkNeighborLoader]
# One within a type, and both ways between two.
TYPED_RELATIONS = [
    ("paper", "cites", "paper"),
    ("author", "writes", "paper"),
    ("paper", "rev_writes", "author"),
]


def drop_parallel_edges(data):
    """Which of two stays, or is the later, is arbitrary in PyG."""
    for store in data.edge_stores:
        low, high = store.edge_index.sort(0).values
        keys = (low * 1000 + high).tolist()
        kept = torch.tensor(
            [at for at, key in enumerate(keys) if keys.index(key) == at and low[at] != high[at]]
        )
        for key in ("edge_attr", "edge_weight", "edge_time"):
            store[key] = store[key][kept]
        store.edge_index = store.edge_index[:, kept]


def assert_same_batches(ours, theirs):
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs, strict=True):
        assert type(found) is type(expected)
        assert canonical(found) == canonical(expected)


def assert_same_means(ours, theirs):
    """Of each column of two tables with a row per batch, within five standard errors."""
    ours, theirs = torch.stack(ours).double(), torch.stack(theirs).double()
    error = ((ours.var(0) + theirs.var(0)) / len(ours)).sqrt()
    assert error.count_nonzero() >= 3
    assert ((ours.mean(0) - theirs.mean(0)).abs() <= 5 * error).all()


def edge_counts(batch, data):
    pairs = zip(batch.edge_stores, data.edge_stores, strict=True)
    return torch.cat([it.e_id.bincount(minlength=whole.num_edges) for it, whole in pairs])


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"replace": True},
        {"disjoint": True},
        {"weight_attr": "edge_weight"},
        {"subgraph_type": "induced"},
        {"subgraph_type": "bidirectional"},
        {"time_attr": "time"},
        {"time_attr": "edge_time", "input_time": torch.arange(10) * 11},
        {"time_attr": "time", "temporal_strategy": "last", "num_neighbors": [2, 2]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Cannot convert to bidirectional")
def test_the_same_batches(typed, seed, arguments):
    data = random_graph(seed, typed)
    if {"temporal_strategy", "subgraph_type"} & arguments.keys():
        drop_parallel_edges(data)
    nodes = torch.randperm(40)[:10]
    nodes = torch.isin(torch.arange(len(stores(data)[0]["paper"].x)), nodes) if seed % 2 else nodes
    arguments = {
        "num_neighbors": [-1, -1, -1],
        "input_nodes": seeds_of(data, nodes),
        "batch_size": 4,
    } | arguments
    assert_same_batches(*(loader(data, **arguments) for loader in LOADERS))


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"replace": True},
        {"disjoint": True},
        {"weight_attr": "edge_weight"},
        {"time_attr": "time"},
    ],
    ids=str,
)
def test_the_same_distribution(typed, arguments):
    """Each edge is drawn equally often in the mean."""
    # On several threads, pyg-lib's draws for a typed graph depart from the true distribution.
    torch.set_num_threads(1)
    data, batches = random_graph(0, typed), 1500
    nodes = seeds_of(data, torch.tensor([7, 3, 21]).repeat(batches))
    loaders = [loader(data, [2, 2], nodes, batch_size=3, **arguments) for loader in LOADERS]
    assert_same_means(*([edge_counts(it, data) for it in loader] for loader in loaders))


def end_stores(data, relation):
    return [data, data] if relation is None else [data[relation[0]], data[relation[2]]]


def random_pairs(data, relation, count):
    pairs = torch.stack(
        [torch.randint(it.num_nodes, (count,)) for it in end_stores(data, relation)]
    )
    return pairs if relation is None else (relation, pairs)


def foregone(data, relation, mode, amount):
    """Negatives that leave nothing to chance: at each end, only the earliest node has a weight."""
    weights = [torch.eye(it.num_nodes)[it.time.argmin()] for it in end_stores(data, relation)]
    return NegativeSampling(mode, amount, *weights)


@pytest.mark.parametrize("relation", [None, *TYPED_RELATIONS], ids=str)
@pytest.mark.parametrize(
    "negatives", [None, ("binary", 0.7), ("binary", 2), ("triplet", 1), ("triplet", 3)], ids=str
)
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"edge_label": torch.arange(10) % 3},
        {"edge_label": torch.rand(10, 2) + 1, "input_id": torch.arange(10) + 100},
        {"replace": True},
        {"disjoint": True},
        {"weight_attr": "edge_weight"},
        {"subgraph_type": "induced"},
        {"subgraph_type": "bidirectional"},
        {"time_attr": "time"},
        {"time_attr": "edge_time"},
        {"time_attr": "time", "temporal_strategy": "last", "num_neighbors": [2, 2]},
    ],
    ids=lambda it: "-".join(it),
)
@pytest.mark.filterwarnings("ignore:Cannot convert to bidirectional")
def test_the_same_batches_of_links(relation, negatives, arguments):
    data = random_graph(0, relation is not None)
    drop_parallel_edges(data)
    arguments = {
        "num_neighbors": [-1, -1],
        "edge_label_index": random_pairs(data, relation, 10),
        "edge_label_time": torch.arange(10) * 11 if "time_attr" in arguments else None,
        "neg_sampling": negatives and foregone(data, relation, *negatives),
        "batch_size": 4,
    } | arguments
    if "edge_label" in arguments and negatives and negatives[0] == "triplet":
        for loader in LINK_LOADERS:
            with pytest.raises(ValueError, match="edge_label"):
                loader(data, **arguments)
    else:
        assert_same_batches(*(loader(data, **arguments) for loader in LINK_LOADERS))


@pytest.mark.parametrize("relation", [None, TYPED_RELATIONS[1]], ids=str)
@pytest.mark.parametrize(
    ("mode", "arguments"),
    [
        ("binary", {}),
        ("triplet", {"disjoint": True}),
        ("weighted", {"weight_attr": "edge_weight"}),
        ("binary", {"time_attr": "time"}),
    ],
    ids=str,
)
def test_the_same_distribution_of_links(relation, mode, arguments):
    """Each edge is drawn equally often in the mean, and so is each node as a negative."""
    torch.set_num_threads(1)
    data, batches = random_graph(0, relation is not None), 600
    given = random_pairs(data, relation, 2)
    pairs = (given[1] if relation else given).repeat(1, batches)
    wish = NegativeSampling("triplet" if mode == "triplet" else "binary", 2)
    if mode == "weighted":
        wish.src_weight, wish.dst_weight = (it.x[:, 0].abs() for it in end_stores(data, relation))
    if "time_attr" in arguments:
        # Late, since PyG gives up and takes the earliest node if it draws too many later ones.
        arguments = arguments | {"edge_label_time": torch.tensor([75, 85]).repeat(batches)}

    def counts(batch):
        sources, destinations = end_stores(batch, relation)
        if wish.is_triplet():
            drawn = [destinations.n_id[destinations.dst_neg_index.reshape(-1)]]
        else:
            places = (batch[relation] if relation else batch).edge_label_index[:, 2:]
            drawn = [sources.n_id[places[0]], destinations.n_id[places[1]]]
        return torch.cat([edge_counts(batch, data), *(it.bincount(minlength=50) for it in drawn)])

    given = (relation, pairs) if relation else pairs
    loaders = [
        loader(data, [2], given, neg_sampling=wish, batch_size=2, **arguments)
        for loader in LINK_LOADERS
    ]
    assert_same_means(*([counts(it) for it in loader] for loader in loaders))


@pytest.mark.parametrize("typed", [False, True])
def test_either_sampler_serves_the_other_loader(typed):
    data = random_graph(0, typed)
    nodes = seeds_of(data, torch.arange(10))
    samplers = [torch_geometric.sampler.NeighborSampler, graphmill.pyg.NeighborSampler]
    loaders = [
        loader(data, [], nodes, neighbor_sampler=sampler(data, [-1, -1]), batch_size=4)
        for loader, sampler in zip(LOADERS, samplers, strict=True)
    ]
    assert_same_batches(*loaders)


@pytest.mark.parametrize("typed", [False, True])
def test_the_same_batches_from_two_stores_and_from_a_sparse_tensor(typed):
    data = random_graph(0, typed)
    drop_parallel_edges(data)
    nodes = seeds_of(data, torch.arange(10))
    if typed:
        del data["author"].y, data["tag"].y
    # With the stores of a data set, PyG's own sampler reads the edges that ours does.
    pair = graphmill.pyg.stores(graphmill.Dataset.from_pyg(data, edge_data=False))
    assert_same_batches(*(loader(pair, [-1, -1], nodes, batch_size=4) for loader in LOADERS))

    data = torch_geometric.transforms.ToSparseTensor()(data)
    for batches in zip(
        *(loader(data, [-1], nodes, batch_size=4) for loader in LOADERS), strict=True
    ):
        for batch in batches:
            for store in batch.edge_stores:
                rows, columns, store.edge_weight = store.pop("adj_t").coo()
                store.edge_index = torch.stack([columns, rows])
                del store.e_id, store.edge_attr, store.edge_time, store.num_sampled_edges
        assert canonical(batches[0]) == canonical(batches[1])
