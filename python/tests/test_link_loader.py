"""`graphmill.pyg.LinkNeighborLoader`. test_against_pyg.py compares it with PyG's own."""

import pickle

import graphmill
import numpy as np
import pyarrow as pa
import pytest
import torch
from graphmill.pyg import LinkNeighborLoader
from graphs import random_graph, small
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling

WRITES = ("author", "writes", "paper")


def pairs_of(batch):
    return batch.n_id[batch.edge_label_index]


def test_a_pair_is_given_by_its_places_among_sorted_seed_nodes():
    [batch] = LinkNeighborLoader(small((3, 7), (5, 3), nodes=8), [1], torch.tensor([[7], [3]]))
    assert (batch.edge_label_index.tolist(), batch.n_id.tolist()) == ([[1], [0]], [3, 7, 5])


@pytest.mark.parametrize(
    ("given", "expected"), [([0, 1], [1, 2, 0, 0]), ([1, 1], [1, 1, 0, 0]), (None, [1, 1, 0, 0])]
)
def test_labels_make_room_for_negatives_only_if_they_start_at_zero(given, expected):
    data = small((0, 1), (1, 2), nodes=3)
    labels = given and torch.tensor(given)
    [batch] = LinkNeighborLoader(data, [1], None, labels, neg_sampling="binary", batch_size=2)
    assert batch.edge_label.tolist() == expected
    assert labels is None or labels.tolist() == given


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("amount", [0.3, 1, 2.5])
def test_every_pair_comes_once_and_its_negatives_follow(disjoint, amount):
    data = random_graph(0, False)
    loader = LinkNeighborLoader(
        data, [2], neg_sampling_ratio=amount, batch_size=40, shuffle=True, disjoint=disjoint
    )
    seen = []
    for batch in loader:
        count = len(batch.input_id)
        assert torch.equal(pairs_of(batch)[:, :count], data.edge_index[:, batch.input_id])
        assert batch.edge_label.tolist() == [1] * count + [0] * int(np.ceil(count * amount))
        assert torch.equal(batch.x, data.x[batch.n_id])
        seen += batch.input_id.tolist()
    assert sorted(seen) == list(range(150)) != seen


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("amount", [1, 3])
def test_triplets_draw_destinations_of_the_right_type_by_weight(disjoint, amount):
    data = random_graph(0, True)
    weights = torch.zeros(40).index_put((torch.tensor([30, 39]),), torch.tensor([1.0, 3.0]))
    wish = NegativeSampling("triplet", amount, dst_weight=weights)
    loader = LinkNeighborLoader(
        data, [2], WRITES, neg_sampling=wish, batch_size=32, disjoint=disjoint, seed=0
    )
    drawn = []
    for batch in [batch for _ in range(10) for batch in loader]:
        authors, papers = batch["author"], batch["paper"]
        expected = data[WRITES].edge_index[:, batch[WRITES].input_id]
        assert torch.equal(authors.n_id[authors.src_index], expected[0])
        assert torch.equal(papers.n_id[papers.dst_pos_index], expected[1])
        count = expected.shape[1]
        assert papers.dst_neg_index.shape == ((count,) if amount == 1 else (count, amount))
        drawn += papers.n_id[papers.dst_neg_index].view(-1).tolist()
    assert set(drawn) == {30, 39}
    assert drawn.count(39) / len(drawn) == pytest.approx(0.75, abs=0.06)


def test_no_neighbour_and_no_negative_is_later_than_its_pair():
    data = random_graph(0, False)
    times = data.time[data.edge_index].amax(0)
    loader = LinkNeighborLoader(
        data,
        [-1, -1],
        edge_label_time=times,
        time_attr="time",
        neg_sampling={"mode": "triplet", "amount": 4},
        batch_size=16,
    )
    for batch in loader:
        assert torch.equal(batch.seed_time, times[batch.input_id])
        assert (batch.time <= batch.seed_time[batch.batch]).all()
        owners = batch.batch[batch.dst_neg_index]
        assert (owners == torch.arange(len(owners))[:, None]).all()


def test_a_seed_fixes_the_negatives_at_any_thread_count_and_across_a_pickle():
    def loader(threads):
        data = random_graph(0, False)
        return LinkNeighborLoader(
            data, [2], neg_sampling="binary", batch_size=16, shuffle=True, seed=4, threads=threads
        )

    def epoch(made):
        return [(pairs_of(it).tolist(), it.e_id.tolist()) for it in made]

    first = loader(1)
    assert epoch(first) == epoch(loader(8)) != epoch(first)
    assert epoch(pickle.loads(pickle.dumps(first))) == epoch(first)


def test_a_pair_that_comes_twice_in_a_batch_gets_other_negatives():
    data = small((0, 1), nodes=10_000)
    loader = LinkNeighborLoader(data, [], neg_sampling="triplet", batch_sampler=[[0] * 20])
    [batch] = loader
    assert len(batch.dst_neg_index.unique()) > 15


@pytest.mark.parametrize(
    "given", [WRITES, ("author", "paper"), ("writes",), (WRITES, None), [list(WRITES), None]]
)
def test_a_relation_is_named_in_any_of_pygs_ways(given):
    data = random_graph(0, True)
    [batch] = LinkNeighborLoader(data, [1], given, batch_size=70)
    sources, destinations = batch[WRITES].edge_label_index
    found = torch.stack([batch["author"].n_id[sources], batch["paper"].n_id[destinations]])
    assert torch.equal(found, data[WRITES].edge_index)


