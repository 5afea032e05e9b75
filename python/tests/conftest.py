import os
import subprocess
import sys

import graphmill.pyg  # noqa: F401  Before any test imports PyG.
import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["GRAPHMILL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["GRAPHMILL_MIRROR"] = "no mirror"  # No test may reach a public host.


@pytest.fixture
def python(tmp_path):
    """Run Python in a process of its own, which must end, and return what it printed."""

    def run(*words):
        # The ranks of torchrun meet on the loopback interface alone.
        loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        done = subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=tmp_path,
            env=os.environ | loopback,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def torchrun(python):
    flags = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return lambda *words: python(
        "-m", "torch.distributed.run", "--nproc-per-node=2", *flags, *words
    )
