#!/usr/bin/env python3
"""Time DGL on the work of `--recipe link`, on a folder from make_graph.py; print one JSON line.

Run it with the Python of DGL's environment (install_peers.sh).
"""

import argparse
import json
import resource
import time
from pathlib import Path

import dgl
import torch
import torch.nn.functional as F
from dgl.dataloading import DataLoader, NeighborSampler, as_edge_prediction_sampler
from dgl.dataloading.negative_sampler import Uniform
from dgl.nn import SAGEConv
from peers import Folder
from torch import Tensor, nn

# DGL lists the input layer's first.
FANOUTS = [15, 10, 5]
EDGES_PER_BATCH = 512
WIDTH = 256
WARM_UP = 2


def loader_of(folder: Folder) -> DataLoader:
    """Batches of the first half of the edges, whose reverses make_graph.py puts in the second."""
    [edges] = folder.edges.values()
    [nodes] = folder.counts.values()
    pairs = edges.shape[1] // 2
    graph = dgl.graph((edges[0], edges[1]), num_nodes=nodes).formats(["coo", "csc"])
    graph.create_formats_()

    def with_reverses(targets: Tensor) -> Tensor:
        return torch.cat([targets, targets + pairs])

    sampler = as_edge_prediction_sampler(
        NeighborSampler(FANOUTS), exclude=with_reverses, negative_sampler=Uniform(1)
    )
    return DataLoader(graph, torch.arange(pairs), sampler, batch_size=EDGES_PER_BATCH, shuffle=True)


def scores_of(pairs: dgl.DGLGraph, rows: Tensor) -> Tensor:
    sources, destinations = pairs.edges()
    return (rows[sources] * rows[destinations]).sum(dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batches", type=int, default=20)
    args = parser.parse_args()
    folder = Folder(args.folder)
    [features] = folder.x.values()
    batches = iter(loader_of(folder))
    convs = nn.ModuleList(SAGEConv(it, WIDTH, "mean") for it in [features.shape[1], WIDTH, WIDTH])
    optimizer = torch.optim.Adam(convs.parameters(), lr=1e-3)

    def step() -> None:
        inputs, edges, negatives, blocks = next(batches)
        rows = convs[0](blocks[0], features.index_select(0, inputs))
        for conv, block in zip(convs[1:], blocks[1:], strict=True):
            rows = conv(block, F.relu(rows))
        misses = torch.cat([-scores_of(edges, rows), scores_of(negatives, rows)])
        optimizer.zero_grad()
        F.softplus(misses).mean().backward()
        optimizer.step()

    for _ in range(WARM_UP):
        step()
    started = time.perf_counter()
    for _ in range(args.batches):
        step()
    batch_s = (time.perf_counter() - started) / args.batches
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps({"batch_s": batch_s, "peak_gib": peak_gib}))


if __name__ == "__main__":
    main()
