#!/usr/bin/env python3
"""On a machine with a GPU: run the self-test, and time the five recipes beside PyG on that GPU.

Run it with a Python that has torch for the GPU, PyG, pyg-lib and torch-sparse, after
`cargo build --release --features gpu`. The two generated graphs go into FOLDER (6 GB). PyG samples
on the host, and is timed as its examples are written and as tuned; the faster counts.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from programs import GRAPH_OF, GRAPHMILL, HERE, TUNED_ALLOCATOR, last_line

TORCH_DEVICES = {"cuda": "cuda", "xpu": "xpu", "metal": "mps"}
PLACEMENTS = {
    "default": [],
    "tf32": ["--precision", "tf32"],
    "pinned": ["--mode", "pinned-pinned-cuda"],
    "host": ["--mode", "cpu-cpu-cuda"],
}


def seconds(*command: object, environment: dict[str, str] | None = None) -> float | None:
    """One failure, such as running out of memory, should not cost the other figures."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=os.environ | (environment or {}), capture_output=True, text=True, check=False
    )
    if done.returncode:
        print(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}", file=sys.stderr)
        return None
    return float(json.loads(done.stdout.splitlines()[-1])["batch_s"])


def row(recipe: str, args: argparse.Namespace) -> list[str]:
    graph, batches = GRAPH_OF[recipe], ("--batches", args.batches)
    source, data = args.folder / "data" / graph, args.folder / graph
    if not data.exists():
        make = [sys.executable, HERE / "make_graph.py", graph, source, "--scale", args.scale]
        subprocess.run(list(map(str, make)), check=True, stdout=sys.stderr)
        last_line(args.graphmill, "import", source, "--out", data, "--json")
    bench = (args.graphmill, "bench", data, "--recipe", recipe, "--device", args.device, "--json")
    ours = [seconds(*bench, *batches, *flags) for flags in PLACEMENTS.values()]
    flags = (*batches, "--device", args.torch_device, "--workers", args.workers)
    peer = (sys.executable, HERE / "peers.py")
    theirs = [
        seconds(*peer, name, recipe, source, *flags, environment=TUNED_ALLOCATOR)
        for name in ("pyg", "pyg-tuned")
    ]
    best = min(filter(None, theirs), default=None)
    cells = ["failed" if it is None else f"{it:.4f}" for it in (*ours, best)]
    return [recipe, *cells, f"{best / ours[0]:.1f}" if best and ours[0] else "-"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--device", default="cuda", help="graphmill's name for the GPU")
    parser.add_argument("--torch-device", help="torch's, if it does not follow from that")
    parser.add_argument("--graphmill", type=Path, default=GRAPHMILL)
    parser.add_argument("--recipes", nargs="+", choices=GRAPH_OF, default=list(GRAPH_OF))
    parser.add_argument("--scale", type=float, default=1.0, help="of the graphs")
    parser.add_argument("--batches", type=int, default=50)
    parser.add_argument("--workers", type=int, default=min(8, (os.cpu_count() or 1) // 2))
    args = parser.parse_args()
    args.torch_device = args.torch_device or TORCH_DEVICES.get(args.device.split(":")[0])
    if not args.torch_device:
        parser.error(f"say with --torch-device what torch calls {args.device}")
    if subprocess.run([args.graphmill, "doctor", "--self-test"], check=False).returncode:
        sys.exit("the self-test failed, so nothing is timed")
    print(f"| Seconds per batch | {' | '.join(PLACEMENTS)} | PyG | Times as fast |", flush=True)
    for recipe in args.recipes:
        print(f"| {' | '.join(row(recipe, args))} |", flush=True)


if __name__ == "__main__":
    main()
