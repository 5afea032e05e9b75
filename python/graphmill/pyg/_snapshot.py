"""Noticing that the user has changed what a loader was prepared from."""

from __future__ import annotations

from typing import Any

import torch


def _mark(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    # torch counts the writes to a tensor, unless that was made in inference mode.
    return id(value), None if value.is_inference() else value._version


class Snapshot:
    """Equal to another if `objects` have the same fields, and no tensor has been written to."""

    def __init__(self, *objects: Any) -> None:
        # Held, so that no other tensor gets the id of one of them.
        self._fields = [value for it in objects if it is not None for value in vars(it).values()]
        self._marks = [_mark(value) for value in self._fields]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._marks == other._marks
