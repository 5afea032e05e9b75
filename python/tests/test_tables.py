"""Data sets from frames and from NetworkX, and predictions as frames."""

import datetime
import decimal
from pathlib import Path

import graphmill
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from graphmill import Dataset, _native
from torch_geometric.data import Data

ROWS = 60
NUMBERS = np.arange(ROWS)
NAMES = [f"user-{it}" for it in NUMBERS]
FOLLOWS = pa.table({"src": NAMES, "dst": NAMES[7:] + NAMES[:7]})


def columns():
    """One of each kind that frames have."""
    random = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + random.integers(300, size=ROWS)
    return {
        "id": NAMES,
        "age": pa.array(random.normal(40, 9, ROWS), mask=NUMBERS % 11 == 0),
        "small": pa.array(NUMBERS % 5, pa.uint8()),
        "single": random.random(ROWS).astype(np.float32),
        "flag": random.random(ROWS) < 0.5,
        "plan": pa.array(random.choice(["free", "team"], ROWS)).dictionary_encode(),
        "word": random.choice(["a", "b", "é"], ROWS),
        "day": days,
        "seconds": pa.array(days.astype("datetime64[s]") + NUMBERS),
        "zoned": pa.array(days.astype("datetime64[ns]"), pa.timestamp("ns", "Europe/Paris")),
        "long_day": pa.array(days).cast(pa.date64()),
        "wait": [datetime.timedelta(minutes=int(it % 13)) for it in NUMBERS],
        "price": [decimal.Decimal(int(it % 17)) / 4 for it in NUMBERS],
        "vector": random.random((ROWS, 3)).tolist(),
        "place": [{"x": float(it % 7), "y": float(it % 3)} for it in NUMBERS],
        "nothing": pa.nulls(ROWS),
        "churned": random.choice(["no", "yes"], ROWS),
    }


def tables(*given, **options):
    return Dataset.from_tables(*given, progress=False, **options)


def imported(out, *flags):
    assert _native.command_line([], ["graphmill", "import", *map(str, flags), f"--out={out}"]) == 0
    return graphmill.open(out)


def assert_same(found, expected):
    assert found._native.fingerprint() == expected._native.fingerprint()
    for name in expected.node_types:
        assert found.feature_names(name) == expected.feature_names(name)
        assert found.ids(name).tolist() == expected.ids(name).tolist()


KINDS = {
    "arrow": (lambda table: table, pq.write_table),
    "arrow in pieces": (lambda it: pa.concat_tables([it[:13], it[13:]]), pq.write_table),
    "pandas": (lambda table: table.to_pandas(), pd.DataFrame.to_parquet),
    "pandas with an index": (
        lambda table: table.to_pandas().rename(columns={"id": "who"}).set_index("who")[::-1],
        pd.DataFrame.to_parquet,
    ),
    "polars": (pl.from_arrow, pl.DataFrame.write_parquet),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_gives_the_data_set_that_its_parquet_file_gives(kind, tmp_path):
    convert, write = KINDS[kind]
    users, follows = convert(pa.table(columns())), convert(FOLLOWS.append_column("id", [NAMES]))
    write(users, tmp_path / "users.parquet")
    write(follows, tmp_path / "follows.parquet")
    files = [f"--nodes={tmp_path}/users.parquet", f"--edges={tmp_path}/follows.parquet"]
    expected = imported(tmp_path / "data", *files, "--label=churned", "--mark-missing=age")
    found = tables(users, follows, label="churned", mark_missing=["age"])
    assert_same(found, expected)
    names = found.feature_names()
    assert len(names) == found.num_features()
    assert {"age is missing", "plan=team", "seconds", "vector[2]", "place.x"} <= set(names)
    assert_same(tables(*(it.split("=")[1] for it in files), like=found), expected)


def test_dicts_of_tables_say_what_a_schema_does(tmp_path):
    users = pl.DataFrame({"id": NAMES, "age": NUMBERS % 9 + 0.5, "note": NAMES})
    days = np.datetime64("2024-01-01") + np.arange(900) // 3
    buyers = [NAMES[it * it % ROWS] for it in range(900)]
    orders = pl.DataFrame({"id": range(900), "buyer": buyers, "day": days})
    users.write_parquet(tmp_path / "users.parquet")
    orders.write_parquet(tmp_path / "orders.parquet")
    (tmp_path / "shop.toml").write_text("""
        valid-from = "2024-08-01"
        test-from = "2024-09-15"
        forecast = { type = "user", events = "order", target = "any", horizon = "14d" }
        [[nodes]]
        type = "user"
        file = "users.parquet"
        ignore = ["note"]
        [[nodes]]
        type = "order"
        file = "orders.parquet"
        time = "day"
        foreign-keys = { buyer = "user" }
    """)
    found = tables(
        {
            "user": {"table": users, "ignore": ["note"]},
            "order": {"table": orders, "time": "day", "foreign_keys": {"buyer": "user"}},
        },
        forecast={"type": "user", "events": "order", "target": "any", "horizon": "14d"},
        valid_from=datetime.date(2024, 8, 1),
        test_from=pd.Timestamp("2024-09-15"),
    )
    assert_same(found, imported(tmp_path / "data", tmp_path / "shop.toml"))

    buys = pa.table({"src": NAMES, "dst": NUMBERS % 7})
    links = tables({"user": users}, {("user", "buys", "item"): buys}, task="link")
    assert (links.task, links.num_nodes("item")) == ("link", 7)


def test_values_stay_what_they_are_whatever_they_hold(capsys):
    users = pa.table(
        {"id": NAMES, "a,b": NUMBERS % 4, "--c": NUMBERS % 3, "label": NUMBERS % 3 - 1}
    )
    dataset = Dataset.from_tables(
        users,
        FOLLOWS,
        features=["a,b"],
        unlabelled=[-1],
        split_ratio=(0.5, 0.25, 0.25),
        directed=True,
    )
    assert (dataset.feature_names(), dataset.num_classes) == (["a,b"], 2)
    assert (len(dataset.split("train")), dataset.edge_index().shape[1]) == (20, ROWS)
    assert "nodes: 60 rows" in capsys.readouterr().err.replace("/nodes", "")


MIXED = [1, "two", *range(ROWS - 2)]


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"lable": "churned"}, TypeError, "no option lable; did you mean label"),
        ({"out": "x"}, TypeError, "no option out"),
        ({"task": "guess"}, ValueError, "'guess'.*classification"),
        ({"directed": "yes"}, TypeError, "True or False"),
        ({"label": "gone"}, ValueError, "gone.: nodes has no such column"),
        ({"nodes": pd.DataFrame({"id": NAMES, "odd": MIXED})}, ValueError, "^nodes .*column odd"),
        (
            {"nodes": pl.DataFrame([pl.Series("id", NAMES), pl.Series("odd", MIXED, pl.Object)])},
            ValueError,
            "^nodes .*column 'odd'",
        ),
        ({"nodes": pl.Series(NAMES)}, ValueError, "^nodes cannot be read as a table"),
        ({"nodes": NAMES}, TypeError, "nodes must be a path, or a frame"),
        ({"nodes": {"user": {"table": FOLLOWS, "lable": 1}}}, TypeError, "lable"),
        ({"edges": None}, ValueError, "no table of edges"),
        ({"edges": "absent.csv"}, FileNotFoundError, "absent.csv"),
    ],
)
def test_what_is_wrong_is_named_and_an_earlier_data_set_stays(arguments, kind, words, tmp_path):
    given = {"nodes": pa.table({"id": NAMES}), "edges": FOLLOWS, "path": tmp_path / "data"}
    earlier = tables(**given)
    with pytest.raises(kind, match=words):
        tables(**given | arguments)
    assert_same(graphmill.open(tmp_path / "data"), earlier)


