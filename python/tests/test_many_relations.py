"""A data set whose relations share their lists gives Python the edges of each relation."""

import graphmill
import numpy as np
import pytest
from graphmill.pyg import NeighborLoader

NODES, SEEDS = 40, [7, 0, 31]


@pytest.fixture(scope="module")
def edges():
    rng = np.random.default_rng(0)
    return {("a", f"r{it}", "a"): rng.integers(0, NODES, (2, 1 + it % 30)) for it in range(80)}


@pytest.fixture(scope="module")
def dataset(edges):
    x, y = {"a": np.eye(NODES)}, {"a": np.arange(NODES) % 2}
    dataset = graphmill.Dataset.from_arrays(edges, x, y, train=SEEDS)
    assert (dataset.path / "incoming-0.relations.npy").exists()
    return dataset


def pairs(edge_index):
    return sorted(map(tuple, np.asarray(edge_index).T.tolist()))


def into_seeds(edge_index):
    return pairs(edge_index[:, np.isin(edge_index[1], SEEDS)])


def test_each_relation_has_the_edges_that_were_given(dataset, edges):
    for relation, expected in edges.items():
        assert pairs(dataset.edge_index(relation)) == pairs(expected)


def test_a_block_has_the_edges_into_its_seeds(dataset, edges):
    (batch,) = graphmill.Loader(dataset, [-1], SEEDS)
    (block,) = batch.blocks
    for relation, expected in edges.items():
        assert pairs(block.n_id["a"][block.edge_index[relation]]) == into_seeds(expected)


def test_a_subgraph_numbers_the_edges_within_each_relation(dataset, edges):
    (batch,) = NeighborLoader(dataset, [-1], input_nodes=("a", SEEDS), batch_size=len(SEEDS))
    for relation, expected in edges.items():
        store = batch[relation]
        found = batch["a"].n_id[store.edge_index].numpy()
        assert pairs(found) == into_seeds(expected)
        assert np.array_equal(found, dataset.edge_index(relation)[:, store.e_id.numpy()])
