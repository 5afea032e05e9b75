"""This process as one rank of the MPI job that reads a graph in parts."""

import atexit
import sys
from functools import cache
from numbers import Real
from types import TracebackType
from typing import Any, NamedTuple

from graphmill import _native


class Place(NamedTuple):
    rank: int
    ranks: int
    cores: int | None


def join(timeout: Any = None) -> Place:
    """Join the other ranks, unless that is done. A `timeout` replaces the job's."""
    if isinstance(timeout, bool) or not isinstance(timeout, Real | None):
        raise TypeError(f"timeout must be a number of seconds, not {timeout!r}")
    place = Place(*_native.join_job(None if timeout is None else float(timeout)))
    _end_with_the_program()
    return place


@cache
def _end_with_the_program() -> None:
    earlier_hook, knows_status = sys.excepthook, _native.end_job_on_exit()
    status = 0

    def fail(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        nonlocal status
        # Not left to the exit, which may wait for threads that wait for other ranks.
        status = 1
        earlier_hook(kind, error, trace)
        _native.fail_job(f"the program raised {kind.__name__}")

    def end() -> None:
        # mpi4py finalises MPI before the process exits.
        if not knows_status or "mpi4py.MPI" in sys.modules:
            _native.end_job(status)

    sys.excepthook = fail
    atexit.register(end)
