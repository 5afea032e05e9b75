"""A trained run as a torch module, with the parameter names of its `model.safetensors`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import graphmill._import_pyg  # noqa: F401
import torch
from graphmill import _native
from graphmill._arrays import Relation, table_array
from graphmill._dataset import Dataset
from graphmill._pyg_modules import new_module
from torch import Tensor, nn
from torch_geometric.utils import scatter

Rows = dict[str, Tensor]

SIDE_ROLES = ("degrees", "labels")
# Any large odd number mixes the bits of an edge well enough.
MIXER = 0x2545F4914F6CDD1D


def _digest(edge_index: Tensor) -> int:
    """A number that tells these edges from others, whatever their order. Sums wrap around."""
    keys = (edge_index[0].long() << 32) + edge_index[1].long() + 1
    for _ in range(2):
        keys = (keys ^ (keys >> 29)) * MIXER
    return int(keys.sum())


def _relation(triplet: str) -> Relation:
    source, name, destination = triplet.split(":")
    return source, name, destination


class TrainedModel(nn.Module):
    """See `Run.to_pyg`."""

    def __init__(
        self, record: Mapping[str, Any], exported: _native.Exported, dataset: Dataset
    ) -> None:
        super().__init__()
        node_types = dataset.node_types
        self._dropout = record["settings"]["dropout"]
        self._input_dropout = record["settings"].get("input-dropout", 0.0)
        self._activation = exported["activation"]
        self._aggregation = exported["aggregation"]
        self._layers = exported["layers"]
        self._target = record["task"]["node_type"]
        relations = [_relation(it) for it in exported["relations"]]
        # Terms are added up in the order of training, whatever order another graph lists them in.
        self._relations = [_relation(it) for it in record["relations"]]
        self._is_typed = (len(node_types), len(relations)) != (1, 1)
        self._summed = [{relations[number] for number in it["summed"]} for it in self._layers]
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

        for side in exported["sides"]:
            name = f"{side['role']}_{side['node_type']}"
            self.register_buffer(name, torch.tensor(table_array(side["table"])), persistent=False)
            index = torch.from_numpy(side["index"].astype("int64"))
            self.register_buffer(f"{name}_index", index, persistent=False)

        # A regression's last layer gives deviations from the mean of the training labels.
        scales = record["task"].get("scales")
        for key in ("mean", "deviation"):
            per_target = torch.tensor([it[key] for it in scales]) if scales else None
            self.register_buffer(f"target_{key}", per_target, persistent=False)

        weights = {
            name: torch.from_numpy(it).view(shape) for name, shape, it in exported["parameters"]
        }
        # The path of each module, by its stage, its role, and its node type or relation.
        self._paths: dict[tuple[int, str, str | Relation], str] = {}
        for stage, layer in enumerate(self._layers):
            for module in layer["modules"]:
                subjects = relations if module["role"] == "messages" else node_types
                self._paths[stage, module["role"], subjects[module["subject"]]] = module["path"]
                # Initialising layers draws random numbers, which the caller did not ask to spend.
                with torch.random.fork_rng(devices=[]):
                    self._add_at(module["path"], new_module(module, self._aggregation))
        self.load_state_dict(weights)

        self._held_types = {name for name in node_types if self._held_rows(name) is not None}
        self._held_types |= {node_types[side["node_type"]] for side in exported["sides"]}
        self._edge_digests = {
            relation: _digest(torch.from_numpy(dataset.edge_index(relation)))
            for relation in self._relations
            if self._held_types & {relation[0], relation[2]}
        }

    def _add_at(self, path: str, layer: nn.Module) -> None:
        *folders, last = path.split(".")
        parent: nn.Module = self
        for folder in folders:
            parent = parent._modules.setdefault(folder, nn.Module()) or parent
        parent._modules[last] = layer

    def _layer(self, stage: int, role: str, subject: str | Relation) -> Any:
        """The module with that role, if there is one."""
        path = self._paths.get((stage, role, subject))
        if path is None:
            return None
        # A node type may be called `training` or `type`, which `get_submodule` would misread.
        layer: Any = self
        for part in path.split("."):
            layer = layer._modules[part]
        return layer

    def _held_rows(self, name: str) -> Tensor | None:
        """The input of every node of a type without features: its embedding or its means."""
        embedding = self._layer(0, "input", name)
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
                    f"{min(ends)!r} has no features, or the model reads its degrees or labels, and "
                    "these are not the edges of the whole "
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

    def _side_input(self, role: str, name: str, n_id: Tensor | None) -> Tensor:
        """The degrees or the training labels of the nodes `n_id`, or of all nodes of a type."""
        table: Tensor = getattr(self, f"{role}_{self._numbers[name]}")
        index: Tensor = getattr(self, f"{role}_{self._numbers[name]}_index")
        return table[index if n_id is None else index[n_id]]

    def _messages(self, layer: Any, x: Rows, relation: Relation, pairs: Tensor) -> Any:
        """What `layer` makes of the edges `pairs`, for each destination of `relation`."""
        source, _, target = relation
        if isinstance(layer, nn.Linear):
            if not pairs.numel():
                return 0
            neighbors = x[source][pairs[0]]
            return layer(scatter(neighbors, pairs[1], 0, len(x[target]), self._aggregation))
        if source == target:
            return layer(x[target], pairs)
        widths = layer.in_channels
        no_sources = x[target].new_zeros(0, widths if isinstance(widths, int) else widths[0])
        return layer((x.get(source, no_sources), x[target]), pairs)

    def _sum_terms(
        self, stage: int, x: Rows, edges: Mapping[Relation, Tensor], n_id: Mapping[str, Any]
    ) -> Rows:
        out: dict[str, Any] = {}
        for name, rows in x.items():
            if (layer := self._layer(stage, "own", name)) is not None:
                out[name] = layer(rows)
            for role in SIDE_ROLES:
                if (layer := self._layer(stage, role, name)) is not None:
                    out[name] = out[name] + layer(self._side_input(role, name, n_id.get(name)))
        for relation in self._relations:
            source, _, target = relation
            layer = self._layer(stage, "messages", relation)
            if layer is None or target not in x:
                continue
            is_summed = relation in self._summed[stage] and source in x
            pairs = edges[relation] if is_summed else edges[relation][:, :0]
            out[target] = out.get(target, 0) + self._messages(layer, x, relation, pairs)
        return out

    def _activate(self, rows: Tensor) -> Tensor:
        activation = getattr(nn.functional, self._activation)
        return nn.functional.dropout(activation(rows), self._dropout, self.training)

    def _finish(self, stage: int, name: str, terms: Tensor, before: Tensor) -> Tensor:
        """One type's result, from the sum of its `terms` and its rows `before` the layer."""
        rows = terms
        if (norm := self._layer(stage, "norm", name)) is not None:
            rows = norm(rows)
        if self._layers[stage]["is_activated"]:
            rows = self._activate(rows)
        if self._layers[stage]["is_residual"]:
            rows = before + rows
        if (feed_forward := self._layer(stage, "feed_forward", name)) is not None:
            rows = feed_forward(rows, self._activate)
        if (norm := self._layer(stage, "last_norm", name)) is not None:
            rows = norm(rows)
        return rows

    def forward(self, x: Any, edge_index: Any, n_id: Any = None) -> Tensor:
        if not isinstance(edge_index, Mapping):
            x, n_id, edge_index = (
                {self._target: x},
                {self._target: n_id},
                {self._relations[0]: edge_index},
            )
        n_id = n_id or {}
        self._check_numbering(edge_index, n_id)
        hidden = {}
        for name in self._inputs:
            rows = self._input(name, (x or {}).get(name), n_id.get(name))
            if rows is not None:
                hidden[name] = nn.functional.dropout(rows, self._input_dropout, self.training)
        for stage in range(len(self._layers)):
            sums = self._sum_terms(stage, hidden, edge_index, n_id)
            hidden = {name: self._finish(stage, name, sums[name], hidden[name]) for name in sums}
        out = hidden[self._target]
        mean, deviation = self._buffers["target_mean"], self._buffers["target_deviation"]
        return out if mean is None or deviation is None else mean + deviation * out
