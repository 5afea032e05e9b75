"""A typed graph from arrays: graphmill's own R-GCN, and then that model in PyTorch."""

import argparse

import graphmill
import numpy as np
import torch
from graphmill.pyg import NeighborLoader

GENRES = np.array(["crime", "poetry", "travel"])


def bookshop(readers: int) -> graphmill.Dataset:
    """Readers have no features, and mostly buy books of the genre that they like."""
    random, books = np.random.default_rng(0), 100 * len(GENRES)
    taste, genre = random.integers(len(GENRES), size=readers), np.arange(books) % len(GENRES)
    buyers, bought = (
        random.integers(readers, size=8 * readers),
        random.integers(books, size=8 * readers),
    )
    bought = np.where(
        random.random(len(buyers)) < 0.7, bought - genre[bought] + taste[buyers], bought
    )
    split = random.integers(4, size=readers)
    return graphmill.Dataset.from_arrays(
        {("reader", "buys", "book"): np.stack([buyers, bought])},
        x={"book": random.normal(size=(books, 8)) + 2 * np.eye(len(GENRES), 8)[genre]},
        y={"reader": GENRES[taste]},
        ids={"reader": [f"reader-{number}" for number in range(readers)]},
        train=split < 2,
        valid=split == 2,
        test=split == 3,
        undirected=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readers", type=int, default=10_000)
    args = parser.parse_args()
    dataset = bookshop(args.readers)

    run = graphmill.train(dataset, model="rgcn", hidden=32, epochs=20)
    print("reader-7 and reader-8 like", " and ".join(run.predict(["reader-7", "reader-8"])))

    model, right = run.to_pyg(), 0
    loader = NeighborLoader(dataset, [-1, -1], input_nodes="test", batch_size=512)
    with torch.no_grad():
        for batch in loader:
            readers = batch["reader"]
            logits = model(batch.x_dict, batch.edge_index_dict, batch.n_id_dict)
            right += int((logits.argmax(1) == readers.y)[: readers.batch_size].sum())
    print(
        f"test accuracy {run.scores['test']:.4f}, and in PyTorch {right / len(loader.dataset):.4f}"
    )


if __name__ == "__main__":
    main()
