"""Ranks, forks, early exits, memory, the examples, and life without torch."""

import os
import re
import sys
from pathlib import Path

import pytest
from graphmill.__main__ import _silence_wayland
from graphmill._epochs import thread_count

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
LOADERS = """
import os, torch, graphmill.pyg
from torch_geometric.data import Data
demo = graphmill.open("demo")
data = Data(torch.tensor(demo.features()), torch.tensor(demo.edge_index()))
loaders = [
    graphmill.Loader(demo, [5, 5], batch_size=700, shuffle=True, seed=1),
    graphmill.pyg.NeighborLoader(data, [5, 5], batch_size=700, shuffle=True, seed=1),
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


def test_tensors_can_move_to_shared_memory_within_an_epoch(python):
    script = """
from multiprocessing.reduction import ForkingPickler
for move in (Data.share_memory_, ForkingPickler.dumps):
    # Large enough that freeing it unmaps it.
    data.x = torch.arange(20_000.0)[:, None].repeat(1, 500)
    batches = iter(graphmill.pyg.NeighborLoader(data, [2], batch_size=1000))
    next(batches)
    move(data)
    print(data.x.is_shared(), sum(torch.equal(it.x[:, 9].long(), it.n_id) for it in batches))
"""
    assert python("-c", LOADERS + script) == "True 19\nTrue 19\n"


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


def last_score(printed):
    return float(re.findall(r"[01]\.\d+", printed)[-1])


def test_the_pyg_example(python):
    assert last_score(python(EXAMPLES / "one_line_changed.py", "--nodes", 3000)) > 0.9


def test_the_typed_example(python):
    printed = python(EXAMPLES / "typed_graph.py", "--readers", 2000)
    assert last_score(printed) > 0.9
    assert printed.count(f"{last_score(printed):.4f}") == 2


def test_the_distributed_example(torchrun):
    assert (
        last_score(torchrun(EXAMPLES / "gat_distributed.py", "--hidden", 32, "--epochs", 2)) > 0.85
    )
