#!/usr/bin/env python3
"""Time graphmill and its peers in turns, and print the tables of docs/performance.md.

Everything is set up under FOLDER on the first run: the peers (install_peers.sh, which needs
micromamba), the two graphs (make_graph.py) and graphmill's data sets. That takes 12 GB of disk,
and the peers need 16 GB of memory.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
GRAPHMILL = HERE.parent / "target/release/graphmill"
# It spares the peers their page faults, and makes them up to three times as fast.
TUNED_ALLOCATOR = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=68719476736"
}
GRAPH_OF = {
    "sage": "products",
    "sage-wide": "products",
    "gcn": "products",
    "gat": "products",
    "rgcn": "mag",
}
PEERS = ["dgl", "graphbolt", "pyg-tuned"]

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


def set_up(folder: Path) -> None:
    subprocess.run(["cargo", "build", "--release"], cwd=HERE, check=True)
    subprocess.run([HERE / "install_peers.sh", folder / "peers"], check=True)
    for graph in sorted(set(GRAPH_OF.values())):
        if not (folder / "data" / graph / "metadata.yaml").exists():
            python = folder / "peers/pyg/bin/python"
            subprocess.run(
                [python, HERE / "make_graph.py", graph, folder / "data" / graph], check=True
            )


def import_seconds(folder: Path, graph: str) -> float:
    started = time.perf_counter()
    last_line(GRAPHMILL, "import", folder / "data" / graph, "--out", folder / graph, "--json")
    return time.perf_counter() - started


def ours(folder: Path, recipe: str, *flags: object) -> Figures:
    return last_line(
        GRAPHMILL, "bench", folder / GRAPH_OF[recipe], "--recipe", recipe, "--json", *flags
    )


def theirs(folder: Path, peer: str, recipe: str, *flags: object) -> Figures:
    python = folder / "peers" / ("dgl" if peer in ("dgl", "graphbolt") else "pyg") / "bin/python"
    graph = folder / "data" / GRAPH_OF[recipe]
    return last_line(
        python, HERE / "peers.py", peer, recipe, graph, *flags, environment=TUNED_ALLOCATOR
    )


def compare(folder: Path, recipe: str, args: argparse.Namespace) -> None:
    """Print the medians over the rounds, against the fastest peer."""
    batches = ("--batches", max(2, args.batches // 5) if recipe == "gat" else args.batches)
    rounds: dict[str, list[Figures]] = {name: [] for name in ["graphmill", *args.peers]}
    for _ in range(args.rounds):
        imported = {"import_s": import_seconds(folder, GRAPH_OF[recipe])}
        rounds["graphmill"].append(ours(folder, recipe, *batches) | imported)
        for peer in args.peers:
            rounds[peer].append(theirs(folder, peer, recipe, *batches))

    def middle(name: str, key: str) -> float:
        return float(median(figures[key] for figures in rounds[name]))

    fastest = min(middle(peer, "batch_s") for peer in args.peers)
    for name in rounds:
        seconds, first = middle(name, "batch_s"), f"{middle(name, 'first_batch_s'):.1f}"
        if name == "graphmill":
            first = f"{middle(name, 'import_s'):.1f} + {first}"
        cells = [
            recipe,
            name,
            f"{seconds:.3f}",
            f"{fastest / seconds:.2f}",
            f"{middle(name, 'input_nodes'):,.0f}",
            f"{middle(name, 'peak_gib'):.2f}",
            first,
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def compare_loaders(folder: Path, args: argparse.Namespace) -> None:
    """The Python loader against PyG's own, alone, in PyG's environment."""
    install = [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--force-reinstall",
        str(HERE.parent),
    ]
    subprocess.run([str(folder / "peers/pyg/bin/python"), *install], check=True)
    entrants = [("graphmill", 0), *(("pyg", workers) for workers in args.loader_workers)]
    flags = ("--load-only", "--batches", 2 * args.batches)
    rounds = [
        [
            theirs(folder, peer, "sage-wide", *flags, "--workers", workers)
            for peer, workers in entrants
        ]
        for _ in range(args.rounds)
    ]
    print(
        "\n| Loader | Workers | s per batch | Nodes | s to the first batch |\n" + "|---" * 5 + "|"
    )
    for (peer, workers), runs in zip(entrants, zip(*rounds, strict=True), strict=True):
        seconds, nodes, first = (
            median(it[key] for it in runs) for key in ("batch_s", "input_nodes", "first_batch_s")
        )
        print(f"| {peer} | {workers} | {seconds:.3f} | {nodes:,.0f} | {first:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--recipes", nargs="*", choices=GRAPH_OF, default=list(GRAPH_OF))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--batches", type=int, default=30, help="gat takes a fifth of them")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--loader-workers", nargs="*", type=int, default=[0, 1, 2], help="PyG's")
    args = parser.parse_args()
    set_up(args.folder)

    print(
        "| Recipe | Program | s per batch | Speed against the fastest peer "
        "| Input nodes | Peak GiB | s to the first batch |"
    )
    print("|---" * 7 + "|")
    for recipe in args.recipes:
        compare(args.folder, recipe, args)
    if "sage" in args.recipes:
        batches = ("--batches", args.batches)
        own = ours(args.folder, "sage", "--sampler", "labor", *batches)
        peer = theirs(args.folder, "graphbolt", "sage", "--labor", *batches)
        print(
            f"\nLABOR: {own['input_nodes']:,} input nodes in {own['batch_s']:.3f} s a batch;",
            end=" ",
        )
        print(f"GraphBolt: {peer['input_nodes']:,} in {peer['batch_s']:.3f} s")
    if args.loader_workers:
        compare_loaders(args.folder, args)


if __name__ == "__main__":
    main()
