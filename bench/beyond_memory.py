#!/usr/bin/env python3
"""Import, train and predict on graphs that are larger than the memory they are given.

wide   GRAPH FOLDER   GRAPH is from `make_graph.py products GRAPH --width 1024`. Each command runs
                      under `prlimit --data` of 4 GiB. Needs 16 GB of disk.
edges  FOLDER         Streams out a graph of 2.2 billion edges and one of a tenth of that, imports
                      each, and trains on the nodes whose lists lie last. Needs 36 GB of disk.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from measure import measure

NODES, CLASSES, SEEDS, PAIRS, CHUNK = 20_000_000, 4, 100_000, 1_100_000_000, 1 << 24


def wide(program: str, graph: Path, folder: Path) -> None:
    data, run = folder / "data", folder / "run"
    steps = ["--recipe", "sage", "--batch-size", 256, "--max-steps", 50, "--no-test"]
    for words in (
        ["import", graph, "--out", data],
        ["train", data, *steps, "--eval-every", 0, "--out", run],
        ["predict", run, "--out", folder / "labels.csv", "--temp-dir", folder],
    ):
        done = measure("prlimit", f"--data={4 << 30}", program, *words, "--json")
        print(f"{words[0]}: {done}\n{done.output}", flush=True)


def stream_graph(folder: Path, pairs: int) -> None:
    """Edges join nodes of one class. The seed nodes' own features are zero, so a model can only
    learn their class from their neighbours."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, classes = np.random.default_rng(0), np.arange(NODES) % CLASSES
    with (folder / "edges.npy").open("wb") as file:
        header = {"descr": "<i4", "fortran_order": True, "shape": (2, pairs)}
        np.lib.format.write_array_header_1_0(file, header)
        for first in range(0, pairs, CHUNK):
            ends = rng.integers(0, NODES, (min(CHUNK, pairs - first), 2), np.int32)
            ends[:, 1] += ends[:, 0] % CLASSES - ends[:, 1] % CLASSES
            file.write(ends.data)
    features = np.eye(CLASSES, dtype=np.float16)[classes]
    features[-SEEDS:] = 0
    arrays: dict[str, Any] = {
        "feat": features,
        "seeds": np.arange(NODES)[-SEEDS:],
        "labels": classes[-SEEDS:],
    }
    entries = {
        it: {"name": it, "format": "numpy", "path": f"{it}.npy"} for it in (*arrays, "edges")
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    metadata = {
        "graph": {"nodes": [{"num": NODES}], "edges": [entries["edges"]]},
        "feature_data": [entries["feat"] | {"domain": "node"}],
        "tasks": [{"train_set": [{"data": [entries["seeds"], entries["labels"]]}]}],
    }
    (folder / "metadata.yaml").write_text(json.dumps(metadata))


def edges(program: str, folder: Path) -> None:
    graph, data = folder / "graph", folder / "data"
    for pairs in (PAIRS // 10, PAIRS):
        # In a process of its own: a child's peak memory starts from its parent's.
        measure(sys.executable, __file__, "generate", graph, "--pairs", pairs)
        done = measure(program, "import", graph, "--undirected", "--out", data, "--json")
        print(f"import of {json.loads(done.output)['edges']} edges: {done}", flush=True)
        shutil.rmtree(graph)
        first = np.load(data / "relation-0.offsets.npy", mmap_mode="r")[-SEEDS - 1]
        steps = ["--num-neighbors", "10,10", "--hidden", 16, "--epochs", 2, "--no-test"]
        done = measure(program, "train", data, *steps, "--json")
        print(f"training from edge {first} on: {done}\n{done.output}", flush=True)
        shutil.rmtree(data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["wide", "edges", "generate"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--program", default="graphmill")
    parser.add_argument("--pairs", type=int, default=PAIRS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.kind == "generate":
        stream_graph(args.paths[0], args.pairs)
    elif args.kind == "wide":
        wide(args.program, *args.paths)
    else:
        edges(args.program, *args.paths)


if __name__ == "__main__":
    main()
