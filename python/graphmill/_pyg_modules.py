"""The torch modules that the library describes for a trained model."""

from __future__ import annotations

from collections.abc import Callable

import graphmill._import_pyg  # noqa: F401
import torch
from graphmill import _native
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv


class FeedForward(nn.Module):
    """Adds to each row what two dense layers make of it."""

    def __init__(self, width: int, inner_width: int, has_norm: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width) if has_norm else nn.Identity()
        self.up = nn.Linear(width, inner_width)
        self.down = nn.Linear(inner_width, width)

    def forward(self, x: Tensor, activate: Callable[[Tensor], Tensor]) -> Tensor:
        change: Tensor = self.down(activate(self.up(self.norm(x))))
        return x + change


def new_module(module: _native.Module, aggregation: str) -> nn.Module:
    """The module that the library describes, with weights that are yet to be loaded."""
    sizes = module["sizes"]
    switches = module["switches"]
    match module["kind"]:
        case "Embedding":
            return nn.Embedding.from_pretrained(torch.empty(sizes), freeze=False)
        case "Linear":
            return nn.Linear(sizes[0], sizes[1], bias=switches["bias"])
        case "LayerNorm":
            return nn.LayerNorm(sizes[0])
        case "FeedForward":
            return FeedForward(sizes[0], sizes[1], switches["has_norm"])
        case "SAGEConv":
            return SAGEConv((sizes[0], sizes[1]), sizes[2], aggr=aggregation)
        case "GCNConv":
            return GCNConv(sizes[0], sizes[1])
        case "GATConv":
            # Given one width, PyG shares one weight between both ends.
            inputs = sizes[0] if sizes[0] == sizes[1] else (sizes[0], sizes[1])
            return GATConv(inputs, sizes[2], sizes[3], **switches)
        case other:
            raise RuntimeError(f"graphmill described a module of the unknown kind {other}")
