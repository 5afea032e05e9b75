"""Ranks, forks, early exits, memory, torch left alone, and life without torch."""

import os
import sys
from pathlib import Path

import pytest
from graphmill.__main__ import _silence_wayland
from graphmill._epochs import thread_count

HERE = Path(__file__).parent
LOADERS = """
import os, torch, graphmill.pyg
from torch_geometric.data import Data
demo = graphmill.open("demo")
data = Data(torch.tensor(demo.features()), torch.tensor(demo.edge_index()))
loaders = [
    graphmill.Loader(demo, [5, 5], batch_size=700, shuffle=True, seed=1),
    graphmill.pyg.NeighborLoader(data, [5, 5], batch_size=700, shuffle=True, seed=1),
    graphmill.pyg.LinkNeighborLoader(
        data, [5, 5], data.edge_index[:, :5000], neg_sampling="binary", batch_size=170, seed=1
    ),
]
"""


def test_short_and_empty_shares_give_the_weights_of_one_process(torchrun):
    assert torchrun(HERE / "uneven_ranks.py").count("checked") == 2


def test_a_child_can_go_on_with_an_epoch_start_another_or_drop_it(python):
    script = """
sizes = lambda batches: [len(batch.x) for batch in batches]
for loader in loaders:
    expected = sizes(loader)
    for child_does in [sizes, lambda _: sizes(loader)[1:], lambda _: expected[1:]] * 3:
        loader.set_epoch(0)
        batches = iter(loader)
        held = next(batches)
        if os.fork() == 0:
            loader.set_epoch(0)
            is_right = child_does(batches) == expected[1:]
            del batches, held
            os._exit(0 if is_right else 1)
        assert sizes(batches) == expected[1:] and os.wait()[1] == 0
unfinished = [iter(loader) for loader in loaders]
print("ended")
"""
    assert python("-c", LOADERS + script) == "ended\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_and_threads_stay_flat_over_many_batches_and_early_exits(python):
    script = """
def status(key):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(key))
def run(epochs):
    for loader in loaders * epochs:
        for number, batch in enumerate(loader):
            if number == 24:
                break
    return status("VmRSS"), status("Threads")
print(*run(4), *run(20))
"""
    memory, threads, later_memory, later_threads = map(int, python("-c", LOADERS + script).split())
    # A batch is about 2 MiB, so a thousand leaked ones would be 2 GiB.
    assert later_memory - memory < 48 * 1024
    assert later_threads <= threads + 16


def test_tensors_can_be_shared_resized_and_written_within_an_epoch(python):
    script = """
from multiprocessing.reduction import ForkingPickler
def grow(data):
    data.x.resize_(20_000, 1000).copy_(torch.arange(20_000.0)[:, None])
for move in (Data.share_memory_, ForkingPickler.dumps, grow):
    # Large enough that freeing it unmaps it.
    data = Data(torch.arange(20_000.0)[:, None].repeat(1, 500), data.edge_index)
    batches = iter(graphmill.pyg.NeighborLoader(data, [2], batch_size=1000))
    next(batches)
    move(data)
    data.x += 1
    print(sum(torch.equal(it.x[:, 9].long(), it.n_id + 1) for it in batches))
"""
    assert python("-c", LOADERS + script) == "19\n19\n19\n"


def test_torch_and_the_users_tensors_are_left_as_they_were(python):
    script = """
import torch
classes = (torch.UntypedStorage, torch.Tensor, torch.jit)
def members():
    return [{key: id(it) for key, it in vars(each).items() if callable(it)} for each in classes]
before = members()
import graphmill.pyg
from torch_geometric.data import Data
steps = torch.arange(4000)
data = Data(torch.rand(4000, 100), torch.randint(4000, (2, 9000)), y=steps % 2, time=steps.clone())
data.train_mask, data.weight, data.short_x = steps < 3000, torch.rand(9000), data.x.bfloat16()
given = {"weight_attr": "weight", "time_attr": "time", "batch_size": 3000}
times = torch.full([9000], 4000)
held = [
    iter(graphmill.pyg.NeighborLoader(data, [2], data.train_mask, **given)),
    iter(graphmill.pyg.LinkNeighborLoader(data, [2], None, data.weight, times, **given)),
    iter(graphmill.Loader(graphmill.Dataset.from_pyg(data, x=data.short_x, edge_data=True), [2])),
]
batches = [next(it) for it in held]
tensors = [times, *data.to_dict().values()]
print(members() == before, all(it.untyped_storage().resizable() for it in tensors))
"""
    assert python("-c", script) == "True True\n"


def test_a_child_forked_during_training_does_not_keep_the_lock_of_the_run(python):
    script = """
import os, signal, threading, time, graphmill
def train(**options):
    return graphmill.train("demo", "run", resume=True, hidden=8, progress=False, **options)
def fork_once_it_runs():
    while not os.path.exists("run/checkpoint.safetensors"):
        time.sleep(0.001)
    if os.fork() == 0:
        os.close(parent_lives)
        os.read(parent_ends, 1)
        os._exit(0)
    try:
        train()
    except OSError as error:
        print(error)
    signal.raise_signal(signal.SIGINT)
parent_ends, parent_lives = os.pipe()
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=fork_once_it_runs).start()
try:
    train(epochs=10**6)
except KeyboardInterrupt:
    epochs = len(graphmill.Run("run").history) + 2
print(len(train(epochs=epochs).history) == epochs)
"""
    assert python("-c", script) == "run: another process is writing this run\nTrue\n"


@pytest.mark.parametrize(
    ("variable", "spelling"),
    [("PALS_LOCAL_SIZE", "{}"), ("SLURM_STEP_TASKS_PER_NODE", "{}(x2),1")],
)
def test_the_ranks_of_a_machine_divide_its_cores(monkeypatch, variable, spelling):
    monkeypatch.setenv(variable, spelling.format(os.cpu_count()))
    assert thread_count(None) == 1


@pytest.mark.parametrize(
    ("given", "display"),
    [
        ({}, os.devnull),
        ({"WAYLAND_DISPLAY": "wayland-0"}, os.devnull),
        ({"WAYLAND_DISPLAY": "/run/display"}, "/run/display"),
        ({"XDG_RUNTIME_DIR": "/run/user/1"}, None),
    ],
)
def test_the_command_only_hides_a_wayland_display_that_is_out_of_reach(monkeypatch, given, display):
    monkeypatch.setattr(os, "environ", dict(given))
    _silence_wayland()
    assert os.environ.get("WAYLAND_DISPLAY") == display


def test_numpy_alone_is_enough(python):
    script = """
import sys, graphmill
batch = next(iter(graphmill.Loader("demo", [2], "train", shuffle=True)))
run = graphmill.train("demo", epochs=1, progress=False)
print(batch.y.shape, run.predict().shape, "torch" in sys.modules)
"""
    assert python("-c", script) == "(1024,) (20000,) False\n"
