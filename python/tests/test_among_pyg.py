"""graphmill's loaders, sampler and stores among PyG's and torch's own classes, without pyg-lib."""

import copy
import itertools
import pickle

import graphmill
import numpy as np
import pytest
import torch
import torch_geometric.loader as theirs
from graphmill.pyg import LinkNeighborLoader, NeighborLoader, NeighborSampler, stores
from graphs import random_graph, seeds_of, small
from torch.utils.data import DistributedSampler
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.testing import MyFeatureStore, MyGraphStore
from torch_geometric.utils import to_torch_csr_tensor

WRITES = ("author", "writes", "paper")


def seeds(loader):
    return [batch.n_id[: batch.batch_size].tolist() for batch in loader]


def contents(batch):
    def plain(value):
        return value.tolist() if torch.is_tensor(value) else value

    return [{key: plain(it) for key, it in store.to_dict().items()} for store in batch.stores]


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("filter_per_worker", [None, False])
def test_calling_a_loader_gives_the_batch_that_a_loop_does(typed, filter_per_worker):
    data = random_graph(0, typed)
    given = {"batch_size": 3, "filter_per_worker": filter_per_worker}
    for loader in [
        NeighborLoader(data, [-1, -1], seeds_of(data, torch.arange(10, 20)), **given),
        LinkNeighborLoader(data, [-1, -1], WRITES if typed else None, **given),
    ]:
        assert contents(loader([3, 4, 5])) == contents(list(loader)[1])


def test_the_arguments_are_attributes_and_a_changed_sampler_counts():
    data = random_graph(0, False)
    loader = NeighborLoader(data, [1], data.flag, batch_size=4)
    assert (loader.input_nodes is data.flag, loader.input_time, loader.input_id) == (
        True,
        None,
        None,
    )
    assert torch.equal(loader.input_data.node, data.flag.nonzero().view(-1))
    assert (str(loader), loader.batch_size) == ("NeighborLoader()", 4)
    loader.node_sampler.num_neighbors = [1, 1, 1]
    assert len(next(iter(loader)).num_sampled_edges) == 3


def test_a_sampler_chooses_the_order():
    data = random_graph(0, False)
    for rank in range(2):
        sampler = DistributedSampler(range(10), 2, rank)
        loader = NeighborLoader(data, [2], range(20, 30), sampler=sampler, batch_size=2)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            assert sum(seeds(loader), []) == [20 + place for place in sampler]  # noqa: RUF017
        assert len(loader) == 3
    batches = [[4], [], [1, -1, 1]]
    assert seeds(NeighborLoader(data, [2], batch_sampler=batches)) == [[4], [], [1, 49, 1]]


def test_a_sampler_may_never_end_and_its_batches_get_fresh_draws():
    data = small(*[(source, 0) for source in range(1000)], nodes=1000)
    loader = NeighborLoader(data, [3], sampler=itertools.repeat(0), seed=0)
    drawn = [tuple(batch.n_id.tolist()) for batch in itertools.islice(loader, 600)]
    assert len(set(drawn)) == 600


def test_the_imbalanced_sampler_evens_out_the_classes():
    torch.manual_seed(0)
    data = small(nodes=100, y=(torch.arange(100) < 10).long())
    sampler = theirs.ImbalancedSampler(data, num_samples=2000)
    labels = torch.cat([it.y for it in NeighborLoader(data, [1], sampler=sampler, batch_size=64)])
    assert labels.float().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_zip_loader_takes_both_kinds(workers):
    data = random_graph(0, False)
    nodes = NeighborLoader(data, [2], torch.arange(10, 18))
    links = LinkNeighborLoader(data, [2], neg_sampling="triplet")
    zipped = list(theirs.ZipLoader([nodes, links], batch_size=4, num_workers=workers))
    assert [it.n_id[:4].tolist() for it, _ in zipped] == [[10, 11, 12, 13], [14, 15, 16, 17]]
    assert [it.input_id.tolist() for _, it in zipped] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_rows_follow_a_changed_output_and_a_subclass_is_heard():
    def reverse(out):
        out.node = out.node.flip(0)
        return out

    def overwrite(out):
        out.node[0] = 1
        return out

    class Marking(NeighborLoader):
        def filter_fn(self, out):
            return super().filter_fn(out), "filtered"

    class Collating(NeighborLoader):
        def collate_fn(self, index):
            return super().collate_fn(index[:1])

    data = small((1, 0), nodes=2, x=np.array([[10.0], [11.0]]))
    [batch] = NeighborLoader(data, [1], [0], transform_sampler_output=reverse)
    assert (batch.n_id.tolist(), batch.x.tolist()) == ([1, 0], [[11], [10]])
    [batch] = NeighborLoader(data, [1], [0], transform_sampler_output=overwrite)
    assert batch.x.tolist() == [[11], [11]]
    assert next(iter(Marking(data, [1])))[1] == "filtered"
    assert seeds(Collating(data, [1], batch_size=2)) == [[0]]


