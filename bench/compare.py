#!/usr/bin/env python3
"""Time graphmill and its peers in turns, print the tables of docs/performance.md, and draw
FOLDER/speed.svg.

Everything is set up under FOLDER on the first run: the peers (install_peers.sh, which needs
micromamba), the graphs (make_graph.py) and graphmill's data sets. That takes 12 GB of disk, and
the peers need 16 GB of memory. On two cores, a run then takes half an hour.
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path
from statistics import median

from measure import measure
from programs import (
    GRAPH_OF,
    GRAPH_OF_NEWER,
    GRAPHMILL,
    HERE,
    TUNED_ALLOCATOR,
    Figures,
    last_line,
    ours,
    print_head,
    print_row,
    python_of,
    set_up,
    theirs,
)

PEERS = {"dgl": "DGL", "graphbolt": "GraphBolt", "pyg-tuned": "PyG"}
TABLES = ["recipes", "deep", "inference", "variants", "scale"]
FLOOR_TITLES = ["GFLOP", "GFLOP/s", "Random MB", "GB/s", "Floor", "graphmill", "Times the floor"]


def seconds(runs: list[Figures], key: str = "batch_s") -> float:
    return float(median(run[key] for run in runs))


def ratios(slower: list[Figures], faster: list[Figures], key: str = "batch_s") -> list[float]:
    """Within each round, since a machine drifts."""
    return [a[key] / b[key] for a, b in zip(slower, faster, strict=True)]


def spread(ratios: list[float]) -> str:
    return f"**{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"


def floor(folder: Path, recipe: str, graph: str) -> Figures:
    words = [python_of(folder, "dgl"), HERE / "floor.py", recipe, folder / "data" / graph]
    return last_line(*words, environment=TUNED_ALLOCATOR)


def time_recipe(args: argparse.Namespace, recipe: str) -> dict[str, list[Figures]]:
    """The rounds of each program. After the first, only the fastest peer goes on."""
    folder, peers = args.folder, args.peers
    batches = ("--batches", max(2, args.batches // 5) if recipe == "gat" else args.batches)
    runs: dict[str, list[Figures]] = {name: [] for name in ["one", "two", "graphmill", *peers]}
    for _ in range(args.rounds):
        runs["one"].append(ours(folder, recipe, *batches, "--threads", 1))
        runs["graphmill"].append(ours(folder, recipe, *batches))
        is_two = runs["graphmill"][-1]["threads"] == 2
        two = runs["graphmill"][-1] if is_two else ours(folder, recipe, *batches, "--threads", 2)
        runs["two"].append(two)
        for peer in peers:
            runs[peer].append(theirs(folder, peer, recipe, *batches))
        peers = [min(peers, key=lambda it: seconds(runs[it]))]
    runs["floor"] = [floor(folder, recipe, GRAPH_OF[recipe])]
    return runs


def recipes(args: argparse.Namespace, imported: dict[str, Figures]) -> list[Figures]:
    timed = {recipe: time_recipe(args, recipe) for recipe in args.recipes}
    fastest = {it: min(args.peers, key=lambda peer: timed[it][peer][0]["batch_s"]) for it in timed}
    bars = []
    names = [PEERS[peer] for peer in args.peers]
    print_head("Recipe", "graphmill", *names, "Times as fast", "Two threads against one")
    for recipe, runs in timed.items():
        gains = ratios(runs[fastest[recipe]], runs["graphmill"])
        times = [f"{seconds(runs[name]):.3f}" for name in ["graphmill", *args.peers]]
        print_row(f"`{recipe}`", *times, spread(gains), spread(ratios(runs["one"], runs["two"])))
        bars.append({"work": recipe, "peer": PEERS[fastest[recipe]], "ratio": median(gains)})

    print_head("Recipe", "Peak GiB", "Beyond the data set", "The fastest peer's", "Serial share")
    for recipe, runs in timed.items():
        peak = max(run["peak_gib"] for run in runs["graphmill"])
        beyond = peak - imported[GRAPH_OF[recipe]]["bytes"] / 2**30
        peer = seconds(runs[fastest[recipe]], "peak_gib")
        serial = seconds(runs["graphmill"], "serial_share")
        print_row(f"`{recipe}`", f"{peak:.2f}", f"{beyond:.2f}", f"{peer:.1f}", f"{serial:.1%}")

    print_head("Recipe", *FLOOR_TITLES)
    for recipe, runs in timed.items():
        print_row(f"`{recipe}`", *floor_cells(runs["floor"][0], seconds(runs["graphmill"])))
    return bars


def deep_recipes(args: argparse.Namespace) -> None:
    print_head("Recipe", "graphmill", "DGL", "Times as fast", "Peak GiB", "DGL's")
    for recipe in GRAPH_OF_NEWER:
        # DGL's R-GAT runs out of 23 GiB of memory with the recipe's 1024.
        batch_size = 256 if recipe == "rgat" else 1024
        batches = ("--batches", max(2, args.batches // 5), "--batch-size", batch_size)
        own, peer = [], []
        for _ in range(args.rounds):
            own.append(ours(args.folder, recipe, *batches))
            peer.append(theirs(args.folder, "dgl", recipe, *batches))
        times = [f"{seconds(runs):.3f}" for runs in (own, peer)]
        peaks = [f"{seconds(runs, 'peak_gib'):.1f}" for runs in (own, peer)]
        print_row(f"`{recipe}`", *times, spread(ratios(peer, own)), *peaks)


def floor_cells(floor: Figures, own: float) -> list[str]:
    work = [f"{floor['gflop']:.1f}", f"{floor['gflop_per_s']:.0f}"]
    gathers = [f"{1000 * floor['gathered_gb']:.0f}", f"{floor['gb_per_s']:.1f}"]
    times = [f"{floor['floor_s']:.3f}", f"{own:.3f}", f"{own / floor['floor_s']:.2f}"]
    return [*work, *gathers, *times]


def train_sage(folder: Path, *flags: object) -> tuple[Path, Figures]:
    run = folder / "run"
    shutil.rmtree(run, ignore_errors=True)
    train = [GRAPHMILL, "train", folder / "products", "--recipe", "sage", "--out", run]
    return run, last_line(*train, "--no-test", "--json", *flags)


def inference(args: argparse.Namespace) -> list[Figures]:
    """Our time is the whole command's; DGL's begins once its graph is built."""
    folder, own, peer = args.folder, [], []
    run, _ = train_sage(folder, "--max-steps", 20, "--eval-every", 0)
    for _ in range(args.rounds):
        predicted = measure(GRAPHMILL, "predict", run, "--out", folder / "labels.npy")
        own.append({"inference_s": predicted.seconds, "peak_gib": predicted.peak_gib})
        peer.append(theirs(folder, "dgl", "sage", "--infer"))
    gains = ratios(peer, own, "inference_s")
    print_head("Inference of all nodes", "graphmill", "DGL", "Times as fast", "Our peak GiB")
    times = [f"{seconds(runs, 'inference_s'):.1f} s" for runs in (own, peer)]
    print_row("`sage`", *times, spread(gains), f"{seconds(own, 'peak_gib'):.1f}")
    return [{"work": "inference", "peer": "DGL", "ratio": median(gains)}]


def variants(args: argparse.Namespace) -> None:
    folder, batches = args.folder, ("--batches", args.batches)
    print_head("`sage`", "s per batch", "Input nodes", "Validation accuracy after one epoch")
    for flags in [(), ("--sampler", "labor"), ("--precision", "bf16")]:
        timed = ours(folder, "sage", *batches, *flags)
        _, outcome = train_sage(folder, "--epochs", 1, *flags)
        name = f"`{' '.join(flags)}`" if flags else "As it is"
        cells = [f"{timed['batch_s']:.3f}", f"{timed['input_nodes']:,}", f"{outcome['valid']:.2%}"]
        print_row(name, *cells)
    peer = theirs(folder, "graphbolt", "sage", "--labor", *batches)
    print_row("GraphBolt's LABOR", f"{peer['batch_s']:.3f}", f"{peer['input_nodes']:,}", "")


def scale(args: argparse.Namespace, imported: dict[str, Figures]) -> None:
    folder, flags = args.folder, ("--batches", args.batches, "--drop-last")
    runs: dict[str, list[Figures]] = {"products-0.1": [], "products": []}
    for _ in range(args.rounds):
        for graph in runs:
            runs[graph].append(ours(folder, "sage", *flags, graph=graph))
    print_head("Nodes", "Input nodes", *FLOOR_TITLES)
    for graph, own in runs.items():
        counts = [f"{imported[graph]['nodes']:,}", f"{own[0]['input_nodes']:,}"]
        print_row(*counts, *floor_cells(floor(folder, "sage", graph), seconds(own)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--recipes", nargs="+", choices=GRAPH_OF, default=list(GRAPH_OF))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--batches", type=int, default=20, help="gat, deep and rgat take a fifth")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    imported = set_up(args.folder)

    bars = recipes(args, imported) if "recipes" in args.tables else []
    if "deep" in args.tables:
        deep_recipes(args)
    bars += inference(args) if "inference" in args.tables else []
    if "variants" in args.tables:
        variants(args)
    if "scale" in args.tables:
        scale(args, imported)
    if bars:
        plot = [python_of(args.folder, "pyg"), HERE / "plot_speed.py", args.folder / "speed.svg"]
        subprocess.run(plot, input=json.dumps(bars), text=True, check=True)


if __name__ == "__main__":
    main()
