#!/usr/bin/env python3
"""Time torch_geometric.distributed on the `sage` recipe, on one machine; print one JSON line.

Run it with the Python of PyG's environment (install_peers.sh), on a products-shaped folder from
make_graph.py. `partition` writes PyG's parts, and `train` times them with one process per part.
Its RPC listens on every interface, so `train` moves into a network namespace with loopback alone.
"""

import argparse
import json
import os
import resource
import sys
import time
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from peers import BATCH, WORKLOADS, Folder, between_layers
from torch import Tensor, nn

WORK = WORKLOADS["sage"]
HOST, GRADIENT_PORT, SAMPLING_PORT = "127.0.0.1", 29500, 29501
WARM_UP = 2


def peak_gib() -> float:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)


def partition(args: argparse.Namespace) -> None:
    from torch_geometric.data import Data
    from torch_geometric.distributed import Partitioner

    folder, started = Folder(args.data), time.perf_counter()
    data = Data(x=folder.x["node"], edge_index=folder.edges.popitem()[1])
    Partitioner(data, args.ranks, str(args.parts)).generate_partition()
    seconds = round(time.perf_counter() - started, 1)
    task = {"y": folder.y, "seeds": folder.seeds, "widths": folder.widths(WORK)}
    torch.save(task, args.parts / "task.pt")
    sizes = {"nodes": data.num_nodes, "edges": data.num_edges, "parts": args.ranks}
    print(json.dumps(sizes | {"partition_s": seconds, "peak_gib": peak_gib()}))


class Sage(nn.Module):
    """With `tuned`, as `pyg-tuned` in peers.py: each layer is trimmed, over a sparse matrix."""

    def __init__(self, widths: list[tuple[int, int]], tuned: bool) -> None:
        from torch_geometric.nn import SAGEConv

        super().__init__()
        self.convs, self.tuned = nn.ModuleList(SAGEConv(*pair) for pair in widths), tuned

    def forward(self, batch: Any) -> Tensor:
        from torch_sparse import SparseTensor

        h = batch.x
        for layer, conv in enumerate(self.convs):
            hops = len(self.convs) - layer
            if self.tuned:
                rows = sum(batch.num_sampled_nodes[:hops])
                sources, destinations = batch.edge_index[:, : sum(batch.num_sampled_edges[:hops])]
                matrix = SparseTensor(row=destinations, col=sources, sparse_sizes=(rows, len(h)))
                h = conv((h, h[:rows]), matrix)
            else:
                h = conv(h, batch.edge_index)
            h = between_layers(h, "sage", WORK) if hops > 1 else h
        return h[: batch.batch_size]


def own_seeds(seeds: Tensor, owners: Tensor, rank: int, ranks: int, count: int) -> Tensor:
    """`count` training nodes of this rank's part, which is PyG's best case. They may repeat."""
    own = seeds[owners[seeds] == rank]
    if len(own) < BATCH:
        raise SystemExit(f"part {rank} of {ranks} has only {len(own)} training nodes")
    whole = len(own) // BATCH * BATCH
    passes = [own[torch.randperm(len(own))[:whole]] for _ in range(-(-count // whole))]
    return torch.cat(passes)[:count]


def run_rank(rank: int, ranks: int, args: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    import torch_geometric.distributed as pyg

    torch.set_num_threads(1)
    torch.manual_seed(rank)
    task = torch.load(args.parts / "task.pt")
    graph = pyg.LocalGraphStore.from_partition(str(args.parts), rank)
    features = pyg.LocalFeatureStore.from_partition(str(args.parts), rank)
    features.labels = task["y"]
    dist.init_process_group("gloo", f"tcp://{HOST}:{GRADIENT_PORT}", rank=rank, world_size=ranks)
    seeds = own_seeds(task["seeds"], graph.node_pb, rank, ranks, (WARM_UP + args.batches) * BATCH)
    loader = pyg.DistNeighborLoader(
        (features, graph),
        WORK["fanout"],
        HOST,
        SAMPLING_PORT,
        pyg.DistContext(rank, rank, ranks, ranks, "training"),
        input_nodes=seeds,
        batch_size=BATCH,
        num_workers=args.workers,
        persistent_workers=args.workers > 0,
        concurrency=args.concurrency,
        async_sampling=args.workers > 0,
    )
    model = nn.parallel.DistributedDataParallel(Sage(task["widths"], not args.untuned))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, weight_decay=5e-4)

    ends, losses, nodes = [], [], []
    for batch in loader:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(batch), batch.y[: batch.batch_size])
        loss.backward()
        optimizer.step()
        ends.append(time.perf_counter())
        losses.append(round(loss.item(), 3))
        nodes.append(len(batch.x))
    dist.barrier()
    if rank == 0:
        times = [later - earlier for earlier, later in pairwise(ends[WARM_UP - 1 :])]
        result = {
            "peer": "pyg-distributed" + ("" if args.untuned else "-tuned"),
            "nodes": len(task["y"]),
            "ranks": ranks,
            "workers": args.workers,
            "batches": len(times),
            "batch_s": round(sum(times) / len(times), 3),
            "seeds_per_s": round(ranks * BATCH * len(times) / sum(times)),
            "nodes_read": sum(nodes) // len(nodes),
            "first_and_last_loss": [losses[0], losses[-1]],
            "rank_0_peak_gib": peak_gib(),
        }
        print(json.dumps(result), flush=True)


def train(args: argparse.Namespace) -> None:
    if not args.isolated:
        start = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"']
        path = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        os.execvpe(
            "unshare", [*start, "sh", sys.executable, *sys.argv, "--isolated"], os.environ | path
        )
    if routes := Path("/proc/net/route").read_text().splitlines()[1:]:
        raise SystemExit(f"this network has {len(routes)} routes; leave out --isolated")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    ranks = json.loads((args.parts / "META.json").read_text())["num_parts"]
    torch.multiprocessing.spawn(run_rank, (ranks, args), ranks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("partition"), commands.add_parser("train")
    first.add_argument("data", type=Path)
    first.add_argument("parts", type=Path)
    first.add_argument("--ranks", type=int, default=2)
    first.set_defaults(run=partition)
    second.add_argument("parts", type=Path)
    second.add_argument("--batches", type=int, default=20)
    second.add_argument("--workers", type=int, default=0, help="sampling processes per rank")
    second.add_argument("--concurrency", type=int, default=4, help="batches under way per worker")
    second.add_argument("--untuned", action="store_true", help="the model as PyG's example has it")
    second.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    second.set_defaults(run=train)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    args.run(args)


if __name__ == "__main__":
    main()