@pytest.mark.parametrize("key", ["adj_t", "adj"])
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_matrix_of_edges_gives_one_with_the_sampled_values(key, layout):
    torch.manual_seed(0)
    into = torch.rand(9, 9) * (torch.rand(9, 9) < 0.3)
    matrix = (into if key == "adj_t" else into.t()).to_sparse(layout=layout)
    [batch] = NeighborLoader(Data(x=torch.ones(9, 1), **{key: matrix}), [-1], [2, 5], batch_size=2)
    expected = into[batch.n_id][:, batch.n_id]
    expected[2:] = 0
    found = batch[key].to_dense()
    assert (batch[key].layout, "edge_index" in batch) == (layout, False)
    assert expected.any()
    assert torch.equal(found if key == "adj_t" else found.t(), expected)


def test_pygs_own_class_of_edges_is_read_as_a_list():
    data = Data(edge_index=EdgeIndex([[1, 2], [0, 1]], sparse_size=(3, 3)), num_nodes=3)
    assert next(iter(NeighborLoader(data, [1, 1], [0]))).n_id.tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("ignore:Sparse")
def test_any_two_stores_give_what_their_graph_does():
    data = random_graph(0, True)
    features, edges = MyFeatureStore(), MyGraphStore()
    for name, store in data.node_items():
        for key in ("x", "time"):
            features.put_tensor(store[key], group_name=name, attr_name=key, index=None)
    for number, (relation, store) in enumerate(data.edge_items()):
        store.edge_index = store.edge_index.unique(dim=1)
        size = (data[relation[0]].num_nodes, data[relation[2]].num_nodes)
        matrix = to_torch_csr_tensor(store.edge_index, size=size)
        lists = (matrix.crow_indices(), matrix.col_indices()) if number else tuple(store.edge_index)
        edges.put_edge_index(lists, relation, "csr" if number else "coo", size=size)
        del store.edge_attr, store.edge_weight, store.edge_time

    timed = {"time_attr": "time", "edge_label_time": torch.full([data[WRITES].num_edges], 60)}
    for make, inputs, more in [
        (NeighborLoader, "paper", {}),
        (NeighborLoader, "paper", {"time_attr": "time"}),
        (LinkNeighborLoader, WRITES, timed),
    ]:
        loaders = [
            make(it, [-1, -1], inputs, batch_size=9, **more) for it in (data, (features, edges))
        ]
        for expected, found in zip(*loaders, strict=True):
            for key in ("x", "n_id", "edge_index", "e_id", "input_id"):
                torch.testing.assert_close(found.collect(key), expected.collect(key))


def demo_graph(typed):
    data = random_graph(0, typed)
    if typed:
        del data["author"].y, data["tag"].y
    return data, graphmill.Dataset.from_pyg(data, train=[4, 9], edge_data=False)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_pygs_own_loaders_run_on_our_stores_and_sampler(typed, workers):
    data, dataset = demo_graph(typed)
    sampler = NeighborSampler(dataset, [-1, -1])
    nodes = seeds_of(data, torch.tensor([4, 9]))
    given = {"batch_size": 2, "num_workers": workers}
    [found] = theirs.NeighborLoader(stores(dataset), [], nodes, neighbor_sampler=sampler, **given)
    [expected] = NeighborLoader(dataset, [-1, -1], "train", batch_size=2)
    assert contents(found) == contents(expected)

    pairs = WRITES if typed else (None, data.edge_index)
    links = theirs.LinkLoader(stores(dataset), sampler, pairs, neg_sampling="binary", **given)
    batch = next(iter(links))
    assert (batch[WRITES] if typed else batch).edge_label.tolist() == [1, 1, 0, 0]


def test_the_stores_answer_as_pygs_do_and_refuse_changes():
    data, dataset = demo_graph(True)
    features, edges = pickle.loads(pickle.dumps(stores(dataset)))
    x = data["author"].x
    for index in [None, 3, slice(2, 9, 3), torch.tensor([4, 4, 0]), np.array([1]), x[:, 0] > 0]:
        found = features.get_tensor("author", "x", index)
        assert torch.equal(found, x if index is None else x[index])
    assert features.get_tensor_size("paper", "y") == (40,)
    sources, destinations, _ = edges.coo([WRITES])
    found = torch.stack([sources[WRITES], destinations[WRITES]])
    assert sorted(found.t().tolist()) == sorted(data[WRITES].edge_index.t().tolist())
    with pytest.raises(TypeError, match="cannot be changed"):
        features.put_tensor(x, "author", "z", None)


def test_a_copy_of_a_sampler_has_settings_of_its_own():
    data = random_graph(0, False)
    sampler = NeighborSampler(data, [1])
    for other in [copy.copy(sampler), pickle.loads(pickle.dumps(sampler))]:
        other.num_neighbors = [1, 1]
        hops = [len(theirs.NodeLoader(data, it)([0]).num_sampled_edges) for it in (sampler, other)]
        assert hops == [1, 2]


