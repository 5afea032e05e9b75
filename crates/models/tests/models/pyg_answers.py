"""Writes pyg_answers.json: what PyG computes on two small graphs with given weights.

Run it with a torch that torch_geometric supports. The models here are plain PyG, so the file also
fixes the names and shapes of the parameters.
"""

import json
import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch_geometric
from deep_models import RGAT, Deep, TypedDeep
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCN, GATConv, GCNConv, GraphSAGE, SAGEConv, to_hetero
from torch_geometric.utils import scatter

HIDDEN, HEADS, CLASSES, STEPS = 4, 2, 3, 10
LEARNING_RATE, WEIGHT_DECAY = 0.01, 5e-4
# The cases whose names end in "adamw" also have a warm-up, a cosine schedule and clipping.
DECOUPLED_DECAY, WARMUP_STEPS, CLIP_NORM = 0.5, 3, 0.5
SEEDS = [4, 0, 5, 2]
CLASS_WEIGHTS = [0.5, 2.0, 1.0]

Relation = tuple[str, str, str]
Rows = dict[str, Tensor]
Edges = dict[Relation, Tensor]

# Node 1 has a self-loop, 3 -> 0 is doubled, and node 5 is isolated.
PLAIN_TYPES = {"node": (8, 5)}
PLAIN_EDGES = {
    ("node", "to", "node"): [
        [1, 3, 3, 1, 0, 6, 7, 4, 2, 0, 6, 2, 7, 1],
        [0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 4, 6, 6, 7],
    ]
}
# Venues have no features, and learn an embedding.
TYPED_TYPES = {"paper": (6, 5), "author": (4, 3), "venue": (3, 2)}
TYPED_EDGES = {
    ("paper", "cites", "paper"): [[1, 3, 0, 2, 4, 3], [0, 0, 2, 3, 3, 4]],
    ("author", "writes", "paper"): [[0, 1, 1, 2, 3], [0, 0, 2, 3, 4]],
    ("paper", "rev_writes", "author"): [[0, 0, 2, 3, 4], [0, 1, 1, 2, 3]],
    ("venue", "hosts", "paper"): [[0, 0, 1, 2], [0, 2, 3, 1]],
    ("paper", "rev_hosts", "venue"): [[0, 2, 3, 1], [0, 0, 1, 2]],
}


