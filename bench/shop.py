#!/usr/bin/env python3
"""A generated shop at two sizes, one ten times the other: import, and a step of a forecast.

Customers and products grow with the events, so each customer has as many at either size.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measure import measure

EVENTS_PER_CUSTOMER, EVENTS_PER_PRODUCT = 50, 500
START, DAY, DAYS = 1_704_067_200, 86_400, 730
ROWS_AT_ONCE = 1_000_000
# The columns of the rows that have some numbers.
Columns = Callable[[np.ndarray], list[np.ndarray]]
SCHEMA = """
[[nodes]]
type = "customers"
file = "customers.csv"
[[nodes]]
type = "products"
file = "products.csv"
[[nodes]]
type = "orders"
file = "orders.csv"
time = "placed"
foreign-keys = { customer = "customers", product = "products" }
[forecast]
type = "customers"
events = "orders"
target = "none"
horizon = "30d"
active-within = "90d"
"""


def write_rows(path: Path, header: str, count: int, columns_of: Columns) -> None:
    with path.open("w") as file:
        print(header, file=file)
        for first in range(0, count, ROWS_AT_ONCE):
            columns = columns_of(np.arange(first, min(count, first + ROWS_AT_ONCE)))
            cells = (map(str, column.tolist()) for column in columns)
            file.writelines(",".join(row) + "\n" for row in zip(*cells, strict=True))


def write_shop(folder: Path, events: int) -> None:
    random = np.random.default_rng(0)
    customers, products = events // EVENTS_PER_CUSTOMER, events // EVENTS_PER_PRODUCT

    def orders(rows: np.ndarray) -> list[np.ndarray]:
        # The square of a share makes a few customers and products far busier than the rest.
        customer, product = ((random.random(len(rows)) ** 2 * it) for it in (customers, products))
        seconds = START + random.integers(0, DAYS * DAY, len(rows))
        placed = np.datetime_as_string(seconds.astype("datetime64[s]"))
        amount = random.lognormal(3, 1, len(rows)).round(2)
        return [customer.astype(int), product.astype(int), placed, amount]

    write_rows(folder / "customers.csv", "id,age", customers, lambda ids: [ids, 18 + ids % 60])
    write_rows(folder / "products.csv", "id,price", products, lambda ids: [ids, 1 + ids % 90])
    write_rows(folder / "orders.csv", "customer,product,placed,amount", events, orders)
    (folder / "shop.toml").write_text(SCHEMA)


def costs(program: str, folder: Path, events: int, batches: int) -> dict[str, float]:
    # In another process, since a command's peak memory starts from that of its parent.
    with ProcessPoolExecutor(1) as writer:
        writer.submit(write_shop, folder, events).result()
    data = folder / "data"
    imported = measure(program, "import", folder / "shop.toml", "--out", data, "--json")
    words = [program, "bench", data, "--batch-size", 512, "--batches", batches, "--json"]
    # The first run puts the lists in the order of time, and keeps them in the cache.
    first = measure(*words)
    step = json.loads(measure(*words).output)
    return {
        "import, s": imported.seconds,
        "import, GiB": imported.peak_gib,
        "first run, s": first.seconds,
        "step, ms": 1000 * step["batch_s"],
        "steps, GiB": step["peak_gib"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="graphmill")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--batches", type=int, default=100)
    arguments = parser.parse_args()

    sizes = [arguments.events // 10, arguments.events]
    with tempfile.TemporaryDirectory() as name:
        os.environ["GRAPHMILL_CACHE"] = str(Path(name) / "cache")
        small, large = (costs(arguments.program, Path(name), it, arguments.batches) for it in sizes)
    print(f"{'events':14}{sizes[0]:12,}{sizes[1]:12,}{'ratio':>12}")
    for what, figure in small.items():
        print(f"{what:14}{figure:12.2f}{large[what]:12.2f}{large[what] / figure:12.2f}")


if __name__ == "__main__":
    main()
