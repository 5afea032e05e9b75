"""Between the times that a data set stores and the numbers that users see."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from graphmill._arrays import Array, as_array

# A stored time counts millionths of a second, or of the user's own unit.
UNIT = 1_000_000
# Stored times beyond this stand for "always" and "never".
MAX_TIME = 1 << 61
# In the year 5138. A greater number is a Unix time in a smaller unit.
MAX_UNIX_SECONDS = 10**11
TIMES_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Clock:
    """The times of one data set. Users see dates as Unix seconds, and other times as they were."""

    has_dates: bool
    is_whole: bool
    """Whether all of them are whole numbers, and so are shown as integers."""
    last: int
    """The latest, as it is stored."""

    @classmethod
    def of(cls, has_dates: bool, columns: Iterable[Array]) -> Clock:
        is_whole = True
        last = -MAX_TIME
        for column in columns:
            for start in range(0, len(column), TIMES_AT_ONCE):
                times = column[start : start + TIMES_AT_ONCE]
                known = times[(times >= -MAX_TIME) & (times <= MAX_TIME)]
                is_whole = is_whole and not (known % UNIT).any()
                last = int(known.max(initial=last))
        return cls(has_dates, is_whole, last)

    def shown(self, stored: Array) -> Array:
        """Never later than `stored`, so that one which is handed back reveals nothing more."""
        whole, millionths = np.divmod(stored, UNIT)
        if self.is_whole:
            return whole
        nearest = whole + millionths / UNIT
        is_later = (_in_millionths(nearest) > stored) & (stored >= -MAX_TIME)
        return np.where(is_later, np.nextafter(nearest, -np.inf), nearest)

    def stored(self, value: Any, name: str) -> Array:
        times = as_array(value)
        if times.dtype.kind in "MOU" and self.has_dates:
            return _microseconds(times, name)
        if times.dtype.kind not in "iuf":
            kind = "dates or Unix times" if self.has_dates else "numbers, as the data set's are"
            raise TypeError(f"{name} must hold {kind}, not {times.dtype}")
        if np.isnan(times).any():
            raise ValueError(f"{name} has a time that is missing")
        if self.has_dates and (np.abs(times) > MAX_UNIX_SECONDS).any():
            raise ValueError(f"{name} must count seconds since 1970, or hold dates")
        return _in_millionths(times)


def times_of(nodes: Array, times: Array) -> Array:
    """Those of `nodes` among the `times` of their type, before the nodes have been checked."""
    # Clipped, because a node that is out of range gets its own message later.
    return np.take(times, nodes, mode="clip")


def _in_millionths(numbers: Array) -> Array:
    times = numbers.astype(np.float64).clip(-MAX_TIME // UNIT, MAX_TIME // UNIT)
    whole = np.floor(times)
    return whole.astype(np.int64) * UNIT + np.rint((times - whole) * UNIT).astype(np.int64)


def _microseconds(dates: Array, name: str) -> Array:
    try:
        exact = dates.astype("datetime64[us]")
    except ValueError as problem:
        raise ValueError(f"{name} must hold dates: {problem}") from None
    if np.isnat(exact).any():
        raise ValueError(f"{name} has a time that is missing")
    return exact.astype(np.int64).clip(-MAX_TIME, MAX_TIME)
