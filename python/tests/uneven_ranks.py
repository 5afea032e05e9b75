"""Run under torchrun by test_processes.py: shares that are short or empty, under DDP."""

import copy

import graphmill
import torch
import torch.distributed as dist
from graphmill.pyg import NeighborLoader
from graphs import random_graph
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import GAT


def from_subgraphs(data, nodes):
    for batch in NeighborLoader(data, [-1], nodes, batch_size=2, shuffle=True, distributed=True):
        yield batch.n_id[: batch.batch_size], batch.x, batch.edge_index, batch.loss_weight


def from_blocks(data, nodes):
    for batch in graphmill.Loader(
        data, [-1], nodes, batch_size=2, shuffle=True, device="cpu", distributed=True
    ):
        yield batch.seeds, batch.x, batch.blocks[0].edge_index, batch.loss_weight


def step(model, logits, labels, weight):
    model.zero_grad()
    (cross_entropy(logits, labels, reduction="sum") * weight).backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()


def check(batches, nodes):
    data, alone = random_graph(0, typed=False), GAT(3, 3, num_layers=1)
    parallel = DistributedDataParallel(copy.deepcopy(alone))
    torch.manual_seed(dist.get_rank())
    used = []
    for seeds, x, edge_index, weight in batches(data, nodes):
        step(parallel, parallel(x, edge_index)[: len(seeds)], data.y[seeds], weight)
        shares = [None, None]
        dist.all_gather_object(shares, seeds.tolist())
        everyone = shares[0] + shares[1]
        step(alone, alone(data.x, data.edge_index)[everyone], data.y[everyone], 1 / len(everyone))
        used += everyone
    assert sorted(used) == nodes
    torch.testing.assert_close(parallel.module.state_dict(), alone.state_dict())
    weights = [None, None]
    dist.all_gather_object(weights, [it.tolist() for it in parallel.parameters()])
    assert weights[0] == weights[1]


dist.init_process_group("gloo")
for batches in (from_subgraphs, from_blocks):
    for nodes in ([3, 7, 11, 20, 21], [7]):
        check(batches, nodes)
print("checked")
dist.destroy_process_group()
