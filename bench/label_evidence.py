#!/usr/bin/env python3
"""Compare two ways to use the training labels as evidence: label inputs, and Correct and Smooth
(Huang et al., 2021) after the same model without them.

It prints a row of validation scores per data set. Each needs one node type, and classes or one
amount. It runs with graphmill's Python package and torch.
"""

import argparse
from itertools import product
from pathlib import Path

import graphmill
import torch
from programs import print_head, print_row
from torch import Tensor

ITERATIONS = 50
# An alpha of 0 leaves its step out.
ALPHAS = [0.0, 0.3, 0.5, 0.7, 0.9]
BATCHES = 4


def normalized_adjacency(dataset: graphmill.Dataset) -> Tensor:
    edges = torch.from_numpy(dataset.edge_index())
    nodes = dataset.num_nodes()
    scale = edges[1].bincount(minlength=nodes).clamp(min=1).rsqrt()
    weights = scale[edges[0]] * scale[edges[1]]
    return torch.sparse_coo_tensor(edges.flip(0), weights, (nodes, nodes)).to_sparse_csr()


def propagated(adjacency: Tensor, start: Tensor, alpha: float) -> Tensor:
    rows = start
    for _ in range(ITERATIONS if alpha else 0):
        rows = alpha * (adjacency @ rows) + (1 - alpha) * start
    return rows


def correct_and_smooth(dataset: graphmill.Dataset, run: graphmill.Run) -> float:
    """The best validation score over the strength of each step."""
    is_regression = dataset.task == "regression"
    train, valid = (torch.tensor(dataset.split(name)) for name in ("train", "valid"))
    labels = torch.tensor(dataset.labels()).squeeze()
    outputs = torch.tensor(run.predict(probabilities=not is_regression)).float()
    outputs = outputs.view(len(labels), -1)
    if is_regression:
        known = labels[train].float().view(-1, 1)
        valid = valid[~labels[valid].isnan()]
    else:
        known = torch.eye(dataset.num_classes)[labels[train].long()]

    def score(rows: Tensor) -> float:
        if is_regression:
            errors = (rows[valid, 0] - labels[valid]).square().mean()
            return float(1 - errors / labels[valid].var(correction=0))
        return float((rows[valid].argmax(1) == labels[valid]).double().mean())

    adjacency = normalized_adjacency(dataset)
    residuals = torch.zeros_like(outputs)
    residuals[train] = known - outputs[train]
    scores = []
    for alpha, scale in product(ALPHAS, [1, 2, 4]):
        corrected = outputs + scale * propagated(adjacency, residuals, alpha)
        corrected[train] = known
        scores += [score(propagated(adjacency, corrected, smoothing)) for smoothing in ALPHAS]
    return max(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA")
    parser.add_argument("--epochs", type=int, default=40)
    args = parser.parse_args()
    print_head("Graph", "Neither", "Correct and Smooth", "Label inputs")
    for path in args.data:
        dataset = graphmill.open(path)
        plain, informed = (
            graphmill.train(
                dataset,
                recipe="deep",
                hidden=64,
                batch_size=-(-len(dataset.split("train")) // BATCHES),
                epochs=args.epochs,
                label_inputs=has_label_inputs,
                no_test=True,
                progress=False,
            )
            for has_label_inputs in (False, True)
        )
        scores = [
            plain.scores["valid"],
            correct_and_smooth(dataset, plain),
            informed.scores["valid"],
        ]
        print_row(path.name, *(f"{score:.3f}" for score in scores))


if __name__ == "__main__":
    main()
