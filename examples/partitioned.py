"""Your own PyTorch model on a partitioned graph. Each rank needs `common/` and its own part.

    graphmill partition demo --parts 2 --out parts
    mpiexec -n 2 python examples/partitioned.py parts

MPI carries the samples and the features, and gloo the gradients. Gloo stays on loopback by default.
On several machines, give `--rendezvous HOST:PORT` with the name of rank 0's machine, and set
GLOO_SOCKET_IFNAME to the interface that joins them. Both MPI and gloo trust their network.
"""

import argparse
import ipaddress
import os
import socket
import sys
from itertools import pairwise

import graphmill
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, embedding_bag
from torch.nn.parallel import DistributedDataParallel


class Sage(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2 * i, o) for i, o in pairwise(widths))

    def forward(self, batch: graphmill.Batch) -> Tensor:
        x = batch.x.float()
        for layer, block in zip(self.layers, batch.blocks, strict=True):
            # Edges are grouped by destination, so each one's sources are a bag.
            sources, destinations = block.edge_index
            starts = torch.searchsorted(destinations, torch.arange(block.num_dst))
            means = embedding_bag(sources, x, starts, mode="mean")
            x = layer(torch.cat([x[: block.num_dst], means], 1))
            if layer is not self.layers[-1]:
                x = dropout(x.relu(), 0.5, self.training)
        return x


def start_gloo(rendezvous: str, rank: int, world_size: int) -> None:
    host, port = rendezvous.rsplit(":", 1)
    if ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    # With a socket of its own, torch would listen on every interface.
    listener = socket.create_server((host, int(port))).detach() if rank == 0 else None
    store = dist.TCPStore(host, int(port), world_size, rank == 0, master_listen_fd=listener)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)


@torch.no_grad()
def accuracy(model: Sage, loader: graphmill.Loader) -> float:
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64)
    for batch in loader:
        counts[0] += (model(batch).argmax(1) == batch.y).sum()
        counts[1] += batch.batch_size
    dist.all_reduce(counts)
    return float(counts[0] / counts[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts")
    parser.add_argument("--rendezvous", default="127.0.0.1:29500", metavar="HOST:PORT")
    parser.add_argument("--remote-cache-size", default="64MiB")
    parser.add_argument("--threads", type=int, default=1, help="torch's, per rank")
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    dataset = graphmill.open(args.parts)
    train_loader = graphmill.Loader(
        dataset,
        [10, 10],
        "train",
        batch_size=256,
        shuffle=True,
        device="cpu",
        remote_cache_size=args.remote_cache_size,
    )
    valid_loader = graphmill.Loader(dataset, [10, 10], "valid", device="cpu")
    start_gloo(args.rendezvous, train_loader.rank, train_loader.world_size)

    model = Sage([dataset.num_features(), args.hidden, dataset.num_classes])
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, args.epochs + 1):
        model.train()
        for batch in train_loader:
            optimizer.zero_grad()
            # Summed and weighted, the loss is right for a short share and for an empty one.
            loss = cross_entropy(parallel(batch), batch.y, reduction="sum") * batch.loss_weight
            loss.backward()
            optimizer.step()
        score = accuracy(model, valid_loader)
        if train_loader.rank == 0:
            print(f"epoch {epoch}: validation accuracy {score:.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
