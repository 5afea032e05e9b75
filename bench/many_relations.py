#!/usr/bin/env python3
"""The same edges in 20 relations and in 2,000: disk, and the memory and time of a training step.

Each relation has weights of its own, which must be held and updated whatever the edges are. To
leave those out, both models are also timed on a graph with one edge per relation, and what the
larger model takes more there is subtracted. Flags after `--` go to `graphmill bench`.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measure import measure

FEW, MANY, CLASSES = 20, 2000, 4


@dataclass
class Cost:
    disk_mib: float
    import_s: float
    memory_mib: float
    step_ms: float


def write_nodes(path: Path, count: int, width: int) -> None:
    classes = np.arange(count) % CLASSES
    features = np.random.default_rng(0).normal(size=(count, width))
    features[:, 0] += classes
    header = ",".join(["id", "label", *(f"x{column}" for column in range(width))])
    table = np.column_stack([np.arange(count), classes, features])
    formats = ["%d", "c%d", *["%.3f"] * width]
    np.savetxt(path, table, formats, ",", header=header, comments="")


def write_edges(path: Path, nodes: int, edges: int, relations: int) -> None:
    ends = np.random.default_rng(1).integers(0, nodes, (edges, 2))
    table = np.column_stack([ends, np.arange(edges) % relations])
    np.savetxt(path, table, ["%d", "%d", "r%d"], ",", header="src,dst,relation", comments="")


def cost_of(arguments: argparse.Namespace, folder: Path, edges: int, relations: int) -> Cost:
    table, data = folder / "edges.csv", folder / f"data-{edges}-{relations}"
    write_edges(table, arguments.nodes, edges, relations)
    sources = ["--nodes", folder / "nodes.csv", "--edges", table, "--relation", "relation"]
    words = ["import", *sources, "--label", "label", "--directed", "--out", data, "--json"]
    imported = measure(arguments.program, *words)
    words = ["bench", data, "--batches", arguments.batches, *arguments.flags, "--json"]
    runs = [json.loads(measure(arguments.program, *words).output) for _ in range(arguments.repeats)]
    return Cost(
        disk_mib=sum(file.stat().st_size for file in data.iterdir()) / 2**20,
        import_s=imported.seconds,
        memory_mib=1024 * min(run["peak_gib"] for run in runs),
        step_ms=1000 * min(run["batch_s"] for run in runs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="graphmill")
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--edges", type=int, default=200_000)
    parser.add_argument("--width", type=int, default=32, help="features per node")
    parser.add_argument("--batches", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3, help="the best of these runs counts")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_nodes(folder / "nodes.csv", arguments.nodes, arguments.width)
        few, many = (cost_of(arguments, folder, arguments.edges, it) for it in (FEW, MANY))
        bare_few, bare_many = (cost_of(arguments, folder, it, it) for it in (FEW, MANY))

    print(f"{'':12}{FEW:>10}{MANY:>10}{'weights':>10}{'ratio':>10}")
    for field in ("disk_mib", "import_s", "memory_mib", "step_ms"):
        weights = 0.0
        if field in ("memory_mib", "step_ms"):
            weights = getattr(bare_many, field) - getattr(bare_few, field)
        ratio = (getattr(many, field) - weights) / getattr(few, field)
        figures = [getattr(few, field), getattr(many, field), weights, ratio]
        print(f"{field:12}" + "".join(f"{figure:10.2f}" for figure in figures))


if __name__ == "__main__":
    main()
