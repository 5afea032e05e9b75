"""A reader of the manual: a folder, small versions of what its pages name, and a way to type."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import graphmill
import numpy as np
import torch
from manual import ROOT
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv

FOREIGN = ROOT / "crates/cli/tests/foreign"
PROGRAMS = Path(sys.executable).parent
LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
MPIEXEC = [os.environ.get("GRAPHMILL_TEST_MPICH", str(PROGRAMS / "mpiexec")), "-iface", LOOPBACK]
PARTS, USERS, ITEMS = 4, 120, 10

PLACEHOLDERS = {it: it.lower() for it in ["DATA", "FOLDER", "NEWER", "PARTS", "RUN", "SOURCE"]}
PLACEHOLDERS["SHELL"] = "bash"
# What a page may use without having made it.
MADE_BY = {
    "data": "import --nodes users.csv --edges follows.csv --label churned",
    "newer": "import --nodes today.csv --edges follows.csv --like data",
    "parts": f"partition data --parts {PARTS}",
    "run": "train data --model sage --hidden 64 --num-neighbors 10,10 --epochs 2",
}


def write_tables(folder):
    def write(name, header, rows):
        (folder / name).write_text("\n".join([header, *rows, ""]))

    def user(n):
        plan = ["free", "team", "firm"][n % 3]
        return f"user-{n},{20 + n % 7 + 9 * (n % 2)}.5,{plan},{2000 + n // 6}-01-01,note {n}"

    users, columns = range(USERS), "id,age,plan,joined,notes"
    write("users.csv", f"{columns},churned", (f"{user(n)},{['no', 'yes'][n % 2]}" for n in users))
    write("today.csv", columns, map(user, range(USERS + 10)))
    write("follows.csv", "src,dst", (f"user-{n},user-{(7 * n + 2) % USERS}" for n in users))
    write("new-users.txt", "user-7", ["user-9"])
    write("items.csv", "sku,price", (f"item-{n},{n}.99" for n in range(ITEMS)))
    write("orders.csv", "buyer,sku", (f"user-{n},item-{n % ITEMS}" for n in users))
    np.save(folder / "item-vectors.npy", np.eye(ITEMS, dtype=np.float32))


class Reader:
    def __init__(self, folder, mirror):
        self.folder, self.names = folder, None
        write_tables(folder)
        (folder / "folder").mkdir()
        shutil.copytree(FOREIGN / "graphbolt-plain", folder / "source")
        shutil.copytree(ROOT / "examples", folder / "examples")
        self.environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.environment |= {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "GRAPHMILL_MIRROR": mirror,
            "FI_TCP_IFACE": LOOPBACK,
            "MPIEXEC_TIMEOUT": "200",
            # The same on every machine: there is no GPU.
            "CUDA_VISIBLE_DEVICES": "",
            "VK_ICD_FILENAMES": "/none",
        }

    def provide(self, names):
        for name in names:
            if name in MADE_BY and not (self.folder / name).exists():
                self.run(["graphmill", *MADE_BY[name].split(), "--out", name])

    def run(self, words, variables=None, status=0):
        """Run a command, which must end with `status`, and return what it said."""
        words = [PLACEHOLDERS.get(it, it) for it in words]
        out = words[words.index("--out") + 1] if "--out" in words else None
        if words[0] in ("graphmill", "mpiexec"):
            self.provide(it for it in words if it != out)
        if words[0] == "mpiexec":
            words[:1] = MPIEXEC
        if "examples/partitioned.py" in words:
            with socket.create_server(("127.0.0.1", 0)) as free:
                words.append(f"--rendezvous=127.0.0.1:{free.getsockname()[1]}")
        done = subprocess.run(
            words,
            cwd=self.folder,
            env=self.environment | (variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == status, f"{' '.join(words)}\n{done.stderr}"
        assert status or not out or (self.folder / out).exists(), f"{words} made no {out}"
        return done.stdout + done.stderr

    def run_python(self, block):
        """Blocks of a page share their names, but for one on parts, which is a job of its own."""
        if "graphmill.train(" not in block:
            self.provide(it.lower() for it in re.findall(r'\("(\w+)', block))
        if '"PARTS"' in block:
            script = "import graphmill\n" + block.replace('"PARTS"', '"parts"')
            self.run(["mpiexec", "-n", str(PARTS), "python", "-c", script])
        else:
            self.names = self.names or self.own_names()
            exec(block, self.names)

    def own_names(self):
        """What the reader's program is taken to have already."""
        self.provide(["data", "newer"])
        dataset = graphmill.open(self.folder / "data")
        x, y = torch.tensor(dataset.features()), torch.tensor(dataset.labels()).long()
        edge_index, is_training = torch.tensor(dataset.edge_index()), torch.arange(USERS) < 80
        return {
            "graphmill": graphmill,
            "torch": torch,
            "cross_entropy": torch.nn.functional.cross_entropy,
            "device": "cpu",
            "data": Data(x, edge_index, y=y, train_mask=is_training),
            "edge_index": edge_index,
            "x": x,
            "y": y,
            "train_mask": is_training,
            "valid_ids": range(80, USERS),
            "num_classes": dataset.num_classes,
            "newer_dataset": graphmill.Dataset.from_arrays(edge_index, x, ids=dataset.ids()),
            "convs": [SAGEConv(-1, width) for width in (8, 8, dataset.num_classes)],
        }
