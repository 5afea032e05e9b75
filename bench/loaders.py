#!/usr/bin/env python3
"""Time the Python loaders against PyG's own, alone, in PyG's environment under FOLDER.

That folder is set up as compare.py does it.
"""

import argparse
import subprocess
from pathlib import Path
from statistics import median

from programs import HERE, print_head, print_row, python_of, set_up, theirs

LOADERS = {"NeighborLoader": [], "LinkNeighborLoader": ["--links"]}
LONG_RUN = 1000


def compare(args: argparse.Namespace, loader: str) -> None:
    entrants = [("graphmill", 0), *(("pyg", workers) for workers in args.workers)]
    flags = ("sage-wide", "--load-only", *LOADERS[loader], "--batches", args.batches, "--workers")
    rounds = [
        [theirs(args.folder, peer, *flags, workers) for peer, workers in entrants]
        for _ in range(args.rounds)
    ]
    print_head(loader, "Workers", "s per batch", "Nodes", "s to the first batch")
    for (peer, workers), runs in zip(entrants, zip(*rounds, strict=True), strict=True):
        seconds, nodes, first = (
            median(it[key] for it in runs) for key in ("batch_s", "input_nodes", "first_batch_s")
        )
        print_row(peer, workers, f"{seconds:.3f}", f"{nodes:,.0f}", f"{first:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--workers", nargs="+", type=int, default=[0, 1, 2], help="PyG's")
    parser.add_argument("--batches", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    set_up(args.folder)
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--force-reinstall"]
    subprocess.run([str(python_of(args.folder, "pyg")), *install, str(HERE.parent)], check=True)

    for loader in LOADERS:
        compare(args, loader)
    flags = ("--load-only", "--links", "--batches", LONG_RUN)
    long = theirs(args.folder, "graphmill", "sage-wide", *flags)
    print_head("Batches of links", "GiB resident")
    print_row(LONG_RUN // 10, long["resident_gib_after_a_tenth"])
    print_row(LONG_RUN, long["resident_gib"])


if __name__ == "__main__":
    main()