def test_pairs_need_no_edges_and_there_may_be_none():
    pairs = torch.tensor([[0, 1], [2, 2]])
    [batch] = LinkNeighborLoader(Data(num_nodes=3), [], pairs, batch_size=2)
    assert torch.equal(pairs_of(batch), pairs)
    typed = HeteroData(paper={"num_nodes": 3})
    [batch] = LinkNeighborLoader(typed, [], (("paper", "paper"), pairs), batch_size=2)
    assert batch["paper", "to", "paper"].edge_label_index.tolist() == [[0, 1], [2, 2]]
    empty = LinkNeighborLoader(small(nodes=3), [1], neg_sampling="triplet", shuffle=True)
    assert (list(empty), empty([]).dst_neg_index.shape) == ([], (0,))


def test_a_split_of_links_is_named_and_its_held_out_pairs_are_no_edges():
    dataset = graphmill.open("demo-links")
    count = dataset._info["valid"]
    [batch] = LinkNeighborLoader(dataset, [-1], "valid", batch_size=count)
    [relation] = [it for it in batch.edge_types if "edge_label_index" in batch[it]]
    edges = set(map(tuple, batch[relation].edge_index.t().tolist()))
    pairs = set(map(tuple, batch[relation].edge_label_index.t().tolist()))
    assert (len(pairs), pairs & edges) == (count, set())


def test_a_timed_edge_of_a_data_set_brings_its_label_and_sees_only_earlier_ones():
    steps = range(60)
    table = {"src": [it % 5 for it in steps], "dst": [(it + 1) % 5 for it in steps]}
    table |= {"when": [it // 2 for it in steps], "good": [it % 2 for it in steps]}
    dataset = graphmill.Dataset.from_tables(
        edges=pa.table(table), edge_time="when", edge_label="good", progress=False
    )
    [batch] = LinkNeighborLoader(dataset, [-1], "train", time_attr="time", batch_size=60)
    rows = dataset.split("train")
    assert batch["to"].edge_label.tolist() == (rows % 2).tolist()
    assert batch["to"].edge_label_time.tolist() == (rows // 2 - 1).tolist()
    times = torch.tensor(rows // 2)[batch["node"].batch]
    ages = [times[edges.edge_index[1]] - edges.edge_time for edges in batch.edge_stores]
    assert torch.cat(ages).min() == 1
    with pytest.raises(ValueError, match="'time_attr' is not set"):
        LinkNeighborLoader(dataset, [-1], "train")


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"edge_label_index": torch.tensor([[0], [50]])}, ValueError, "node 50 .* from 0 to 49"),
        ({"edge_label_index": torch.zeros(3, 2).long()}, ValueError, r"shape \[2, edges\]"),
        ({"edge_label_index": torch.zeros(2, 2)}, TypeError, "edge_label_index must hold integers"),
        ({"edge_label": torch.ones(3)}, ValueError, "each of the 150 pairs"),
        ({"edge_label": torch.ones(150), "neg_sampling": "triplet"}, ValueError, "triplets"),
        ({"time_attr": "time"}, ValueError, "'edge_label_time' is not set"),
        ({"edge_label_time": torch.arange(150)}, ValueError, "'time_attr' is not set"),
        ({"time_attr": "time", "edge_label_time": [1]}, ValueError, "a time for each pair"),
        ({"neg_sampling_ratio": 1e12}, MemoryError, "batch_size"),
        ({"neg_sampling_ratio": float("nan")}, ValueError, "amount of negatives"),
        ({"neg_sampling": NegativeSampling("binary", 1, torch.ones(3))}, ValueError, "nodes, 50"),
        ({"neg_sampling": NegativeSampling("binary", 1, torch.zeros(50))}, ValueError, "all 0"),
        ({"negatives": 1}, TypeError, "LinkNeighborLoader has no argument 'negatives'"),
        ({"data": random_graph(0, True)}, ValueError, "edge_label_index must name one of"),
    ],
)
def test_what_is_wrong_is_named(arguments, kind, words):
    with pytest.raises(kind, match=words):
        LinkNeighborLoader(**{"data": random_graph(0, False), "num_neighbors": [2]} | arguments)


@pytest.mark.parametrize("start", [0.5, 2e10 + 0.5, 1.6e9 + 0.25])
def test_a_pair_of_a_split_never_sees_itself_however_large_its_time(start):
    rows = np.arange(200)
    table = pa.table({"src": rows % 20, "dst": 20 + rows // 20, "when": start + rows})
    dataset = graphmill.Dataset.from_tables(
        None, table, edge_time="when", task="link", progress=False
    )
    ages = []
    for batch in LinkNeighborLoader(dataset, [-1], "test", time_attr="time"):
        [own] = batch.collect("edge_label_time").values()
        ages.append((own - torch.cat(list(batch.edge_time_dict.values()))).min().item())
    assert min(ages) == pytest.approx(1, abs=1e-4)


def test_the_next_epoch_follows_changed_negatives_and_inputs():
    data = random_graph(0, False)
    loader = LinkNeighborLoader(data, [1], neg_sampling="triplet", batch_size=4)
    loader.neg_sampling.amount = 2
    assert next(iter(loader)).dst_neg_index.shape == loader(range(4)).dst_neg_index.shape == (4, 2)
    loader.neg_sampling = NegativeSampling("binary", 3)
    loader.input_data.row[:4] = torch.tensor([7, 8, 9, 9])
    sources = pairs_of(next(iter(loader)))[0]
    assert (len(sources), sources[:4].tolist()) == (16, [7, 8, 9, 9])


def test_a_negative_has_a_weight_even_if_no_such_node_is_there_yet():
    data = small((0, 1), nodes=4, time=torch.arange(4))
    wish = NegativeSampling("triplet", 5, dst_weight=torch.tensor([0.0, 0, 1, 1]))
    [batch] = LinkNeighborLoader(data, [], None, None, [1], neg_sampling=wish, time_attr="time")
    assert batch.n_id[batch.dst_neg_index].tolist() == [[2] * 5]
