"""GraphSAGE with neighbour sampling, as PyG's users write it. Only one import is graphmill's."""

import argparse

import torch
from graphmill.pyg import NeighborLoader  # was: from torch_geometric.loader import NeighborLoader
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

CLASSES = 5


def communities(nodes: int) -> Data:
    """A graph whose features hint at the class, and whose edges mostly stay within it."""
    y = torch.arange(nodes) % CLASSES
    x = torch.randn(nodes, 16) + 0.4 * torch.randn(CLASSES, 16)[y]
    sources, others = torch.randint(nodes - CLASSES, (2, 10 * nodes))
    alike = others - y[others] + y[sources]
    targets = torch.where(torch.rand(len(sources)) < 0.7, alike, others)
    train_mask = torch.rand(nodes) < 0.5
    return Data(
        x, torch.stack([sources, targets]), y=y, train_mask=train_mask, test_mask=~train_mask
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    torch.manual_seed(0)
    data = communities(args.nodes)
    train_loader = NeighborLoader(
        data, [10, 10], data.train_mask, batch_size=256, shuffle=True, num_workers=4
    )
    test_loader = NeighborLoader(data, [-1, -1], data.test_mask, batch_size=1024)

    model = GraphSAGE(data.num_features, 64, num_layers=2, out_channels=CLASSES)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, args.epochs + 1):
        model.train()
        for batch in train_loader:
            optimizer.zero_grad()
            logits = model(batch.x, batch.edge_index)[: batch.batch_size]
            cross_entropy(logits, batch.y[: batch.batch_size]).backward()
            optimizer.step()

        model.eval()
        right = 0
        with torch.no_grad():
            for batch in test_loader:
                is_right = model(batch.x, batch.edge_index).argmax(1) == batch.y
                right += int(is_right[: batch.batch_size].sum())
        print(f"epoch {epoch}: test accuracy {right / len(test_loader.dataset):.4f}")


if __name__ == "__main__":
    main()
