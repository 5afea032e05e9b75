"""Against PyG's own loader, which needs pyg-lib and torch-sparse (`bench/install_peers.sh`)."""

import graphmill.pyg
import pytest
import torch
import torch_geometric
from graphs import random_graph, seeds_of, stores

pytestmark = pytest.mark.skipif(
    not (torch_geometric.typing.WITH_PYG_LIB and torch_geometric.typing.WITH_TORCH_SPARSE),
    reason="pyg-lib and torch-sparse are not installed",
)
LOADERS = [graphmill.pyg.NeighborLoader, torch_geometric.loader.NeighborLoader]


def canonical(batch):
    """Every field, with the rows of each hop sorted, since their order there is arbitrary."""
    fields, (nodes, edges) = {}, stores(batch)

    def sorting(keys, counts):
        hops = (
            torch.arange(len(counts)).repeat_interleave(torch.tensor(counts)).tolist()
            if counts
            else [0] * len(keys)
        )
        return torch.tensor(
            sorted(range(len(keys)), key=lambda at: (hops[at], keys[at])), dtype=torch.int64
        )

    names = {
        name: it.n_id + 1000 * (it.batch if "batch" in it else 0) for name, it in nodes.items()
    }
    orders = {
        name: sorting(it.tolist(), nodes[name].get("num_sampled_nodes"))
        for name, it in names.items()
    }
    for relation, store in edges.items():
        ends = torch.stack([names[relation[2 * end]][store.edge_index[end]] for end in (0, 1)], 1)
        keys = torch.cat([ends, store.e_id[:, None]], 1) if "e_id" in store else ends
        orders[relation] = sorting(keys.tolist(), store.get("num_sampled_edges"))
        fields[relation, "ends"] = (store.edge_index.dtype, ends[orders[relation]].tolist())
    for name, store in (nodes | edges).items():
        for key, value in store.to_dict().items():
            is_of_edges = key.startswith(("edge_", "e_id"))
            if key == "edge_index" or (is_of_edges != (name in edges) and torch.is_tensor(value)):
                continue
            if torch.is_tensor(value):
                rows = value if key in ("input_id", "seed_time") else value[orders[name]]
                value = (value.dtype, rows.shape, rows.tolist())
            fields[name, key] = value
    return fields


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
        # Which of two parallel edges stays, or is the later, is arbitrary in PyG.
        for store in data.edge_stores:
            low, high = store.edge_index.sort(0).values
            keys = (low * 1000 + high).tolist()
            kept = torch.tensor(
                [at for at, key in enumerate(keys) if keys.index(key) == at and low[at] != high[at]]
            )
            for key in ("edge_attr", "edge_weight", "edge_time"):
                store[key] = store[key][kept]
            store.edge_index = store.edge_index[:, kept]
    nodes = torch.randperm(40)[:10]
    nodes = torch.isin(torch.arange(len(stores(data)[0]["paper"].x)), nodes) if seed % 2 else nodes
    arguments = {
        "num_neighbors": [-1, -1, -1],
        "input_nodes": seeds_of(data, nodes),
        "batch_size": 4,
    } | arguments
    ours, theirs = (loader(data, **arguments) for loader in LOADERS)
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs, strict=True):
        assert type(found) is type(expected)
        assert canonical(found) == canonical(expected)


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
    """Each edge is drawn equally often in the mean, within five standard errors."""
    # On several threads, pyg-lib's draws for a typed graph depart from the true distribution.
    torch.set_num_threads(1)
    data, batches = random_graph(0, typed), 1500
    nodes = seeds_of(data, torch.tensor([7, 3, 21]).repeat(batches))

    def counts(batch):
        pairs = zip(batch.edge_stores, data.edge_stores, strict=True)
        return torch.cat([it.e_id.bincount(minlength=whole.num_edges) for it, whole in pairs])

    ours, theirs = (
        torch.stack(
            [counts(it) for it in loader(data, [2, 2], nodes, batch_size=3, **arguments)]
        ).double()
        for loader in LOADERS
    )
    error = ((ours.var(0) + theirs.var(0)) / batches).sqrt()
    assert error.count_nonzero() >= 3
    assert ((ours.mean(0) - theirs.mean(0)).abs() <= 5 * error).all()
