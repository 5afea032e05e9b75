"""What `NeighborLoader` samples, against a plain reference and exact distributions."""

from collections import Counter
from itertools import combinations, permutations

import pytest
import torch
from graphmill.pyg import NeighborLoader
from graphs import random_graph, seeds_of, small, stores
from torch_geometric.nn import GraphSAGE


def reference(data, seeds, hops, disjoint, is_allowed):
    """Per hop, the new (owner, type, node) and the (owner, relation, edge) of a full sample."""
    frontier = {(at if disjoint else 0, "paper", node) for at, node in enumerate(seeds)}
    nodes, edges = [frontier], []
    for _ in range(hops):
        drawn = {
            (owner, relation, edge, source)
            for relation, store in stores(data)[1].items()
            for edge, (source, target) in enumerate(store.edge_index.t().tolist())
            for owner, name, node in nodes[-1]
            if (name, node) == (relation[2], target) and is_allowed(owner, relation, edge, source)
        }
        edges.append({it[:3] for it in drawn})
        nodes.append(
            {(owner, relation[0], source) for owner, relation, _, source in drawn}.difference(
                *nodes
            )
        )
    return nodes, edges


def check_against_reference(data, batch, seeds, disjoint, is_allowed=lambda *_: True):
    nodes, edges = reference(data, seeds, 3, disjoint, is_allowed)
    (whole_nodes, whole_edges), (node_stores, edge_stores) = stores(data), stores(batch)
    owners = {name: it.batch if disjoint else 0 * it.n_id for name, it in node_stores.items()}
    for name, store in node_stores.items():
        pairs = torch.stack([owners[name], store.n_id], 1).split(store.num_sampled_nodes)
        for hop, found in enumerate(pairs):
            assert sorted(map(tuple, found.tolist())) == sorted(
                (a, c) for a, b, c in nodes[hop] if b == name
            )
        for key in ("x", "y", "half", "flag", "time"):
            assert store[key].dtype == whole_nodes[name][key].dtype
            assert torch.equal(store[key], whole_nodes[name][key][store.n_id])
    for relation, store in edge_stores.items():
        (sources, targets), (source_type, _, target_type) = store.edge_index, relation
        ends = torch.stack(
            [node_stores[source_type].n_id[sources], node_stores[target_type].n_id[targets]]
        )
        assert torch.equal(ends, whole_edges[relation].edge_index[:, store.e_id])
        assert torch.equal(owners[source_type][sources], owners[target_type][targets])
        assert torch.equal(targets, targets.sort().values)
        assert torch.equal(store.edge_attr, whole_edges[relation].edge_attr[store.e_id])
        pairs = torch.stack([owners[target_type][targets], store.e_id], 1).split(
            store.num_sampled_edges
        )
        for hop, found in enumerate(pairs):
            assert sorted(map(tuple, found.tolist())) == sorted(
                (a, c) for a, b, c in edges[hop] if b == relation
            )
    assert node_stores["paper"].n_id[: len(seeds)].tolist() == seeds
    assert (node_stores["paper"].batch_size, batch.name) == (len(seeds), "random")


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_neighbour(seed, typed, disjoint):
    data, seeds = random_graph(seed, typed), [7, 3, 21]
    [batch] = NeighborLoader(data, [-1] * 3, seeds_of(data, seeds), disjoint=disjoint, batch_size=3)
    check_against_reference(data, batch, seeds, disjoint)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("time_attr", "times"), [("time", None), ("time", [90, 20, 55]), ("edge_time", [90, 20, 55])]
)
def test_the_seed_nodes_time_bounds_every_hop(typed, time_attr, times):
    data, seeds = random_graph(5, typed), [7, 3, 21]
    nodes, edges = stores(data)
    limits = times or nodes["paper"].time[seeds]

    def is_allowed(owner, relation, edge, source):
        time = (
            nodes[relation[0]].time[source]
            if time_attr == "time"
            else edges[relation].edge_time[edge]
        )
        return time <= limits[owner]

    input_time = times and torch.tensor(times)
    [batch] = NeighborLoader(
        data, [-1] * 3, seeds_of(data, seeds), input_time, time_attr=time_attr, batch_size=3
    )
    check_against_reference(data, batch, seeds, True, is_allowed)
    if times:
        assert stores(batch)[0]["paper"].seed_time.tolist() == times


@pytest.mark.parametrize("typed", [False, True])
def test_an_induced_subgraph_has_every_edge_between_its_nodes(typed):
    data = random_graph(1, typed)
    [batch] = NeighborLoader(
        data, [2, 2], seeds_of(data, [1, 2, 3]), subgraph_type="induced", batch_size=3
    )
    nodes, edges = stores(batch)
    for relation, store in stores(data)[1].items():
        inside = [
            torch.isin(store.edge_index[end], nodes[relation[2 * end]].n_id) for end in (0, 1)
        ]
        assert (
            edges[relation].e_id.sort().values.tolist()
            == (inside[0] & inside[1]).nonzero().view(-1).tolist()
        )
        assert torch.equal(
            nodes[relation[0]].n_id[edges[relation].edge_index[0]],
            store.edge_index[0, edges[relation].e_id],
        )


