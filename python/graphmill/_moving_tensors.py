"""Keeps native threads away from a tensor while torch moves it.

`share_memory_()`, which pickling for another process also calls, copies a tensor and frees its old
memory even under a NumPy view. torch has no way to pin that memory, or to hear of the move, so the
two methods that do it are wrapped to stop whichever epochs are reading it.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch


class Reader:
    """Native work over some tensors. Hold `lock` to use it, and restart it if it is None."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.work: Any = None
        self.addresses: set[int] = set()
        _wrap_once()
        _readers.add(self)


_readers: weakref.WeakSet[Reader] = weakref.WeakSet()


def _with_readers_stopped(move: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(move)
    def wrapped(storage: torch.UntypedStorage, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as held:
            for reader in [it for it in _readers if storage.data_ptr() in it.addresses]:
                held.enter_context(reader.lock)
                reader.work = None  # Dropping it waits for its threads.
            return move(storage, *args, **kwargs)

    return wrapped


@functools.cache
def _wrap_once() -> None:
    for name in ("_share_fd_cpu_", "_share_filename_cpu_"):
        setattr(
            torch.UntypedStorage, name, _with_readers_stopped(getattr(torch.UntypedStorage, name))
        )
