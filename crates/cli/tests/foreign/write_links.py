"""Writes small tasks on links into `links/`, and has the library that owns each layout load it.

    python write_links.py ogb    # needs torch, ogb and pandas
    python write_links.py dgl    # needs dgl

`tests/cli/link_import_layouts.rs` states the pairs again.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

OUT = Path(__file__).resolve().parent / "links"
NODES = 8
FEATURES = np.stack([np.arange(NODES), np.arange(NODES) / 2], axis=1).astype(np.float32)
# A path, whose first edge comes again the other way round.
TRAIN = np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [1, 0]])
HELD_OUT = {"valid": np.array([[5, 2], [0, 3]]), "test": np.array([[6, 1], [2, 1]])}
WRONG = np.array([[7, 6, 4], [4, 7, 7]])


def pack(folder):
    shutil.make_archive(OUT / folder, "zip", ".", folder)


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path.with_suffix(".csv.gz"), rows, fmt="%s", delimiter=",")


def write_plain_graph(top, features=None):
    write_csv(Path(top, "raw/edge"), TRAIN)
    write_csv(Path(top, "raw/num-node-list"), [NODES])
    write_csv(Path(top, "raw/num-edge-list"), [len(TRAIN)])
    if features is not None:
        write_csv(Path(top, "raw/node-feat"), features)


def finish_ogb(top, name, split_name, arrays_of):
    """Saves the split as OGB's archives have it, and checks that OGB's loader takes the folder."""
    from ogb.linkproppred import LinkPropPredDataset

    Path(top, "RELEASE_v1.txt").touch()
    folder = Path(top, "split", split_name)
    folder.mkdir(parents=True)
    for split, pairs in {"train": TRAIN, **HELD_OUT}.items():
        torch.save(arrays_of(pairs), folder / f"{split}.pt", _use_new_zipfile_serialization=False)
    pack(top)
    Path(top, "processed").mkdir()
    os.rename(top, name.replace("-", "_"))
    assert LinkPropPredDataset(name, ".").get_edge_split().keys() == {"train", "valid", "test"}


def collab():
    write_plain_graph("collab", FEATURES)
    write_csv(Path("collab/raw/edge_weight"), [1] * len(TRAIN))
    write_csv(Path("collab/raw/edge_year"), [2017] * len(TRAIN))
    negatives = np.array([[7, 0], [7, 1], [6, 7]])
    finish_ogb("collab", "ogbl-collab", "time", lambda it: {"edge": it, "edge_neg": negatives})


def citation2():
    def arrays_of(pairs):
        return {"source_node": pairs[:, 0], "target_node": pairs[:, 1], "target_node_neg": WRONG}

    write_plain_graph("citation-v2", FEATURES)
    write_csv(Path("citation-v2/raw/node_year"), [2017] * NODES)
    finish_ogb("citation-v2", "ogbl-citation2", "time", arrays_of)


def triples_of(pairs):
    ends = {"head": pairs[:, 0], "tail": pairs[:, 1], "head_neg": WRONG - 1, "tail_neg": WRONG}
    return {**ends, "relation": np.arange(len(pairs)) % 2}


def wikikg2():
    write_plain_graph("wikikg-v2")
    write_csv(Path("wikikg-v2/raw/edge_reltype"), np.arange(len(TRAIN)) % 2)
    finish_ogb("wikikg-v2", "ogbl-wikikg2", "time", triples_of)


def biokg():
    def arrays_of(pairs):
        types = {"head_type": ["drug"] * len(pairs), "tail_type": ["protein", "drug"]}
        return {**triples_of(pairs), **types}

    raw = Path("biokg/raw")
    # They are not listed in the order of their numbers.
    relations = {1: ["drug", "meets", "drug"], 0: ["drug", "binds", "protein"]}
    write_csv(raw / "num-node-dict", [["drug", "protein"], [NODES, NODES + 1]])
    write_csv(raw / "triplet-type-list", list(relations.values()))
    for number, triplet in relations.items():
        folder = raw / "relations" / "___".join(triplet)
        write_csv(folder / "edge", TRAIN[number::2])
        write_csv(folder / "num-edge-list", [len(TRAIN) // 2])
        write_csv(folder / "edge_reltype", [number] * (len(TRAIN) // 2))
    finish_ogb("biokg", "ogbl-biokg", "random", arrays_of)


def ogb_binary():
    from ogb.io import DatasetSaver

    saver = DatasetSaver("ogbl-sample", is_hetero=False, version=1, root="scratch")
    saver.save_graph_list([{"edge_index": TRAIN.T, "num_nodes": NODES, "node_feat": FEATURES}])
    splits = {"train": TRAIN, **HELD_OUT}
    saver.save_split({name: {"edge": pairs} for name, pairs in splits.items()}, "random")
    Path("mapping").mkdir()
    Path("mapping/README.md").touch()
    saver.copy_mapping_dir("mapping")
    saver.save_task_info("link prediction", "mrr")
    saver.get_meta_dict()
    saver.zip()
    shutil.move("scratch_ogbl_sample/sample.zip", OUT / "ogb-binary.zip")


def graphbolt(folder, nodes, edges, relation):
    """The graph still has the held-out pairs. A task on nodes comes before the one on links."""
    import dgl.graphbolt as gb
    import yaml

    def entry(key, array, **more):
        np.save(Path(folder, f"{key}.npy"), array)
        return {"format": "numpy", "path": f"{key}.npy", **more}

    Path(folder).mkdir()
    on_nodes = {"name": "classes", "num_classes": 2}
    on_links = {"name": "links"}
    sets = {"train": TRAIN[:2], "validation": HELD_OUT["valid"], "test": HELD_OUT["test"]}
    for key, pairs in sets.items():
        seeds = [entry("nodes", np.arange(2), name=name) for name in ["seeds", "labels"]]
        on_nodes[f"{key}_set"] = [{"type": nodes[0].get("type"), "data": seeds}]
        arrays = {"seeds": pairs}
        if key != "train":
            negatives = np.stack([pairs[:, 0].repeat(3), WRONG.ravel()], axis=1)
            arrays["seeds"] = np.concatenate([pairs, negatives])
            arrays["labels"] = np.array([1.0, 1.0] + [0.0] * 6)
            arrays["indexes"] = np.array([0, 1, 0, 0, 0, 1, 1, 1])
        data = [entry(f"{key}-{name}", array, name=name) for name, array in arrays.items()]
        on_links[f"{key}_set"] = [{"type": relation, "data": data}]
    stored = []
    for name, pairs in edges.items():
        stored.append(entry(f"edges-{len(stored)}", pairs.T, **({"type": name} if name else {})))
    graph = {"nodes": nodes, "edges": stored}
    metadata = {"dataset_name": folder, "graph": graph, "tasks": [on_nodes, on_links]}
    Path(folder, "metadata.yaml").write_text(yaml.dump(metadata))
    pack(folder)
    assert len(gb.OnDiskDataset(folder).load().tasks[1].test_set) == 8


def graphbolt_folders():
    pairs = np.concatenate([TRAIN, *HELD_OUT.values()])
    both_ways = {None: np.concatenate([pairs, pairs[:, ::-1]])}
    graphbolt("graphbolt-plain", [{"num": NODES}], both_ways, None)
    nodes = [{"type": "user", "num": NODES}, {"type": "item", "num": NODES}]
    edges = {"item:sold_to:user": pairs[:, ::-1], "user:buys:item": pairs, "user:knows:user": TRAIN}
    graphbolt("graphbolt-typed", nodes, edges, "user:buys:item")


sys.modules["outdated"] = None  # Or ogb asks the network for its newest version.
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
WRITERS = {"ogb": [collab, citation2, wikikg2, biokg, ogb_binary], "dgl": [graphbolt_folders]}
OUT.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    for write in WRITERS[sys.argv[1]]:
        write()
