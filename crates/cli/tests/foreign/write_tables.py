"""Writes small tables into `tables/`, each with the library that people write it with.

    python write_tables.py    # needs pandas, pyarrow, polars, deltalake and openpyxl

`tests/cli/table_formats.rs` says what each must become. Spark's files are written by pyarrow, with
the schema and the footer that Spark gives them.
"""

import datetime
import json
import os
import shutil
import sqlite3
from pathlib import Path

import deltalake
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

IDS = [0, 1, 2, 3]
SCORES = [0.5, 1.5, 2.5, 3.5]
SECONDS = [90, 1.5, 86_400, 3]
DURATIONS = [datetime.timedelta(seconds=it) for it in SECONDS]
TRIANGLE = pd.DataFrame({"src": [1, 2, 3], "dst": [2, 3, 1]})


def indexes():
    frame = pd.DataFrame({"rank": [2, 0, 3, 1], "score": SCORES, "label": list("abab")})
    frame.set_axis(pd.RangeIndex(4, name="id")).to_parquet("range-index.parquet")
    frame.set_axis(pd.RangeIndex(16, 8, -2, name="person")).to_parquet("falling-index.parquet")
    frame.set_axis(pd.Index(list("wxyz"), name="person")).to_parquet("stored-index.parquet")
    whole = pa.Table.from_pandas(frame.set_axis(pd.RangeIndex(4, name="id")))
    pq.write_table(whole.slice(1), "stale-index.parquet")
    TRIANGLE.set_axis(["a", "b"], axis=1).set_axis(pd.RangeIndex(5, 8)).to_parquet(
        "sliced-edges.parquet"
    )


def indexes_that_are_no_ids():
    days = pd.date_range("2024-01-01", periods=2, name="day")
    pd.DataFrame({"user": [0, 1]}, index=days).to_parquet("time-index.parquet")
    edges = pd.DataFrame({"a": [0, 1], "b": [1, 2], "weight": [5, 6], "year": [2020, 2021]})
    edges.set_index(["a", "b"]).to_parquet("named-indexes.parquet")


def types():
    pd.DataFrame(
        {
            "id": IDS,
            "wait": pd.to_timedelta(SECONDS, unit="s"),
            "shelf": pd.Categorical([500, 10, 10, 500]),
            "single": pd.Series(SCORES, dtype="float32"),
            "tags": [["a", 'b"c'], [], None, ["a", None]],
        }
    ).to_parquet("pandas-types.parquet")
    waits = pl.Series(DURATIONS, dtype=pl.Duration("ms"))
    pl.DataFrame({"id": IDS, "wait": waits}).write_parquet("polars-durations.parquet")
    long_waits = pd.to_timedelta([2, 3, 5, 7], unit="D")
    pd.DataFrame({"id": IDS, "wait": long_waits}).to_parquet("long-durations.parquet")
    days = [datetime.date(1970, 1, 2), datetime.date.max] * 2
    moments = [datetime.datetime.combine(day, datetime.time(18)) for day in days]
    pq.write_table(pa.table({"id": IDS, "day": days, "moment": moments}), "far-dates.parquet")


def spark():
    fields = {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
    vectors = [
        {"type": 0, "size": 3, "indices": [0, 2], "values": [1.0, 6.0]},
        {"type": 1, "values": [2.0, 3.0, 0.0]},
        {"type": 0, "size": 3, "indices": [], "values": []},
        None,
    ]
    wrong = [{"type": 0, "size": 3, "indices": [3], "values": [1.0]}] * 4
    note = {"fields": [{"name": "wait", "type": "interval day to second"}]}
    for name, cells in [("spark", vectors), ("spark-bad-index", wrong)]:
        microseconds = [int(it * 10**6) for it in SECONDS]
        table = pa.table(
            {"id": IDS, "features": pa.array(cells, pa.struct(fields)), "wait": microseconds}
        )
        with pq.ParquetWriter(f"{name}.parquet", table.schema, store_schema=False) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(
                {"org.apache.spark.sql.parquet.row.metadata": json.dumps(note)}
            )


def pages():
    TRIANGLE.to_parquet("brotli.parquet", compression="brotli")
    pq.write_table(
        pa.table({"src": ["left", "right"], "dst": ["right", "middle"]}),
        "checksums.parquet",
        compression="none",
        write_statistics=False,
        write_page_checksum=True,
    )


def folders():
    frame = pl.DataFrame({"id": IDS, "score": SCORES, "kind": list("aabb")})
    frame.write_parquet("polars-hive", partition_by="kind")
    edges = {"src": [1, 2, 3, 7, 8], "dst": [2, 3, 1, 8, 9], "place": ["a b"] * 4 + ["c"]}
    deltalake.write_deltalake("delta", pa.table(edges), partition_by="place")
    deltalake.DeltaTable("delta").delete("src > 3")


def refused():
    TRIANGLE.to_feather("edges.feather")
    TRIANGLE.to_orc("edges.orc")
    TRIANGLE.to_excel("edges.xlsx", index=False)
    pl.from_pandas(TRIANGLE).write_avro("edges.avro")
    pl.from_pandas(TRIANGLE).write_ipc_stream("edges.arrows")
    database = sqlite3.connect("edges.sqlite")
    database.execute("pragma page_size = 512")
    TRIANGLE.to_sql("edges", database, index=False)
    database.close()


if __name__ == "__main__":
    root = Path(__file__).parent / "tables"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    os.chdir(root)
    for write in [indexes, indexes_that_are_no_ids, types, spark, pages, folders, refused]:
        write()
