"""Writes one small graph in each layout, with the library that owns the layout.

    python write.py pyg    # needs torch, torch_geometric 2.7, pyg-lib, ogb, pandas and pyarrow
    python write.py dgl    # needs dgl

`tests/cli/layouts.rs` states the graph again, and expects it from every folder.
"""

import collections
import datetime
import decimal
import os
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

PAPERS = np.arange(12)
X = np.stack([PAPERS, PAPERS / 2, 1 - PAPERS], axis=1).astype(np.float32)
Y = PAPERS % 3
YEAR = 2020 - PAPERS
CITES = np.stack([np.tile(PAPERS, 2), np.concatenate([(PAPERS + 1) % 12, (PAPERS + 5) % 12])])
WRITES = np.stack([PAPERS % 5, PAPERS])
WORKS = np.stack([np.arange(5), np.arange(5) % 2])
SPLIT = {"train": PAPERS[:7], "valid": PAPERS[7:9], "test": PAPERS[9:]}


def fresh(name):
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir(parents=True)
    return Path(name)


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def ogb_binary():
    from ogb.io import DatasetSaver

    saver = DatasetSaver("ogbn-sample", is_hetero=False, version=1, root="scratch")
    saver.save_graph_list(
        [{"edge_index": CITES, "num_nodes": 12, "node_feat": X, "node_year": YEAR[:, None]}]
    )
    saver.save_target_labels(np.where(PAPERS == 11, np.nan, Y)[:, None].astype(np.float32))
    saver.save_split(SPLIT, "time")
    mapping = fresh("scratch/mapping")
    (mapping / "README.md").touch()
    saver.copy_mapping_dir(str(mapping))
    saver.save_task_info("multiclass classification", "acc", num_classes=3)
    saver.get_meta_dict()
    saver.zip()
    shutil.move("scratch_ogbn_sample/sample.zip", "ogb-binary.zip")
    shutil.rmtree("scratch_ogbn_sample")
    shutil.rmtree("scratch")


def mag240m():
    root = fresh("mag240m_kddcup2021")
    (root / "RELEASE_v1.txt").touch()
    torch.save({"paper": 12, "author": 5, "institution": 2, "num_classes": 153}, root / "meta.pt")
    torch.save(SPLIT, root / "split_dict.pt")
    save(root / "processed/paper/node_feat.npy", X.astype(np.float16))
    save(root / "processed/paper/node_label.npy", np.where(PAPERS >= 9, -1.0, Y))
    save(root / "processed/paper/node_year.npy", YEAR)
    for name, edges in [
        ("paper___cites___paper", CITES),
        ("author___writes___paper", WRITES),
        ("author___affiliated_with___institution", WORKS),
    ]:
        save(root / "processed" / name / "edge_index.npy", edges)

    from ogb.lsc import MAG240MDataset

    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    assert MAG240MDataset(".").num_authors == 5


def igb():
    root = fresh("tiny") / "processed"
    save(root / "paper/node_feat.npy", X)
    save(root / "author/node_feat.npy", X[:5])
    save(root / "paper/node_label_19.npy", Y.astype(np.float64))
    save(root / "paper/node_label_2K.npy", PAPERS * 200)
    save(root / "paper/paper_id_index_mapping.npy", np.array({"a": 0}, dtype=object))
    save(root / "paper__cites__paper/edge_index.npy", CITES.T)
    save(root / "paper__written_by__author/edge_index.npy", np.ascontiguousarray(WRITES[::-1].T))
    with tarfile.open("igb_heterogeneous_tiny.tar.gz", "w:gz") as archive:
        archive.add("tiny")
    shutil.rmtree("tiny")


