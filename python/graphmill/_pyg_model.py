"""A trained run as a torch module, with the parameter names of its `model.safetensors`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import graphmill._import_pyg  # noqa: F401
import torch
from graphmill import _native
from graphmill._arrays import Relation, table_array
from graphmill._dataset import Dataset
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import scatter

Rows = dict[str, Tensor]

# Any large odd number mixes the bits of an edge well enough.
MIXER = 0x2545F4914F6CDD1D


def _digest(edge_index: Tensor) -> int:
    """A number that tells these edges from others, whatever their order. Sums wrap around."""
    keys = (edge_index[0].long() << 32) + edge_index[1].long() + 1
    for _ in range(2):
        keys = (keys ^ (keys >> 29)) * MIXER
    return int(keys.sum())


def _linear(weight: Tensor, has_bias: bool) -> nn.Linear:
    return nn.Linear(weight.shape[1], weight.shape[0], bias=has_bias)


class TrainedModel(nn.Module):
    """See `Run.to_pyg`."""

    def __init__(
        self, record: Mapping[str, Any], exported: _native.Exported, dataset: Dataset
    ) -> None:
        super().__init__()
        node_types = dataset.node_types
        settings = record["settings"]
        self._architecture, self._dropout = settings["model"], settings["dropout"]
        self._target = record["task"]["node_type"]
        self._relations: list[Relation] = [tuple(it.split(":")) for it in record["relations"]]
        self._is_typed = (len(node_types), len(self._relations)) != (1, 1)
        self._summed = [{tuple(it.split(":")) for it in layer} for layer in exported["relations"]]
        self._inputs = {entry["name"]: entry["input"] for entry in record["node_types"]}
        self._numbers = {name: number for number, name in enumerate(node_types)}

        for entry in record["node_types"]:
            number = self._numbers[entry["name"]]
            constants = {key: torch.tensor(it) for key, it in (entry.get("scaling") or {}).items()}
            table = exported["inputs"][number]
            if entry["input"] == "neighbor-mean" and table is not None:
                constants["means"] = torch.tensor(table_array(table), dtype=torch.float32)
            for key, constant in constants.items():
                self.register_buffer(f"{key}_{number}", constant, persistent=False)

        weights = {
            name: torch.from_numpy(it).view(shape) for name, shape, it in exported["parameters"]
        }
        # Initialising layers draws random numbers, which the caller did not ask to spend.
        with torch.random.fork_rng(devices=[]):
            for name in weights:
                self._add_layer_of(name, weights)
        self.load_state_dict(weights)

        self._held_types = {name for name in node_types if self._held_rows(name) is not None}
        self._edge_digests = {
            relation: _digest(torch.from_numpy(dataset.edge_index(relation)))
            for relation in self._relations
            if self._held_types & {relation[0], relation[2]}
        }

    def _add_layer_of(self, name: str, weights: Rows) -> None:
        """Add the layer whose main weight is `name`, at the place that the name gives."""
        path, weight = name.removesuffix(".weight"), weights[name]
        if path == name or path.endswith(".lin_r"):
            return
        layer: nn.Module
        if path.endswith(".lin_l"):
            path = path.removesuffix(".lin_l")
            layer = SAGEConv(
                (weight.shape[1], weights[f"{path}.lin_r.weight"].shape[1]), len(weight)
            )
        elif path.endswith(".lin") and self._architecture == "gat":
            path = path.removesuffix(".lin")
            _, heads, width = weights[f"{path}.att_src"].shape
            layer = GATConv(
                weight.shape[1], width, heads, concat=path != f"convs.{len(self._summed) - 1}"
            )
        elif path.endswith(".lin") and self._architecture == "gcn":
            path, layer = path.removesuffix(".lin"), GCNConv(weight.shape[1], len(weight))
        elif path.startswith("norms."):
            layer = nn.LayerNorm(len(weight))
        elif path.startswith("embeddings."):
            layer = nn.Embedding.from_pretrained(weight, freeze=False)
        else:
            layer = _linear(weight, f"{path}.bias" in weights)
        *folders, last = path.split(".")
        parent: nn.Module = self
        for folder in folders:
            parent = parent._modules.setdefault(folder, nn.Module()) or parent
        parent._modules[last] = layer

    def _layer(self, path: str) -> Any:
        layer: Any = self
        for part in path.split("."):
            layer = layer and layer._modules.get(part)
        return layer

    def _held_rows(self, name: str) -> Tensor | None:
        """The input of every node of a type without features: its embedding or its means."""
        embedding = self._layer(f"embeddings.{name}")
        return (
            embedding.weight if embedding else getattr(self, f"means_{self._numbers[name]}", None)
        )

    def _check_numbering(self, edges: Mapping[Relation, Tensor], n_id: Mapping[str, Any]) -> None:
        """Without `n_id`, held rows are taken by position, which only suits the whole graph."""
        unnumbered = {name for name in self._held_types if n_id.get(name) is None}
        for relation, digest in self._edge_digests.items():
            ends = unnumbered & {relation[0], relation[2]}
            if ends and relation in edges and _digest(edges[relation]) != digest:
                argument = "n_id_dict" if self._is_typed else "n_id"
                raise ValueError(
                    f"{min(ends)!r} has no features, and these are not the edges of the whole "
                    f"graph, so the model cannot tell which nodes it was given; pass "
                    f"batch.{argument} as the third argument, or torch.arange(nodes) as the n_id "
                    "of a type whose nodes keep their numbers"
                )

    def _input(self, name: str, x: Tensor | None, n_id: Tensor | None) -> Tensor | None:
        number = self._numbers[name]
        if self._inputs[name] != "features":
            table = self._held_rows(name)
            return table if table is None or n_id is None else table[n_id]
        if x is None:
            raise ValueError(f"x must have the features of {name!r}")
        shift, scale = (getattr(self, f"{key}_{number}", None) for key in ("shift", "scale"))
        x = x.to(next(self.parameters()).dtype)
        return x if shift is None or scale is None else (x - shift) * scale

    def _convolve(self, number: int, x: Rows, edges: Mapping[Relation, Tensor]) -> Rows:
        out: dict[str, Any] = {}
        for name, rows in x.items():
            own = (
                f"skips.{number}",
                f"roots.{number}.{name}",
                f"layers.{number}.loop_weights.{name}",
            )
            for layer in filter(None, map(self._layer, own)):
                out[name] = layer(rows)
        for relation in self._relations:
            source, _, target = relation
            if target not in x:
                continue
            pairs = (
                edges[relation]
                if relation in self._summed[number] and source in x
                else edges[relation][:, :0]
            )
            if self._architecture == "rgcn":
                if not pairs.numel():
                    continue
                mean = scatter(x[source][pairs[0]], pairs[1], 0, len(x[target]), "mean")
                term = self._layer(f"layers.{number}.weight.{':'.join(relation)}")(mean)
            elif self._is_typed:
                # Relations that would share PyG's name have their parts joined by colons.
                names = (f"convs.{number}.{joint.join(relation)}" for joint in (":", "__"))
                conv = next(filter(None, map(self._layer, names)))
                term = conv(
                    (x.get(source, x[target].new_zeros(0, conv.in_channels[0])), x[target]), pairs
                )
            else:
                term = self._layer(f"convs.{number}")(x[target], pairs)
            out[target] = out.get(target, 0) + term
        return out

    def forward(self, x: Any, edge_index: Any, n_id: Any = None) -> Tensor:
        if not isinstance(edge_index, Mapping):
            x, n_id, edge_index = (
                {self._target: x},
                {self._target: n_id},
                {self._relations[0]: edge_index},
            )
        self._check_numbering(edge_index, n_id or {})
        given = (
            (name, self._input(name, (x or {}).get(name), (n_id or {}).get(name)))
            for name in self._inputs
        )
        hidden = {name: rows for name, rows in given if rows is not None}
        activation = nn.functional.elu if self._architecture == "gat" else nn.functional.relu
        for number in range(len(self._summed) - 1):
            hidden = self._convolve(number, hidden, edge_index)
            for name, rows in hidden.items():
                norm = self._layer(
                    f"norms.{number}.{name}" if self._is_typed else f"norms.{number}"
                )
                rows = activation(norm(rows) if norm else rows)
                hidden[name] = nn.functional.dropout(rows, self._dropout, self.training)
        return self._convolve(len(self._summed) - 1, hidden, edge_index)[self._target]
