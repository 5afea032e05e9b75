"""Lightning on several ranks, with no flag for graphmill. It needs: pip install lightning

Lightning gives each rank's loader a `DistributedSampler`. With `--data-module`, PyG's own data
module makes the loaders, from the data set's two stores and graphmill's sampler.
"""

import argparse
from typing import Any

import graphmill.pyg
import lightning
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.data.lightning import LightningNodeData
from torch_geometric.nn import GraphSAGE

FANOUTS = [10, 10]
BATCH_SIZE = 256


class Classifier(lightning.LightningModule):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.model = GraphSAGE(features, 64, num_layers=2, out_channels=classes)

    def forward(self, batch: Data) -> torch.Tensor:
        return self.model(batch.x, batch.edge_index)[: batch.batch_size]

    def training_step(self, batch: Data) -> torch.Tensor:
        return cross_entropy(self(batch), batch.y[: batch.batch_size])

    def validation_step(self, batch: Data) -> None:
        is_right = self(batch).argmax(1) == batch.y[: batch.batch_size]
        self.log("accuracy", is_right.float().mean(), batch_size=batch.batch_size, sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


def loaders(dataset: graphmill.Dataset) -> dict[str, Any]:
    def loader(split: str) -> graphmill.pyg.NeighborLoader:
        return graphmill.pyg.NeighborLoader(
            dataset, FANOUTS, split, batch_size=BATCH_SIZE, shuffle=split == "train"
        )

    return {"train_dataloaders": loader("train"), "val_dataloaders": loader("valid")}


def data_module(dataset: graphmill.Dataset) -> dict[str, Any]:
    module = LightningNodeData(
        graphmill.pyg.stores(dataset),
        input_train_nodes=torch.from_numpy(dataset.split("train")),
        input_val_nodes=torch.from_numpy(dataset.split("valid")),
        node_sampler=graphmill.pyg.NeighborSampler(dataset, FANOUTS),
        batch_size=BATCH_SIZE,
    )
    return {"datamodule": module}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="demo")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--accelerator", default="cpu")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--data-module", action="store_true")
    args = parser.parse_args()
    dataset = graphmill.open(args.data)
    trainer = lightning.Trainer(
        accelerator=args.accelerator,
        devices=args.ranks,
        strategy="ddp",
        max_epochs=args.epochs,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    source = data_module if args.data_module else loaders
    trainer.fit(Classifier(dataset.num_features(), dataset.num_classes), **source(dataset))
    if trainer.is_global_zero:
        accuracy = trainer.callback_metrics["accuracy"]
        print(f"{trainer.global_step} steps on each rank, validation accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
