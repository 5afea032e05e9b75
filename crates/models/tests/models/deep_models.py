"""The deep models and R-GAT as plain torch and PyG, for `pyg_answers.py`."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv, SAGEConv

Relation = tuple[str, str, str]
Rows = dict[str, Tensor]
Edges = dict[Relation, Tensor]


class FeedForward(nn.Module):
    def __init__(self, width: int, has_norm: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width) if has_norm else nn.Identity()
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.down(functional.gelu(self.up(self.norm(x))))
        return x + change


class Deep(nn.Module):
    """Every stage at once, on one node type. `sides` has the rows of `degrees` and of `labels`."""

    def __init__(self, widths: list[int], sides: Rows, new_conv: Callable[[], nn.Module]) -> None:
        super().__init__()
        inputs, hidden, outputs = widths
        self.sides = sides
        self.encoder = nn.Linear(inputs, hidden)
        self.degree_encoder = nn.Linear(sides["degrees"].shape[1], hidden, bias=False)
        self.label_encoder = nn.Linear(sides["labels"].shape[1], hidden, bias=False)
        self.convs = nn.ModuleList(new_conv() for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range(2))
        self.feed_forward = nn.ModuleList(FeedForward(hidden, True) for _ in range(2))
        self.last_norm = nn.LayerNorm(hidden)
        self.head = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.encoder(x) + self.degree_encoder(self.sides["degrees"])
        x = functional.gelu(x + self.label_encoder(self.sides["labels"]))
        for conv, norm, feed_forward in zip(self.convs, self.norms, self.feed_forward, strict=True):
            x = feed_forward(x + functional.gelu(norm(conv(x, edge_index))))
        logits: Tensor = self.head(self.last_norm(x))
        return logits


def sum_relations(convs: nn.Module, x: Rows, edges: Edges) -> Rows:
    out: Rows = {}
    for (source, name, target), pairs in edges.items():
        conv = convs.get_submodule(f"{source}__{name}__{target}")
        out[target] = out.get(target, 0) + conv((x[source], x[target]), pairs)
    return out


class TypedDeep(nn.Module):
    """Two residual layers without a normalisation. Only papers leave the second."""

    def __init__(
        self, widths: dict[str, int], relations: list[Relation], hidden: int, outputs: int
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleDict({name: nn.Linear(it, hidden) for name, it in widths.items()})
        self.convs = nn.ModuleList(
            nn.ModuleDict({"__".join(it): SAGEConv(hidden, hidden, "sum") for it in relations})
            for _ in range(2)
        )
        self.feed_forward = nn.ModuleList(
            nn.ModuleDict({name: FeedForward(hidden, False) for name in names})
            for names in (list(widths), ["paper"])
        )
        self.head = nn.Linear(hidden, outputs)

    def forward(self, x: Rows, edges: Edges) -> Rows:
        x = {name: functional.gelu(self.encoder[name](rows)) for name, rows in x.items()}
        for convs, blocks in zip(self.convs, self.feed_forward, strict=True):
            sums = sum_relations(convs, x, edges)
            x = {
                name: it(x[name] + functional.gelu(sums[name]))
                for name, it in blocks.named_children()
            }
        return {"paper": self.head(x["paper"])}


class RGAT(nn.Module):
    """MLPerf's, with `widths` for the input of each layer."""

    def __init__(
        self,
        widths: list[dict[str, int]],
        relations: list[Relation],
        heads: int,
        sizes: tuple[int, int],
    ) -> None:
        super().__init__()
        hidden, outputs = sizes

        def conv(relation: Relation, widths: dict[str, int]) -> GATConv:
            source, _, target = relation
            pair = (widths[source], widths[target])
            inputs = pair[0] if pair[0] == pair[1] else pair
            return GATConv(inputs, hidden // heads, heads, add_self_loops=source == target)

        self.convs = nn.ModuleList(
            nn.ModuleDict({"__".join(it): conv(it, layer) for it in relations}) for layer in widths
        )
        self.head = nn.Linear(hidden, outputs)

    def forward(self, x: Rows, edges: Edges) -> Rows:
        for convs in self.convs:
            x = sum_relations(convs, x, edges)
            if convs is not self.convs[-1]:
                x = {name: functional.leaky_relu(rows) for name, rows in x.items()}
        return {"paper": self.head(x["paper"])}
