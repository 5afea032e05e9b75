"""The programs in examples/, but for those that test_parts.py and test_watching.py run."""

import re
from pathlib import Path

import graphmill
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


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


def test_the_example_of_links(python):
    assert last_score(python(EXAMPLES / "link_prediction.py", "--nodes", 2000)) > 0.9


def test_the_example_of_data_frames(python):
    printed = python(EXAMPLES / "data_frames.py", "--users", 2000)
    assert "plan=team" in printed
    assert last_score(printed) > 0.9


@pytest.mark.parametrize("flags", [[], ["--data-module"]], ids=str)
def test_lightning_divides_the_batches_among_two_ranks(python, flags):
    printed = python(EXAMPLES / "lightning_ddp.py", "--epochs", 1, *flags)
    share = -(-len(graphmill.open("demo").split("train")) // 2)
    assert f"{-(-share // 256)} steps on each rank" in printed
    assert last_score(printed) > 0.8
