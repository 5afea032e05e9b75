"""Writes a small shop into `relbench/`, with the `Table` of the relbench that is installed.

    python write_relbench.py v2    # needs relbench 2
    python write_relbench.py v3    # needs relbench 3, whose manifests are then added

`tests/cli/time_import.rs` states the counts again.
"""

import sys
from pathlib import Path

import pandas as pd
from relbench.base import Table

MANIFEST = """\
name: shop
manifest_version: 1
val_timestamp: '2010-01-07'
test_timestamp: '2010-01-09'
tables:
  orders: {pkey: null, time_col: placed, fkeys: {user: users}}
  users: {pkey: user, time_col: null, fkeys: {}}
"""
TASK = """\
name: spend
kind: forecast
task_type: regression
entity_table: users
entity_col: user
target_col: spend
time_col: time
timedelta: 2 days
remove_columns: [[users, secret]]
manifest_version: 1
"""


def day(number):
    return pd.Timestamp("2010-01-01").as_unit("us") + pd.Timedelta(days=number)


def labels(days):
    rows = [(day(it), user, 1.5 * it + user) for it in days for user in (0, 1)]
    frame = pd.DataFrame(rows, columns=["time", "user", "spend"])
    return Table(frame, {"user": "users"}, None, "time")


version = sys.argv[1]
out = Path(__file__).resolve().parent / "relbench" / version
users = pd.DataFrame({"user": range(4), "age": [20, 31, 31, 52], "secret": [0.5, 1, 1, 2]})
orders = pd.DataFrame(
    {
        "user": pd.array([*(number % 3 for number in range(11)), None], dtype="Int64"),
        "placed": [day(number) for number in range(12)],
        "amount": [number % 5 + 0.5 for number in range(12)],
    }
)
tables = {
    "db/users": Table(users, {}, "user", None),
    "db/orders": Table(orders, {"user": "users"}, None, "placed"),
    "tasks/spend/train": labels([2, 4]),
    "tasks/spend/val": labels([6]),
    "tasks/spend/test": labels([8]),
}
for name, table in tables.items():
    path = out / f"{name}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    if version == "v2":
        table.save(path)
    else:
        table.df.to_parquet(path, index=False)
if version == "v3":
    (out / "manifest.yaml").write_text(MANIFEST)
    (out / "tasks/spend/manifest.yaml").write_text(TASK)