def test_lightning_trains_on_pygs_data_module_for_links():
    import lightning
    from torch_geometric.data.lightning import LightningLinkData

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)
            self.seen = set()

        def training_step(self, batch):
            self.seen.add((self.training, len(batch.num_sampled_edges), len(batch.edge_label)))
            return self.layer(batch.x).sum()

        validation_step = training_step

        def predict_step(self, batch):
            return batch.input_id

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    data, model = random_graph(0, False), Model()
    module = LightningLinkData(
        data,
        input_train_edges=data.edge_index[:, :100],
        input_val_edges=data.edge_index[:, 100:],
        link_sampler=NeighborSampler(data, [2]),
        eval_loader_kwargs={"num_neighbors": [2, 2]},
        neg_sampling="binary",
        batch_size=25,
        pin_memory=False,
    )
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet)
    trainer.fit(model, module)
    assert model.seen == {(True, 1, 50), (False, 2, 50)}

    # To predict, Lightning makes a loader again from its attributes, as it does for ranks.
    loader = LinkNeighborLoader(data, [2], neg_sampling="binary", batch_size=64, seed=1)
    assert torch.cat(trainer.predict(model, loader)).tolist() == list(range(150))


def test_lightning_sets_the_epoch_of_a_loader_that_shares_its_batches_and_predicts(monkeypatch):
    import lightning

    class Model(lightning.LightningModule):
        def predict_step(self, batch):
            return batch.input_id.tolist()

    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    data = random_graph(0, False)
    loader = NeighborLoader(data, [2], batch_size=10, shuffle=True, distributed=True)
    _, second = seeds(loader), seeds(loader)
    loader.sampler.set_epoch(1)
    assert seeds(loader) == second

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    loader = NeighborLoader(data, [2], batch_size=20, distributed=True)
    assert trainer.predict(Model(), loader) == [list(range(20, 40)), list(range(45, 50))]


def test_typed_batches_can_be_of_a_class_of_the_users():
    class Mine(HeteroData):
        pass

    loader = NeighborLoader(stores(demo_graph(True)[1]), [1], "paper", custom_cls=Mine)
    assert type(next(iter(loader))) is Mine


@pytest.mark.parametrize("key", ["time", "edge_time"])
def test_a_data_set_samples_by_its_times_as_its_pyg_object_does(key):
    data = random_graph(0, False)
    del data["edge_time" if key == "time" else "time"]
    dataset = graphmill.Dataset.from_pyg(data, edge_data=True)
    given = {"input_time": torch.arange(50) * 2, "time_attr": key, "batch_size": 50}
    [found], [expected] = (NeighborLoader(it, [-1, -1], **given) for it in (dataset, data))

    def edges(batch):
        ends = batch.n_id[batch.edge_index]
        times = batch.edge_time if key == "edge_time" else batch.time[batch.edge_index[0]]
        columns = [batch.batch[batch.edge_index[1]], *ends, times, batch.edge_weight]
        return sorted(torch.stack([*columns, batch.edge_attr[:, 0].float()], 1).tolist())

    assert edges(found) == edges(expected)
    assert torch.equal(found.seed_time, expected.seed_time)
    with pytest.warns(UserWarning, match="sees the future"):
        NeighborLoader(dataset, [1])


def test_a_data_set_samples_by_its_weights():
    edge_index = [[1, 2, 3], [0, 0, 0]]
    dataset = graphmill.Dataset.from_arrays(edge_index, edge_weight=[1.0, 0.0, 3.0])
    loader = NeighborLoader(dataset, [1], [0] * 1000, weight_attr="edge_weight", seed=0)
    drawn = [(batch.n_id[1].item(), batch.edge_weight.item()) for batch in loader]
    assert set(drawn) == {(1, 1.0), (3, 3.0)}
    assert drawn.count((3, 3.0)) / 1000 == pytest.approx(0.75, abs=0.05)
    with pytest.raises(ValueError, match="its weights are 'edge_weight'"):
        NeighborLoader(dataset, [1], weight_attr="mass")


def test_a_split_of_timed_examples_brings_its_times_and_labels():
    dataset = graphmill.open("demo-shop")
    loader = NeighborLoader(dataset, [4, 4], "valid", time_attr="time", batch_size=64, shuffle=True)
    batch = next(iter(loader))
    seeds = batch[dataset.labelled_type]
    assert np.isin(seeds.input_id, dataset.split("valid")).all()
    assert seeds.y.tolist() == dataset.labels()[seeds.input_id].tolist()
    ages = [seeds.seed_time[it.batch] - it.time for it in batch.node_stores if "time" in it]
    assert torch.cat(ages).min() >= 0
    with pytest.raises(ValueError, match="time_attr='time'"), pytest.warns(match="future"):
        NeighborLoader(dataset, [4], "valid")