def test_frames_need_no_library_but_their_own(python):
    script = """
import sys
sys.modules["pyarrow"] = sys.modules["pandas"] = None
import graphmill, polars
edges = polars.DataFrame({"src": ["a", "b"], "dst": ["b", "c"]})
print(graphmill.Dataset.from_tables(edges=edges).ids())
"""
    assert python("-c", script) == "['a' 'b' 'c']\n"


def test_a_networkx_graph_brings_its_attributes_and_its_direction():
    graph = nx.karate_club_graph()
    for node, attributes in graph.nodes.items():
        attributes |= {"id": "ab"[node % 2], "place": np.array([node, node % 5])}
    dataset = Dataset.from_networkx(graph, label="club", edge_weight="weight", progress=False)
    assert (dataset.class_names, dataset.ids().tolist()) == (["Mr. Hi", "Officer"], list(graph))
    assert dataset.feature_names() == ["id=a", "id=b", "place[0]", "place[1]"]
    assert dataset.features()[7].tolist() == [0, 1, 7, 2]
    assert dataset.edge_index().shape[1] == 2 * graph.number_of_edges()

    directed = Dataset.from_networkx(nx.DiGraph([((0, 1), "b")]), progress=False)
    assert directed.ids()[directed.edge_index()].tolist() == [["(0, 1)"], ["b"]]


def test_one_of_several_masks_is_chosen():
    masks = torch.tensor([[True, False], [False, True], [False, False]])
    data = Data(edge_index=torch.tensor([[0], [1]]), y=torch.tensor([0, 1, 0]), num_nodes=3)
    data.train_mask, data.val_mask, data.test_mask = masks, masks.flip(1), ~masks.any(1)
    dataset = Dataset.from_pyg(data, split=1)
    assert [dataset.split(it).tolist() for it in ("train", "valid", "test")] == [[1], [0], [2]]
    assert dataset.feature_names() is None
    with pytest.raises(ValueError, match="from split=0 to split=1"):
        Dataset.from_pyg(data)
    with pytest.raises(ValueError, match="split must be at most 1"):
        Dataset.from_pyg(data, split=2)


def test_predictions_as_a_frame_are_the_file_of_the_command(tmp_path):
    users = pa.table(columns()).select(["id", "age", "churned"])
    run = graphmill.train(tables(users, FOLLOWS, label="churned"), epochs=2, progress=False)
    out = tmp_path / "out.parquet"
    words = ["graphmill", "predict", str(run.path), "--probabilities", f"--out={out}"]
    assert _native.command_line([], words) == 0
    expected = pq.read_table(out).to_pydict()
    assert run.predict(probabilities=True, frame="arrow").to_pydict() == expected
    assert run.predict(probabilities=True, frame="polars").to_dict(as_series=False) == expected
    some = run.predict(["user-9", "user-2"], frame="pandas")
    assert list(some.columns) == ["id", "prediction", "confidence", "split"]
    assert some["id"].tolist() == ["user-9", "user-2"]
    assert some["prediction"].tolist() == run.predict(["user-9", "user-2"]).tolist()
    with pytest.raises(ValueError, match="frame must be one of"):
        run.predict(frame=Path)
