"""Making NVIDIA's wheels, which the extra `cuda` installs, look like a CUDA toolkit."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

HEADERS = ("cuda_runtime", "cuda_nvrtc", "cuda_cccl", "cuda_nvcc")


def _wheels() -> list[Path]:
    spec = importlib.util.find_spec("nvidia")
    return [Path(it) for it in (spec and spec.submodule_search_locations) or ()]


def _load(pattern: str) -> None:
    """The engine asks for a library by name, which finds one that is loaded already."""
    for path in (it for root in _wheels() for it in root.glob(pattern)):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(path), os.RTLD_GLOBAL | os.RTLD_LAZY)


@functools.cache
def prepare() -> None:
    """Load the wheels' libraries, and gather their headers unless CUDA_PATH is set."""
    _load("nccl/lib/libnccl.so.2")
    _load("cuda_nvrtc/lib/libnvrtc-builtins.so.12.*")
    _load("cuda_nvrtc/lib/libnvrtc.so.12")
    folders = [root / name / "include" for root in _wheels() for name in HEADERS]
    folders = [it for it in folders if it.is_dir()]
    if "CUDA_PATH" in os.environ or len({it.parent.name for it in folders}) < len(HEADERS):
        return
    toolkit = Path(tempfile.mkdtemp(prefix="graphmill-cuda-"))
    atexit.register(shutil.rmtree, toolkit, ignore_errors=True)
    (toolkit / "include").mkdir()
    for entry in (it for folder in folders for it in folder.iterdir()):
        with contextlib.suppress(FileExistsError):
            (toolkit / "include" / entry.name).symlink_to(entry)
    os.environ["CUDA_PATH"] = str(toolkit)