class GAT(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        *inner, last = pairwise(widths)
        convs = [GATConv(inputs, outputs // HEADS, HEADS) for inputs, outputs in inner]
        self.convs = nn.ModuleList([*convs, GATConv(*last, HEADS, concat=False)])
        self.skips = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for conv, skip in zip(self.convs, self.skips, strict=True):
            x = conv(x, edge_index) + skip(x)
            x = x if conv is self.convs[-1] else functional.elu(x)
        return x


class RelationalLayer(nn.Module):
    def __init__(self, widths: dict[str, int], outputs: int) -> None:
        super().__init__()
        self.weight = nn.ModuleDict(
            {":".join(it): nn.Linear(widths[it[0]], outputs, bias=False) for it in TYPED_EDGES}
        )
        self.loop_weights = nn.ModuleDict(
            {name: nn.Linear(width, outputs) for name, width in widths.items()}
        )

    def forward(self, x: Rows, edges: Edges) -> Rows:
        out = {name: self.loop_weights[name](rows) for name, rows in x.items()}
        for (source, name, target), (senders, receivers) in edges.items():
            mean = scatter(x[source][senders], receivers, 0, len(x[target]), "mean")
            out[target] = out[target] + self.weight[f"{source}:{name}:{target}"](mean)
        return out


class RGCN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first = RelationalLayer({name: width for name, (_, width) in TYPED_TYPES.items()}, HIDDEN)
        last = RelationalLayer(dict.fromkeys(TYPED_TYPES, HIDDEN), CLASSES)
        self.layers = nn.ModuleList([first, last])

    def forward(self, x: Rows, edges: Edges) -> Rows:
        hidden = {name: rows.relu() for name, rows in self.layers[0](x, edges).items()}
        out: Rows = self.layers[1](hidden, edges)
        return out


def sage(layers: int, layer_norm: bool = False) -> nn.Module:
    norm = {"norm": "layer_norm", "norm_kwargs": {"mode": "node"}} if layer_norm else {}
    model: nn.Module = GraphSAGE((-1, -1), HIDDEN, layers, CLASSES, **norm)
    return model


def typed(model: nn.Module) -> nn.Module:
    converted: nn.Module = to_hetero(model, (list(TYPED_TYPES), list(TYPED_EDGES)))
    return converted


def drawn(*shape: int) -> Tensor:
    return torch.randint(-90, 91, shape) / 100


def listed(values: Tensor) -> list[float]:
    return [round(value, 6) for value in values.flatten().tolist()]


def loss_and_targets(task: str) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """The loss, and the same thing as the weighted targets that graphmill's kernels take."""
    if task == "multilabel":
        flags = torch.randint(2, (len(SEEDS), CLASSES)).float()
        return lambda z: functional.binary_cross_entropy_with_logits(z, flags), 2 * flags - 1
    labels = torch.arange(len(SEEDS)) % CLASSES
    weights = torch.tensor(CLASS_WEIGHTS if task == "weighted" else [1.0] * CLASSES)
    return lambda z: functional.cross_entropy(z, labels, weights), torch.diag(weights)[labels]


def share_of_rate(step: int) -> float:
    if step < WARMUP_STEPS:
        return (step + 1) / WARMUP_STEPS
    return (1 + math.cos(math.pi * (step - WARMUP_STEPS) / (STEPS - WARMUP_STEPS))) / 2


def deep(new_conv: Callable[[], nn.Module]) -> Deep:
    count, width = PLAIN_TYPES["node"]
    sides = {"degrees": drawn(count, 1), "labels": drawn(count, CLASSES)}
    return Deep([width, HIDDEN, CLASSES], sides, new_conv)


def answers(name: str, model: nn.Module, layers: int, task: str = "plain") -> dict[str, Any]:
    is_typed = name.startswith(("typed", "rgcn"))
    types, lists = (TYPED_TYPES, TYPED_EDGES) if is_typed else (PLAIN_TYPES, PLAIN_EDGES)
    edges = {relation: torch.tensor(pairs) for relation, pairs in lists.items()}
    x = {name: drawn(*shape) for name, shape in types.items() if name != "venue"}
    venues = nn.Embedding(*TYPED_TYPES["venue"], sparse=True)

    def logits() -> Tensor:
        if is_typed:
            rows = x | {"venue": venues(torch.arange(venues.num_embeddings))}
            out: Tensor = model(rows, edges)["paper"]
        else:
            out = model(x["node"], *edges.values())
        return out[SEEDS]

    logits()  # Gives lazy layers their shapes.
    parameters: dict[str, Tensor] = dict(model.named_parameters())
    is_adamw = name.endswith("adamw")
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(parameters.values(), LEARNING_RATE, weight_decay=DECOUPLED_DECAY)
        if is_adamw
        else torch.optim.Adam(parameters.values(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    ]
    if is_typed:
        parameters["embeddings.venue.weight"] = venues.weight
        optimizers.append(torch.optim.SparseAdam([venues.weight], LEARNING_RATE))
    tensors: dict[str, dict[str, Any]] = {}
    for key, parameter in parameters.items():
        parameter.data = drawn(*parameter.shape)
        tensors[key] = {"shape": list(parameter.shape), "first": listed(parameter)}

    (loss_of, targets), first_logits, losses = loss_and_targets(task), listed(logits()), []
    for step in range(STEPS):
        loss = loss_of(logits())
        loss.backward()
        losses.append(loss.detach())
        for key, parameter in parameters.items():
            if step == 0 and parameter.grad is not None:
                tensors[key]["gradient"] = listed(parameter.grad.to_dense())
        if is_adamw:
            nn.utils.clip_grad_norm_(model.parameters(), CLIP_NORM)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (
                share_of_rate(step) if is_adamw else 1
            )
            optimizer.step()
            optimizer.zero_grad()
    for key, parameter in parameters.items():
        tensors[key]["last"] = listed(parameter)

    return {
        "name": name,
        "layers": layers,
        "multilabel": task == "multilabel",
        "node_types": [
            {"name": key, "shape": shape, "features": listed(x[key]) if key in x else None}
            for key, shape in types.items()
        ],
        "relations": [{"names": relation, "edges": pairs} for relation, pairs in lists.items()],
        "sides": {kind: listed(rows) for kind, rows in getattr(model, "sides", {}).items()},
        "targets": listed(targets),
        "logits": first_logits,
        "losses": listed(torch.stack(losses)),
        "parameters": tensors,
    }


def main() -> None:
    torch.manual_seed(0)
    width = PLAIN_TYPES["node"][1]
    widths = {name: width for name, (_, width) in TYPED_TYPES.items()}
    hidden_widths = dict.fromkeys(TYPED_TYPES, HIDDEN)
    relations = list(TYPED_EDGES)
    cases = [
        answers("sage", sage(3), 3),
        answers("sage-norm", sage(2, layer_norm=True), 2, "multilabel"),
        answers("gcn", GCN(width, HIDDEN, 2, CLASSES), 2, "weighted"),
        answers("gat", GAT([width, HIDDEN, HIDDEN, CLASSES]), 3),
        answers("typed-sage", typed(sage(2)), 2),
        answers("typed-sage-norm", typed(sage(3, layer_norm=True)), 3),
        answers("rgcn", RGCN(), 2),
        answers("deep-adamw", deep(lambda: SAGEConv(HIDDEN, HIDDEN)), 2),
        answers("deep-max", deep(lambda: SAGEConv(HIDDEN, HIDDEN, "max")), 2),
        answers("deep-gcn", deep(lambda: GCNConv(HIDDEN, HIDDEN)), 2),
        answers("typed-deep-adamw", TypedDeep(widths, relations, HIDDEN, CLASSES), 2),
        answers(
            "typed-rgat", RGAT([widths, hidden_widths], relations, HEADS, (HIDDEN, CLASSES)), 2
        ),
    ]
    header = {
        "versions": f"torch {torch.__version__}, PyG {torch_geometric.__version__}",
        "hidden": HIDDEN,
        "heads": HEADS,
        "classes": CLASSES,
        "learning_rate": LEARNING_RATE,
        "weight_decay": WEIGHT_DECAY,
        "decoupled_decay": DECOUPLED_DECAY,
        "warmup_steps": WARMUP_STEPS,
        "clip_norm": CLIP_NORM,
        "seeds": SEEDS,
    }
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    text = f'{json.dumps(header)[:-1]}, "cases": [\n{lines}\n]}}\n'
    Path(__file__).with_suffix(".json").write_text(text)


if __name__ == "__main__":
    main()