def test_a_bidirectional_subgraph_has_each_edge_both_ways():
    data = small((0, 1), (1, 2), (3, 0), nodes=4, edge_attr=torch.tensor([10, 20, 30]))
    [batch] = NeighborLoader(data, [-1, -1], [2], subgraph_type="bidirectional")
    found = zip(*batch.n_id[batch.edge_index].tolist(), batch.edge_attr.tolist(), strict=True)
    assert sorted(found) == [(0, 1, 10), (1, 0, 10), (1, 2, 20), (2, 1, 20)]


def test_each_relation_can_have_its_own_fan_outs():
    data = random_graph(0, typed=True)
    fanouts = {it: [0, 0] for it in data.edge_types} | {("author", "writes", "paper"): [1, 0]}
    [batch] = NeighborLoader(data, fanouts, "paper", batch_size=99)
    written = data["writes"].edge_index[1].unique()
    assert batch["writes"].num_sampled_edges == [len(written), 0]
    assert batch.num_edges == len(written)


def test_repeated_seed_nodes_get_a_row_each():
    data = small((0, 1), (1, 2), nodes=3, x=torch.randn(3, 4))
    [batch] = NeighborLoader(data, [1, 1], [1, 1, 2], batch_size=3)
    model = GraphSAGE(4, 4, 2)
    assert batch.n_id[:3].tolist() == [1, 1, 2]
    torch.testing.assert_close(
        model(batch.x, batch.edge_index)[:3], model(data.x, data.edge_index)[[1, 1, 2]]
    )


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(("weights", "edges"), [([0.0, 0.0, 1.0], {2}), ([0.0, 0.0, 0.0], set())])
def test_an_edge_of_weight_zero_is_never_drawn(weights, edges, replace):
    data = small((1, 0), (2, 0), (3, 0), nodes=4, weight=torch.tensor(weights))
    [batch] = NeighborLoader(data, [2], [0], replace=replace, weight_attr="weight")
    assert set(batch.e_id.tolist()) == edges


def test_no_edge_comes_from_the_future():
    data = small((0, 1), nodes=2, edge_time=torch.tensor([2]))
    loader = NeighborLoader(data, [5], [1, 1, 1], torch.tensor([1, 2, 3]), time_attr="edge_time")
    assert [batch.e_id.tolist() for batch in loader] == [[], [0], [0]]


def test_the_strategy_last_takes_the_latest_edges_that_are_early_enough():
    data = small(*[(it, 0) for it in range(1, 6)], nodes=6, edge_time=torch.tensor([5, 1, 9, 3, 4]))
    [batch] = NeighborLoader(
        data, [2], [0], torch.tensor([6]), time_attr="edge_time", temporal_strategy="last"
    )
    assert sorted(batch.edge_time.tolist()) == [4, 5]


WEIGHTS = [1.0, 2.0, 3.0, 4.0]
DRAWS = 30_000


def pair_counts(**arguments):
    """How often each pair of four edges is drawn, over many seed nodes in one batch."""
    data = small(
        *[(it, 0) for it in range(1, 5)],
        nodes=5,
        weight=torch.tensor(WEIGHTS),
        edge_time=torch.arange(4),
    )
    [batch] = NeighborLoader(
        data, [2], [0] * DRAWS, disjoint=True, batch_size=DRAWS, seed=1, **arguments
    )
    return Counter(map(tuple, batch.e_id.view(-1, 2).sort().values.tolist()))


def without_replacement(weights):
    total = sum(weights)
    return {
        pair: sum(
            weights[a] / total * weights[b] / (total - weights[a]) for a, b in permutations(pair)
        )
        for pair in combinations(range(len(weights)), 2)
    }


def with_replacement(weights):
    shares = [it / sum(weights) for it in weights]
    return {(a, b): shares[a] * shares[b] * (1 + (a != b)) for b in range(4) for a in range(b + 1)}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, without_replacement([1] * 4)),
        ({"replace": True}, with_replacement([1] * 4)),
        ({"weight_attr": "weight"}, without_replacement(WEIGHTS)),
        ({"weight_attr": "weight", "replace": True}, with_replacement(WEIGHTS)),
        (
            {"time_attr": "edge_time", "input_time": torch.full((DRAWS,), 2)},
            without_replacement([1] * 3),
        ),
    ],
)
def test_draws_follow_their_distribution(arguments, expected):
    counts = pair_counts(**arguments)
    assert counts.keys() == expected.keys()
    # The 99.9th percentile of chi-square with 9 degrees of freedom, the most here, is 27.9.
    assert sum((counts[it] - DRAWS * p) ** 2 / (DRAWS * p) for it, p in expected.items()) < 27.9
