#!/usr/bin/env python3
"""Time graphmill's disk reads against fio and against a cold NumPy memory map, in turns.

fio reads at random through io_uring, past the page cache, at graphmill's depth and at the mean
size of its reads. graphmill reads rows drawn evenly, too sparsely for reads to merge. Then a
sampler's batches go through a cache with a tenth of the file's size, and through a memory map
with read-ahead off.

The map is made afresh for each batch, after the file is dropped from the page cache: left alone,
a machine with memory to spare would soon hold all of it. Since that denies the map any cache, it is
timed again with a tenth of its pages in memory, the ones that the other batches use most.

Needs Linux, numpy and fio. No other process may have the file mapped.
"""

import argparse
import json
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
WARM_UP = 10
CACHE_PERCENT = 10
# graphmill hands its reads over in groups, so fio may too; one at a time it is slower.
GROUP = 16
ITEM_BYTES = {"f32": 4, "f16": 2, "bf16": 2}

Ids = NDArray[np.int64]


@dataclass
class Matrix:
    path: Path
    offset: int
    row_bytes: int
    rows: int

    @staticmethod
    def of_npy(path: Path) -> "Matrix":
        array = np.load(path, mmap_mode="r")
        if array.ndim != 2 or not array.flags.c_contiguous:
            sys.exit(f"{path}: expected a matrix in C order")
        return Matrix(path, array.offset, array.shape[1] * array.itemsize, len(array))

    @staticmethod
    def of_data_set(folder: Path) -> "Matrix":
        """The features of the labelled node type."""
        manifest = json.loads((folder / "manifest.json").read_text())
        by_name = {entry["name"]: entry["features"] for entry in manifest["node_types"]}
        features = by_name[manifest["task"]["node_type"]]
        if "link" not in features:
            return Matrix.of_npy(folder / features["file"])
        (rows, width), link = features["shape"], features["link"]
        row_bytes = width * ITEM_BYTES[features["dtype"]]
        return Matrix(Path(link["path"]), link["offset"], row_bytes, rows)

    def blocks(self, rows: Ids, block: int) -> tuple[Ids, Ids]:
        """The first block of each row, and the number that it touches."""
        starts = self.offset + rows * self.row_bytes
        return starts // block, (starts + self.row_bytes - 1) // block - starts // block + 1

    def pages(self, rows: Ids) -> NDArray[np.bool_]:
        """Per page of the file, whether one of the rows touches it."""
        touched = np.zeros(self.path.stat().st_size // mmap.PAGESIZE + 1, np.bool_)
        first, counts = self.blocks(rows, mmap.PAGESIZE)
        for page in range(counts.max(initial=0)):
            touched[first[counts > page] + page] = True
        return touched


def output_of(*command: object) -> Any:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def fio_rate(matrix: Matrix, read_bytes: int, block: int, depth: int, seconds: int) -> float:
    options = dict(
        name="rows",
        filename=str(matrix.path).replace(":", r"\:"),
        ioengine="io_uring",
        direct=1,
        rw="randread",
        bs=read_bytes,
        blockalign=block,
        iodepth=depth,
        iodepth_batch_submit=GROUP,
        iodepth_batch_complete_max=GROUP,
        runtime=seconds,
        randrepeat=0,
    )
    flags = ["--readonly", "--time_based", "--norandommap", "--output-format=json"]
    report = output_of("fio", *flags, *(f"--{name}={value}" for name, value in options.items()))
    return float(report["jobs"][0]["read"]["iops"])


def map_rate(matrix: Matrix, batches: list[Ids], resident: NDArray[np.bool_] | None) -> float:
    seconds = 0.0
    with matrix.path.open("rb") as file:
        os.fsync(file.fileno())  # Pages that are still to be written cannot be dropped.
        for rows in batches:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                mapped.madvise(mmap.MADV_RANDOM)
                if resident is not None:
                    pages = np.flatnonzero(resident & matrix.pages(rows))
                    np.frombuffer(mapped, np.uint8)[pages * mmap.PAGESIZE].sum()
                table = np.ndarray((matrix.rows, matrix.row_bytes), np.uint8, mapped, matrix.offset)
                out = np.ones((len(rows), matrix.row_bytes), np.uint8)
                start = time.perf_counter()
                np.take(table, rows, axis=0, out=out, mode="clip")  # "raise" would copy twice.
                seconds += time.perf_counter() - start
                del table
    return sum(map(len, batches)) / seconds


def trace_rates(matrix: Matrix, ours: list[object], args: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        cached = output_of(
            *(*ours, "trace", args.data, "--save", folder, "--percent", CACHE_PERCENT),
            *("--warm-up", WARM_UP, "--batches", args.batches, "--batch-size", args.batch_size),
            *("--num-neighbors", args.num_neighbors),
        )
        files = sorted(Path(folder).iterdir(), key=lambda file: int(file.stem))
        trace = [np.fromfile(file, np.uint32).astype(np.int64) for file in files]
    timed, others = trace[WARM_UP:][: args.batches], trace[WARM_UP + args.batches :]
    uses = np.zeros(len(matrix.pages(timed[0])), np.int32)
    for rows in others:
        uses += matrix.pages(rows)
    hottest = np.zeros(len(uses), np.bool_)
    hottest[np.argsort(-uses)[: len(uses) * CACHE_PERCENT // 100]] = True
    return {
        "cached": cached["rows_per_s"],
        "miss_percent": 100 * cached["miss_rate"],
        "cold_map": map_rate(matrix, timed, None),
        "hottest_map": map_rate(matrix, timed, hottest),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", help="a data set; without one, fio alone")
    parser.add_argument("--npy", type=Path, help="rows to read instead of the data set's own")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="per round of even reads")
    parser.add_argument("--batches", type=int, default=3, help="per round of sampled reads")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--num-neighbors", default="5,10,15")
    parser.add_argument("--program", type=Path, help="a build of the example read_rates")
    args = parser.parse_args()
    if not (args.data or args.npy):
        parser.error("give a data set, --npy, or both")
    if not shutil.which("fio"):
        sys.exit("fio is not installed")
    if not args.program:
        build = ["cargo", "build", "--release", "-p", "graphmill-features", "--example"]
        subprocess.run([*build, "read_rates"], cwd=ROOT, check=True)
        args.program = ROOT / "target/release/examples/read_rates"
    matrix = Matrix.of_npy(args.npy) if args.npy else Matrix.of_data_set(args.data)
    ours = [args.program, matrix.path, matrix.offset, matrix.row_bytes, matrix.rows]

    rounds = []
    for _ in range(args.rounds):
        uniform = output_of(*ours, "uniform", "--seconds", args.seconds)
        block = max(uniform["block_bytes"], 512)
        read_bytes = block * round(matrix.blocks(np.arange(block), block)[1].mean())
        fio = fio_rate(matrix, read_bytes, block, uniform["depth"], args.seconds)
        rates = {"fio": fio, "uniform": uniform["rows_per_s"]}
        rounds.append(rates | (trace_rates(matrix, ours, args) if args.data else {}))
        print({name: round(rate) for name, rate in rounds[-1].items()}, file=sys.stderr)
    rate = {name: median(rates[name] for rates in rounds) for name in rounds[0]}

    print(f"{matrix.rows:,} rows of {matrix.row_bytes} bytes; {uniform['method']}")
    print(f"fio, {read_bytes} bytes at depth {uniform['depth']}: {rate['fio']:,.0f} reads/s")
    print(f"graphmill, even misses: {rate['uniform']:,.0f} rows/s")
    print(f"  ratio to fio: {rate['uniform'] / rate['fio']:.2f}")
    if args.data:
        print(f"NumPy map, cold: {rate['cold_map']:,.0f} rows/s")
        print(f"NumPy map, hottest tenth in memory: {rate['hottest_map']:,.0f} rows/s")
        print(f"graphmill, {rate['miss_percent']:.0f}% misses: {rate['cached']:,.0f} rows/s")
        print(f"  ratio to the cold map: {rate['cached'] / rate['cold_map']:.1f}")
        print(f"  ratio to the map with a cache: {rate['cached'] / rate['hottest_map']:.1f}")


if __name__ == "__main__":
    main()
