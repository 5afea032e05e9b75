"""Taking a batch's rows out of an attribute, whatever it is held in."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from graphmill import _native
from graphmill._arrays import Array, as_array, as_bytes, as_tensor
from graphmill._epochs import NativeColumn


class Gatherer:
    """Copies rows out of tensors on native threads, while its caller waits.

    It cannot work ahead: torch frees a tensor's memory when that is resized or shared, whoever is
    reading it.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._native = _native.Gatherer()

    def __reduce__(self) -> tuple[Any, ...]:
        return Gatherer, (self._threads,)

    def rows(self, tensor: torch.Tensor, dimension: int, index: torch.Tensor) -> torch.Tensor:
        # Even a few rows are not left to torch, whose threads hang in a forked child.
        if not (_is_plain(tensor) and dimension % tensor.ndim == 0):
            return tensor.index_select(dimension, index.to(tensor.device))
        row_bytes = math.prod(tensor.shape[1:]) * tensor.element_size()
        table: Array = np.from_dlpack(tensor.view(-1).view(torch.uint8))
        rows: Array = np.from_dlpack(index.to("cpu", torch.int64).contiguous())
        raw = self._native.gather(table, row_bytes, rows, self._threads)
        return as_tensor(raw, tensor.dtype, (len(index), *tensor.shape[1:]))


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether its rows are consecutive bytes that mean nothing more."""
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.numel() < 2:
        return False
    is_lazy = tensor.is_conj() or tensor.is_neg() or tensor.is_quantized
    is_at_hand = tensor.device.type == "cpu" and tensor.is_contiguous()
    return is_at_hand and not tensor.requires_grad and not is_lazy


@dataclass(frozen=True)
class Slot:
    """Where an attribute goes in a batch."""

    rows_of: str
    """Either "nodes" or "edges"."""
    number: int
    """That of the node type or the relation."""
    key: str


@dataclass
class Attribute:
    """A value with an entry per node of one type, or per edge of one relation."""

    slot: Slot
    value: Any
    dimension: int = 0
    finish: Callable[[torch.Tensor], torch.Tensor] = lambda rows: rows
    """What is done to the rows of a NumPy array once they are taken."""
    rows: Array | None = None
    """If `value` is a table that edges share, the row of each."""
    is_features: bool = False
    """Whether it is a data set's own features, which may lie on disk or with other ranks."""

    def column(self) -> NativeColumn | None:
        """How native threads can gather it ahead of its batch. Only a NumPy array stays put."""
        value = self.value
        if not isinstance(value, np.ndarray) or self.rows is not None:
            return None
        has_plain_rows = self.dimension % value.ndim == 0 and value.flags.c_contiguous
        if not (has_plain_rows and value.dtype.kind in "biufc" and value.dtype.isnative):
            return None
        kind = "features" if self.is_features else self.slot.rows_of
        row_bytes = math.prod(value.shape[1:]) * value.itemsize
        return NativeColumn(kind, self.slot.number, as_bytes(value), row_bytes)

    def of_gathered(self, raw: Array, count: int) -> torch.Tensor:
        dtype = torch.from_numpy(np.empty(0, self.value.dtype)).dtype
        return self.finish(as_tensor(raw, dtype, (count, *self.value.shape[1:])))

    def select(self, index: torch.Tensor, gatherer: Gatherer) -> Any:
        value = self.value
        if isinstance(value, torch.Tensor):
            return gatherer.rows(value, self.dimension, index)
        if isinstance(value, list | tuple):
            return [value[at] for at in index.tolist()]
        if not isinstance(value, np.ndarray):
            return value[index.to(getattr(value, "device", None) or "cpu")]
        places = as_array(index) if self.rows is None else self.rows[as_array(index)]
        rows = np.take(value, places, self.dimension)
        if rows.dtype.kind not in "biufc":
            return rows
        return self.finish(torch.from_numpy(rows.astype(rows.dtype.newbyteorder("="), copy=False)))
