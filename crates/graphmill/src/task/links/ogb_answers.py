"""Writes ogb_answers.json: random scores with many ties, and what OGB's evaluator makes of them."""

import json
from pathlib import Path

import numpy as np
import torch
from ogb.linkproppred import Evaluator

random = np.random.default_rng(0)
edges = random.integers(5, 40, size=30) / 4
shared = random.integers(0, 32, size=120) / 4
own = random.integers(0, 40, size=(30, 12)) / 4

of_shared = {}
for name, k in [("ogbl-ddi", 20), ("ogbl-collab", 50), ("ogbl-ppa", 100)]:
    scores = Evaluator(name).eval({"y_pred_pos": edges, "y_pred_neg": shared})
    of_shared[f"hits@{k}"] = float(scores[f"hits@{k}"])
scores = Evaluator("ogbl-vessel").eval({"y_pred_pos": edges, "y_pred_neg": shared})
of_shared["roc-auc"] = float(scores["rocauc"])

tensors = {"y_pred_pos": torch.tensor(edges), "y_pred_neg": torch.tensor(own)}
lists = Evaluator("ogbl-citation2").eval(tensors)
of_own = {name.removesuffix("_list"): float(it.double().mean()) for name, it in lists.items()}

answers = {
    "edges": edges.tolist(),
    "shared": shared.tolist(),
    "own": own.tolist(),
    "of_shared": of_shared,
    "of_own": of_own,
}
Path(__file__).with_suffix(".json").write_text(json.dumps(answers) + "\n")
