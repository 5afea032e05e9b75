"""The models of the recipes `deep` and `rgat` in DGL's layers, for peers.py."""

from typing import Any

import torch.nn.functional as F
from dgl.nn import GATConv, SAGEConv
from torch import Tensor, nn

Rows = dict[str, Tensor]
HEADS = 4


class Deep(nn.Module):
    """Residual SAGE layers with feed-forward stages, between an encoder and a head."""

    def __init__(self, inputs: int, classes: int, work: dict[str, Any]) -> None:
        super().__init__()
        hidden = work["hidden"]

        def activation() -> nn.Module:
            return nn.Sequential(nn.GELU(), nn.Dropout(work["dropout"]))

        def feed_forward() -> nn.Module:
            up, down = nn.Linear(hidden, 2 * hidden), nn.Linear(2 * hidden, hidden)
            return nn.Sequential(nn.LayerNorm(hidden), up, activation(), down)

        layers = range(len(work["fanout"]))
        self.encoder = nn.Sequential(nn.Linear(inputs, hidden), activation())
        self.convs = nn.ModuleList(SAGEConv(hidden, hidden, "mean") for _ in layers)
        self.after = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(hidden), activation()) for _ in layers
        )
        self.feed_forward = nn.ModuleList(feed_forward() for _ in layers)
        self.head = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, classes))

    def forward(self, blocks: list[Any], x: Rows) -> Tensor:
        h = self.encoder(x["node"])
        for number, block in enumerate(blocks):
            h = h[: block.num_dst_nodes()] + self.after[number](self.convs[number](block, h))
            h = h + self.feed_forward[number](h)
        logits: Tensor = self.head(h)
        return logits


class RGAT(nn.Module):
    """A `GATConv` per relation, summed, and a linear head. It spares itself the self-loops."""

    def __init__(self, inputs: int, folder: Any, work: dict[str, Any]) -> None:
        super().__init__()
        hidden = work["hidden"]
        self.target = folder.target
        self.dropout = work["dropout"]

        def conv(width: int) -> nn.Module:
            layer: nn.Module = GATConv(width, hidden // HEADS, HEADS, allow_zero_in_degree=True)
            return layer

        widths = [inputs] + [hidden] * (len(work["fanout"]) - 1)
        self.layers = nn.ModuleList(
            nn.ModuleDict({name: conv(width) for _, name, _ in folder.edges}) for width in widths
        )
        self.head = nn.Linear(hidden, folder.classes)

    def forward(self, blocks: list[Any], h: Rows) -> Tensor:
        for layer, block in zip(self.layers, blocks, strict=True):
            out: Rows = {}
            for source, name, target in block.canonical_etypes:
                if block.num_edges(name):
                    rows = (h[source], h[target][: block.num_dst_nodes(target)])
                    heads = layer.get_submodule(name)(block[name], rows).flatten(1)
                    out[target] = out[target] + heads if target in out else heads
            h = out
            if layer is not self.layers[-1]:
                h = {kind: F.dropout(F.leaky_relu(it), self.dropout) for kind, it in h.items()}
        logits: Tensor = self.head(h[self.target])
        return logits
