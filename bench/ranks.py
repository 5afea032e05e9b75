#!/usr/bin/env python3
"""Time one rank against two, count a batch's bytes, and print the tables of docs/performance.md.

DATA is a data set with one node type, and its parts go into FOLDER. This needs the release build,
and the Python package with its extra `mpi`: `pip install '.[mpi]'`.
"""

import argparse
import math
import shutil
import sys
from pathlib import Path
from statistics import mean, median
from typing import Any

import graphmill
import numpy as np
from programs import GRAPHMILL, Figures, last_line

SEEDS_PER_RANK = 1024
FANOUTS = [5, 10, 15]
HIDDEN = 256
# A round trip, generously; a step has about twenty.
LATENCY_SECONDS, ROUND_TRIPS = 2e-4, 20
MEGABYTE = 1e6


def parts_of(args: argparse.Namespace, count: int) -> Path:
    parts: Path = args.folder / f"parts-{count}"
    if not parts.exists():
        last_line(GRAPHMILL, "partition", args.data, "--parts", count, "--out", parts, "--json")
    return parts


def bench(args: argparse.Namespace, ranks: int, data: Path, *flags: object) -> Figures:
    mpiexec = shutil.which("mpiexec") or Path(sys.executable).with_name("mpiexec")
    return last_line(
        *([mpiexec, "-n", ranks] if ranks > 1 else []),
        *(GRAPHMILL, "bench", data, "--recipe", "sage", "--threads", 1, "--json"),
        *("--batch-size-per-rank", SEEDS_PER_RANK, "--batches", args.batches, *flags),
    )


def speed(args: argparse.Namespace) -> float:
    """Print the medians over the rounds, and return the seconds per batch on parts."""
    jobs: dict[str, tuple[Any, ...]] = {
        "One rank": (1, args.data),
        "Two, replicated": (2, args.data),
        "Two, on parts": (2, parts_of(args, 2)),
        "Two, on parts, 128 MiB cached": (2, parts_of(args, 2), "--remote-cache-size", "128MiB"),
    }
    rounds = [{it: bench(args, *job) for it, job in jobs.items()} for _ in range(args.rounds)]
    for figures in rounds:
        print("seconds per batch:", *(f"{it['batch_s']:.3f}" for it in figures.values()))

    def middle(name: str, key: str) -> float:
        return float(median(figures[name].get(key, 0) for figures in rounds))

    print("| Ranks | Seed nodes a second | Against one | MB sent per rank and batch | Waiting |")
    for name, (ranks, *_) in jobs.items():
        seconds = middle(name, "batch_s")
        # Within each round, since a machine's speed can drift from one to the next.
        ratio = median(ranks * it["One rank"]["batch_s"] / it[name]["batch_s"] for it in rounds)
        sent, waited = middle(name, "sent_bytes") / ranks, middle(name, "wait_seconds") / seconds
        rate = ranks * SEEDS_PER_RANK / seconds
        print(f"| {name} | {rate:,.0f} | {ratio:.2f} | {sent / MEGABYTE:.1f} | {waited:.0%} |")
    return middle("Two, on parts", "batch_s")


def fetched_bytes(dataset: graphmill.Dataset, parts: Path, count: int) -> float:
    """What one rank's batch asks of the others and gets back: the mean over eight ranks.

    It is counted from the blocks, since one machine cannot hold the batches of 64 ranks.
    """
    owners, train = np.load(parts / "common/nodes-0.owners.npy"), dataset.split("train")
    row_bytes, totals = 4 * dataset.num_features(), []
    for rank in range(0, count, math.ceil(count / 8)):
        own = train[owners[train] == rank]
        loader = graphmill.Loader(
            dataset, FANOUTS, own, batch_size=SEEDS_PER_RANK, shuffle=True, seed=0, features=False
        )
        blocks = next(iter(loader)).blocks
        total = (4 + row_bytes) * np.sum(owners[blocks[0].n_id] != rank)
        for block in blocks:
            is_remote = owners[block.n_id[: block.num_dst]] != rank
            total += 8 * is_remote.sum() + 4 * is_remote[block.edge_index[1]].sum()
        totals.append(float(total))
    return mean(totals)


def model(args: argparse.Namespace, batch_seconds: float) -> None:
    dataset = graphmill.open(args.data)
    widths = [dataset.num_features(), HIDDEN, HIDDEN, dataset.num_classes]
    parameters = sum((2 * widths[it] + 1) * widths[it + 1] for it in range(len(FANOUTS)))
    print("| Machines | MB fetched | Steps | One core each | Floor at 10 Gbit/s | At 100 |")
    for count in (2, 16, 64):
        fetched = fetched_bytes(dataset, parts_of(args, count), count)
        summed = 2 * (count - 1) / count * 4 * parameters
        steps = math.ceil(len(dataset.split("train")) / (count * SEEDS_PER_RANK))
        seconds = [
            max(work, fetched / speed) + summed / speed + ROUND_TRIPS * LATENCY_SECONDS
            for work, speed in ((batch_seconds, 10e9 / 8), (0, 10e9 / 8), (0, 100e9 / 8))
        ]
        cells = [count, f"{fetched / MEGABYTE:.0f}", steps, *(f"{steps * s:.2f}" for s in seconds)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--batches", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    model(args, speed(args))


if __name__ == "__main__":
    main()
