"""GAT under DistributedDataParallel, on CUDA, XPU or the CPU, whichever is there.

    torchrun --standalone --nproc-per-node 2 examples/gat_distributed.py [DATA]

The ranks of a machine map the same data set, so it is in memory once.
"""

import argparse
import os
from itertools import pairwise

import graphmill.pyg  # Before PyG, which cannot import itself on torch 2.16.
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, elu
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import GATConv

HEADS = 4


class GAT(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        *inner, last = pairwise(widths)
        convs = [GATConv(inputs, outputs // HEADS, HEADS) for inputs, outputs in inner]
        self.convs = nn.ModuleList([*convs, GATConv(*last, HEADS, concat=False)])
        self.skips = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, batch: graphmill.Batch) -> Tensor:
        x = batch.x.float()
        for conv, skip, block in zip(self.convs, self.skips, batch.blocks, strict=True):
            own = x[: block.num_dst]
            x = conv((x, own), block.edge_index) + skip(own)
            if conv is not self.convs[-1]:
                x = dropout(elu(x), 0.5, self.training)
        return x


def start_rank() -> torch.device:
    local_rank = int(os.environ["LOCAL_RANK"])
    for name, backend in (("cuda", "nccl"), ("xpu", "xccl")):
        accelerator = getattr(torch, name, None)
        if accelerator and accelerator.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
            accelerator.set_device(local_rank)
            dist.init_process_group(backend)
            return torch.device(name, local_rank)
    dist.init_process_group("gloo")
    return torch.device("cpu")


@torch.no_grad()
def accuracy(model: GAT, loader: graphmill.Loader, device: torch.device) -> float:
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        counts[0] += (model(batch).argmax(1) == batch.y).sum()
        counts[1] += batch.batch_size
    dist.all_reduce(counts)
    return float(counts[0] / counts[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="demo")
    parser.add_argument("--hidden", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    device, dataset = start_rank(), graphmill.open(args.data)
    train_loader, valid_loader = (
        graphmill.Loader(
            dataset,
            [10, 10],
            split,
            batch_size=256,
            shuffle=split == "train",
            device=device,
            distributed=True,
        )
        for split in ("train", "valid")
    )

    model = GAT([dataset.num_features(), args.hidden, dataset.num_classes]).to(device)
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
        score = accuracy(model, valid_loader, device)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} on {device.type}: validation accuracy {score:.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