def pyg_partitions():
    from torch_geometric.data import Data, HeteroData
    from torch_geometric.distributed import Partitioner

    tensor = torch.from_numpy
    typed = HeteroData()
    typed["paper"].x = tensor(X)
    typed["author"].num_nodes = 5
    typed["paper", "cites", "paper"].edge_index = tensor(CITES)
    typed["author", "writes", "paper"].edge_index = tensor(WRITES)
    for name, data in [("plain", Data(x=tensor(X), edge_index=tensor(CITES))), ("typed", typed)]:
        root = fresh(f"pyg-{name}")
        Partitioner(data, 2, str(root / "g-partitions")).generate_partition()
        torch.save(tensor(Y), fresh(root / "g-label") / "label.pt")
        for short, nodes in zip(["train", "val", "test"], SPLIT.values(), strict=True):
            folder, nodes = fresh(root / f"g-{short}-partitions"), torch.tensor(nodes)
            for part, piece in enumerate(nodes.split(len(nodes) // 2)[:2]):
                torch.save(piece, folder / f"partition{part}.pt")


def arrays():
    """The features, in every container and layout in memory."""
    root, x = fresh("arrays"), torch.from_numpy(X)
    padded = torch.cat([x, x], dim=1).repeat(2, 1)
    for name, value in {
        "plain": x,
        "half": x.half(),
        "bfloat": x.bfloat16(),
        "columns": x.double().T.contiguous().T,
        "view": padded[12:, 3:],
        "parameter": torch.nn.Parameter(x),
        "numpy": np.asfortranarray(X),
    }.items():
        torch.save(value, root / f"{name}.pt")
    torch.save(padded[12:, 3:], root / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save(X, root / "protocol-4.pt", pickle_protocol=4)
    np.save(root / "columns.npy", np.asfortranarray(X))
    np.savez(root / "stored.npz", X)
    np.savez_compressed(root / "deflated.npz", np.asfortranarray(X))

    class Trap:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    torch.save(Trap(), "trap.pt")
    torch.save(collections.OrderedDict(weight=x, step=np.int64(3)), "state.pt")


def parquet():
    import pyarrow as pa
    import pyarrow.parquet as pq

    root = fresh("parquet")
    seen = [datetime.datetime(year, 1, 1, 12) for year in YEAR]
    table = pa.table(
        {
            "id": pa.array([2**63 + int(it) for it in PAPERS], pa.uint64()),
            "x": pa.array(X.tolist(), pa.list_(pa.float32())),
            "price": [None if it == 3 else decimal.Decimal(int(it) - 6) / 4 for it in PAPERS],
            "seen": pa.array(seen, pa.timestamp("us", tz="UTC")),
            "born": [it.date() for it in seen],
            "paid": PAPERS % 2 == 0,
            "shape": [{"height": it / 2} for it in PAPERS],
            "tags": [["a", "b"]] * 12,
            "colour": pa.array(np.array(["red", "blue"])[PAPERS // 6]).dictionary_encode(),
            "label": np.array(["a", "b", "c"])[Y],
        }
    )
    pq.write_table(table, root / "nodes.parquet", compression="zstd", row_group_size=5)
    pq.write_to_dataset(
        table,
        root / "nodes",
        partition_cols=["colour"],
        basename_template="part-{i}.parquet",
        compression="gzip",
        use_deprecated_int96_timestamps=True,
        store_decimal_as_integer=True,
    )
    (root / "nodes/_SUCCESS").touch()
    ends = CITES.astype(np.uint64) + np.uint64(2**63)
    pd.DataFrame({"source": ends[0], "target": ends[1], "weight": 0.5}).to_parquet(
        root / "edges.parquet"
    )


def graphbolt():
    import dgl.graphbolt as gb
    import yaml

    for name, paper in [("plain", None), ("typed", "paper")]:
        root = fresh(f"graphbolt-{name}")

        def entry(key, array, root=root, **more):
            save(root / f"{key}.npy", array)
            return {"format": "numpy", "path": f"{key}.npy", **more}

        nodes, edges = [{"num": 12}], [entry("cites", CITES)]
        if paper:
            nodes = [{"type": "paper", "num": 12}, {"type": "author", "num": 5}]
            edges = [
                entry("cites", CITES, type="paper:cites:paper"),
                entry("writes", WRITES, type="author:writes:paper"),
            ]
        torch.save(torch.from_numpy(X), root / "feat.pt")
        feature = {"domain": "node", "type": paper, "name": "feat"}
        task = {"num_classes": 3}
        for key, seeds in zip(["train", "validation", "test"], SPLIT.values(), strict=True):
            data = [entry(key, seeds, name="seeds"), entry(f"{key}-y", Y[seeds], name="labels")]
            task[f"{key}_set"] = [{"type": paper, "data": data}]
        metadata = {
            "dataset_name": name,
            "graph": {"nodes": nodes, "edges": edges},
            "feature_data": [
                {**feature, "format": "torch", "path": "feat.pt"},
                entry("year", YEAR, **{**feature, "name": "year"}),
            ],
            "tasks": [task],
        }
        (root / "metadata.yaml").write_text(yaml.dump(metadata))
        assert gb.OnDiskDataset(str(root)).load().graph.total_num_edges >= 24


def dgl_csv():
    import dgl

    root = fresh("dgl-csv")
    masks = {
        f"{short}_mask": np.isin(PAPERS, nodes)
        for short, nodes in zip(["train", "val", "test"], SPLIT.values(), strict=True)
    }
    feat = [",".join(map(str, row)) for row in X]
    papers = pd.DataFrame({"node_id": PAPERS, "feat": feat, "label": Y, "year": YEAR, **masks})
    papers.to_csv(root / "papers.csv")
    pd.DataFrame({"key": range(5)}).to_csv(root / "authors.csv", index=False)
    pd.DataFrame({"src_id": CITES[0], "dst_id": CITES[1]}).to_csv(root / "cites.csv", index=False)
    pd.DataFrame({"p": WRITES[1], "a": WRITES[0]}).to_csv(root / "writes.csv", index=False)
    (root / "meta.yaml").write_text(
        "dataset_name: papers\n"
        "node_data:\n"
        "- {file_name: papers.csv, ntype: paper}\n"
        "- {file_name: authors.csv, ntype: author, node_id_field: key}\n"
        "edge_data:\n"
        "- {file_name: cites.csv, etype: [paper, cites, paper]}\n"
        "- file_name: writes.csv\n"
        "  etype: [author, writes, paper]\n"
        "  src_id_field: a\n"
        "  dst_id_field: p\n"
    )
    assert dgl.data.CSVDataset(str(root))[0].num_edges() == 36
    shutil.rmtree(root / "papers")


sys.modules["outdated"] = None  # Or ogb asks the network for its newest version.
os.chdir(Path(__file__).parent)
WRITERS = {
    "pyg": [ogb_binary, mag240m, igb, pyg_partitions, arrays, parquet],
    "dgl": [graphbolt, dgl_csv],
}
for write in WRITERS[sys.argv[1]]:
    write()
