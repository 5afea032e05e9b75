"""Setting up graphmill, its peers and their graphs under one folder, and running them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
GRAPHMILL = HERE.parent / "target/release/graphmill"
# It spares the peers their page faults, and makes them up to three times as fast.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=68719476736"
}
# The shape and the scale of each.
GRAPHS = {"products": ("products", 1.0), "products-0.1": ("products", 0.1), "mag": ("mag", 1.0)}
GRAPH_OF = {
    "sage": "products",
    "sage-wide": "products",
    "gcn": "products",
    "gat": "products",
    "rgcn": "mag",
}
# The recipes that the peers have in DGL's layers only.
GRAPH_OF_NEWER = {"deep": "products", "rgat": "mag"}

Figures = dict[str, Any]


def last_line(*command: object, environment: dict[str, str] | None = None) -> Figures:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=os.environ | (environment or {}), capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


def python_of(folder: Path, peer: str) -> Path:
    return folder / "peers" / ("dgl" if peer in ("dgl", "graphbolt") else "pyg") / "bin/python"


def set_up(folder: Path) -> dict[str, Figures]:
    """Do what has not been done yet, and return what `graphmill import` says of each graph."""
    subprocess.run(["cargo", "build", "--release", "--bin", "graphmill"], cwd=HERE, check=True)
    subprocess.run([HERE / "install_peers.sh", folder / "peers"], check=True)
    imported = {}
    for graph, (shape, scale) in GRAPHS.items():
        source = folder / "data" / graph
        if not (source / "metadata.yaml").exists():
            make = [python_of(folder, "pyg"), HERE / "make_graph.py", shape, source]
            subprocess.run([*map(str, make), "--scale", str(scale)], check=True)
        imported[graph] = last_line(GRAPHMILL, "import", source, "--out", folder / graph, "--json")
    return imported


def ours(folder: Path, recipe: str, *flags: object, graph: str | None = None) -> Figures:
    data = folder / (graph or (GRAPH_OF | GRAPH_OF_NEWER)[recipe])
    return last_line(GRAPHMILL, "bench", data, "--recipe", recipe, "--json", *flags)


def theirs(folder: Path, peer: str, recipe: str, *flags: object) -> Figures:
    script, graph = HERE / "peers.py", folder / "data" / (GRAPH_OF | GRAPH_OF_NEWER)[recipe]
    return last_line(
        python_of(folder, peer), script, peer, recipe, graph, *flags, environment=TUNED_ALLOCATOR
    )


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
