"""Link prediction with GraphSAGE, as PyG's users write it. Only one import is graphmill's."""

import argparse

import torch
from graphmill.pyg import LinkNeighborLoader  # was: from torch_geometric.loader import ...
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import to_undirected

GROUPS = 20


def communities(nodes: int) -> Data:
    """A graph whose features hint at a group, and whose edges stay within it."""
    group = torch.arange(nodes) % GROUPS
    x = torch.randn(nodes, 16) + torch.randn(GROUPS, 16)[group]
    sources, others = torch.randint(nodes - GROUPS, (2, 5 * nodes))
    targets = others - group[others] + group[sources]
    return Data(x, to_undirected(torch.stack([sources, targets])))


def scores(model: GraphSAGE, batch: Data) -> Tensor:
    sources, destinations = model(batch.x, batch.edge_index)[batch.edge_label_index]
    return (sources * destinations).sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    torch.manual_seed(0)
    split = RandomLinkSplit(0, is_undirected=True, add_negative_train_samples=False)
    train, _, test = split(communities(args.nodes))
    train_loader = LinkNeighborLoader(
        train, [10, 5], train.edge_label_index, neg_sampling="binary", batch_size=256, shuffle=True
    )
    test_loader = LinkNeighborLoader(
        test, [10, 5], test.edge_label_index, test.edge_label, batch_size=1024
    )

    model = GraphSAGE(train.num_features, 32, num_layers=2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, args.epochs + 1):
        model.train()
        for batch in train_loader:
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(scores(model, batch), batch.edge_label).backward()
            optimizer.step()

        model.eval()
        with torch.no_grad():
            found = torch.cat([scores(model, batch) for batch in test_loader])
        negatives = found[test.edge_label == 0].sort().values
        beaten = torch.searchsorted(negatives, found[test.edge_label == 1])
        print(f"epoch {epoch}: test AUC {beaten.double().mean() / len(negatives):.4f}")


if __name__ == "__main__":
    main()
