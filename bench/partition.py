#!/usr/bin/env python3
"""Compare `graphmill partition` with METIS on the whole graph: time, peak memory, cut and balance.

DATA is an imported data set with one undirected relation. Needs numpy, and METIS 5 as a shared
library with 32-bit indices, such as conda-forge's `metis`. METIS runs k-way with its default
options, which balance the nodes alone; `metis-balanced` gives it graphmill's three quantities and
tolerances. It writes nothing, whereas graphmill's time includes writing the parts. All
assignments are scored here, by the same code.
"""

import argparse
import ctypes
import json
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measure import measure
from numpy.typing import NDArray

METIS_OK = 1
NODES_PER_CHUNK = 1 << 16
METHODS = ["graphmill", "metis", "metis-balanced"]
# Of nodes, edges and training nodes.
TOLERANCES = [1.03, 1.05, 1.03]


def load(data: Path, name: str) -> NDArray[Any]:
    array: NDArray[Any] = np.load(data / f"{name}.npy", mmap_mode="r")
    return array


def run_metis(library: str, data: Path, parts: int, balanced: bool) -> NDArray[np.int32]:
    (relation,) = json.loads((data / "manifest.json").read_text())["relations"]
    if relation["self_loops"]:
        raise SystemExit(f"{data} has self-loops, which METIS does not take")
    offsets = load(data, "relation-0.offsets").astype(np.int32)
    sources = np.load(data / "relation-0.sources.npy").view(np.int32)
    owners = np.empty(len(offsets) - 1, np.int32)
    weights = limits = None
    if balanced:
        weights = np.zeros((len(owners), 3), np.int32)
        weights[:, 0], weights[:, 1], weights[load(data, "train"), 2] = 1, np.diff(offsets), 1
        means = weights.sum(axis=0) / parts
        limits = np.maximum(TOLERANCES, np.ceil(means) / means).astype(np.float32)
    numbers = len(owners), 3 if balanced else 1, parts, 0
    nodes, quantities, count, cut = (np.array([it], np.int32) for it in numbers)
    arrays = [nodes, quantities, offsets, sources, weights, None, None, count, None, limits]
    arrays += [None, cut, owners]
    pointers = [ctypes.c_void_p(None if it is None else it.ctypes.data) for it in arrays]
    if ctypes.CDLL(library).METIS_PartGraphKway(*pointers) != METIS_OK:
        raise SystemExit("METIS failed")
    return owners


def score(data: Path, owners: NDArray[Any], parts: int) -> str:
    offsets = load(data, "relation-0.offsets").astype(np.int64)
    sources, degrees, cut = load(data, "relation-0.sources"), np.diff(offsets), 0
    for first in range(0, len(owners), NODES_PER_CHUNK):
        last = min(first + NODES_PER_CHUNK, len(owners))
        senders = owners[sources[offsets[first] : offsets[last]]]
        cut += int((senders != np.repeat(owners[first:last], degrees[first:last])).sum())
    loads = {
        "nodes": np.bincount(owners, minlength=parts),
        "edges": np.bincount(owners, degrees, parts),
        "train": np.bincount(owners[load(data, "train")], minlength=parts),
    }
    balance = ", ".join(f"{name} {it.max() / it.mean():.3f}" for name, it in loads.items())
    return f"cut {cut} ({cut / len(sources):.2%}); largest over mean: {balance}"


def timed(*words: object) -> str:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = cpu_seconds()
    return f"{measure(*words)}, {cpu_seconds() - before:.1f} s of CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", type=int, default=8)
    parser.add_argument("--program", default="graphmill")
    parser.add_argument("--library", default="libmetis.so")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--scratch", type=Path, help="a place with room for a copy of DATA")
    # METIS runs in a process of its own, so that its peak memory is its own.
    parser.add_argument("--metis-into", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.metis_into:
        balanced = args.methods == ["metis-balanced"]
        np.save(args.metis_into, run_metis(args.library, args.data, args.parts, balanced))
        return
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        out, common = Path(scratch), [args.data, "--parts", args.parts]
        for method in args.methods:
            if method == "graphmill":
                cost = timed(args.program, "partition", *common, "--out", out / "parts")
                owners = load(out / "parts" / "common", "nodes-0.owners")
            else:
                flags = ["--library", args.library, "--metis-into", out / "owners.npy"]
                cost = timed(sys.executable, __file__, *common, "--methods", method, *flags)
                owners = np.load(out / "owners.npy")
            print(f"{method}: {cost}; {score(args.data, owners, args.parts)}", flush=True)


if __name__ == "__main__":
    main()
