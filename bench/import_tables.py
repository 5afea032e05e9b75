#!/usr/bin/env python3
"""Time the import of a CSV file of edges with text ids, beside pandas reading and factorising it.

Needs numpy and pandas, and pyarrow for pandas' faster engine. graphmill also adds the reverse
edges, sorts them and writes the data set; pandas does none of that.
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
from measure import measure

CHUNK = 1 << 20
EDGES_PER_NODE = 20
PANDAS = """
import sys, pandas
table = pandas.read_csv(sys.argv[1], engine=sys.argv[2])
codes, ids = pandas.factorize(pandas.concat([table["src"], table["dst"]], ignore_index=True))
"""


def write_edges(path: Path, edges: int) -> None:
    """Rows such as `ubqlmzxwk,ukpwaeiro`, between nodes drawn uniformly."""
    rng = np.random.default_rng(0)
    ids = rng.integers(ord("a"), ord("z") + 1, (edges // EDGES_PER_NODE, 10), np.uint8)
    ids[:, 0] = ord("u")
    with path.open("wb") as file:
        file.write(b"src,dst\n")
        for first in range(0, edges, CHUNK):
            rows = ids[rng.integers(0, len(ids), (min(CHUNK, edges - first), 2))]
            rows[:, :, -1] = ord(","), ord("\n")
            file.write(rows.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a place for 2 GB of files")
    parser.add_argument("--program", default="graphmill")
    parser.add_argument("--edges", type=int, default=50_000_000)
    parser.add_argument("--engines", nargs="*", default=["c", "pyarrow"])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    table, data = args.folder / "edges.csv", args.folder / "data"
    for edges in (args.edges // 10, args.edges):
        write_edges(table, edges)
        ours = measure(args.program, "import", "--edges", table, "--out", data)
        print(f"{edges} edges: graphmill {ours}", flush=True)
        for engine in args.engines:
            theirs = measure(sys.executable, "-c", PANDAS, table, engine)
            print(f"  pandas, {engine}: {theirs}, {theirs.seconds / ours.seconds:.1f}x", flush=True)
        shutil.rmtree(data)
    table.unlink()


if __name__ == "__main__":
    main()
